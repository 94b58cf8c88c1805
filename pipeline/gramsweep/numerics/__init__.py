"""Arrays in, arrays out: no Dask, xarray, paths or printing."""
