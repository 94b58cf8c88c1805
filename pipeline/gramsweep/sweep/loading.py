"""From a sweep's file, bundled name or dict, and the keys that are set from outside, to its `Spec`."""

import os
import tomllib
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from pydantic import ValidationError

from .. import bundled
from ..errors import InputError, unknown
from .paths import take_paths
from .spec import Spec, explain, parameter_values

SweepLike = str | os.PathLike[str] | Mapping[str, Any]


def read_toml(path: Path) -> dict[str, Any]:
    try:
        return tomllib.loads(path.read_text(encoding="utf-8-sig"))
    except UnicodeDecodeError:
        raise InputError(f"{path} is not UTF-8 text. Save it as UTF-8.") from None
    except tomllib.TOMLDecodeError as error:
        raise InputError(f"{path} is not valid TOML: {error}.") from None


def _find(sweep: str | os.PathLike[str]) -> Path:
    path, names = Path(sweep).expanduser(), bundled.workflows()
    if path.is_file():
        return path
    if str(sweep) in names:
        return names[str(sweep)]
    raise InputError(f"there is no file {sweep}, and it is an {unknown('bundled sweep', str(sweep), names)}")


def _assign(table: Mapping[str, Any], keys: list[str], value: Any) -> dict[str, Any]:
    if len(keys) > 1:
        inner = table.get(keys[0])
        value = _assign(inner if isinstance(inner, Mapping) else {}, keys[1:], value)
    return {**table, keys[0]: value}


def parse_assignment(text: str) -> tuple[str, Any]:
    """Split `--set`'s KEY=VALUE. A value that is not TOML is a string whose quotes the shell took."""
    key, equals, value = text.partition("=")
    if not equals:
        raise InputError(f"--set {text}: write KEY=VALUE, such as --set grid.trials=2.")
    try:
        return key.strip(), tomllib.loads(f"value = {value}")["value"]
    except tomllib.TOMLDecodeError as error:
        if value.lstrip().startswith(("[", "{")):
            raise InputError(f"--set {text}: the value is not valid TOML ({error}). Quote any names in it.") from None
        return key.strip(), value.strip()


def _overridden(table: dict[str, Any], key: str) -> dict[str, Any]:
    """Inputs that are set from outside replace the sweep's, in whichever of the two places it has them."""
    if key == "grid.inputs":
        return {other: value for other, value in table.items() if other != "inputs"}
    if key == "inputs" and isinstance(table.get("grid"), Mapping):
        return table | {"grid": {other: value for other, value in table["grid"].items() if other != "inputs"}}
    return table


def read_sweep(sweep: SweepLike) -> dict[str, Any]:
    """The table of a path, a bundled name or a dict."""
    if isinstance(sweep, Mapping):
        return dict(sweep)
    path = _find(sweep)
    return {"store": f"{path.stem}.zarr"} | read_toml(path)


def load_spec(sweep: SweepLike, changes: Sequence[tuple[str, Any]] = ()) -> Spec:
    """Read a sweep from a path, a bundled name or a dict, with these dotted keys set."""
    table, origin = read_sweep(sweep), "" if isinstance(sweep, Mapping) else f"{sweep}: "
    for key, value in changes:
        table = _assign(_overridden(table, key), key.split("."), value)
    try:
        table, paths = take_paths(table)
        parameters = {
            name: parameter_values(name, values, name not in paths.numeric) for name, values in paths.parameters.items()
        }
        return Spec.model_validate(table, context=paths._replace(parameters=parameters))
    except ValidationError as error:
        raise InputError(origin + explain(error)) from None
    except InputError as error:
        raise InputError(f"{origin}{error}") from None
