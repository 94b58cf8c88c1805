"""The zarr store. docs/store.md describes its format and what it promises."""
