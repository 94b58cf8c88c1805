"""The sweep files and published numbers that ship with the package."""

from pathlib import Path

# A wheel carries them inside the package. In a checkout they lie at the top of the repository.
_PACKAGE = Path(__file__).parent
_ROOT = _PACKAGE / "_bundled" if (_PACKAGE / "_bundled").is_dir() else _PACKAGE.parents[1]
REFERENCE = _ROOT / "data" / "reference"


def workflows() -> dict[str, Path]:
    """The bundled sweeps, by name."""
    return {path.stem: path for path in sorted((_ROOT / "workflows").glob("*.toml"))}
