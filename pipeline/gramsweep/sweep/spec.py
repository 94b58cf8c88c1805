"""The sweep file: its keys, their types, and readable refusals."""

import os
import re
import tomllib
from collections.abc import Mapping, Sequence
from numbers import Real
from pathlib import Path
from typing import Annotated, Any, Literal, Self, TypeVar

import numpy as np
from pydantic import (
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    ValidationError,
    ValidationInfo,
    field_validator,
    model_validator,
)

from .. import bundled
from ..errors import InputError, unknown
from ..laws.inputs import INPUT_LAWS
from ..model.model import MOST_DEPTH, MOST_FACTOR, NETWORK_AXES, PAPERS, Model, unnamed_choice
from ..model.moments import MOST_DEGREE
from ..quantities.registry import DEFAULT

SweepLike = str | os.PathLike[str] | Mapping[str, Any]
T = TypeVar("T", bound=BaseModel)
MOST_CELLS = 5_000_000
_IMPORT_PATH = r"^[\w.]+:[\w.]+$"


def _whole(value: Any) -> int:
    if isinstance(value, bool) or not isinstance(value, Real) or value % 1 != 0:
        raise ValueError(f"{value!r} is not a whole number")
    return int(value)  # type: ignore[call-overload]


def _listed(value: Any) -> list[Any]:
    if isinstance(value, np.ndarray):
        return list(np.atleast_1d(value))
    return list(value) if isinstance(value, list | tuple | range) else [value]


def _real(value: Any) -> float:
    if isinstance(value, bool) or not isinstance(value, Real):
        raise ValueError(f"{value!r} is not a number")
    return float(value) + 0.0  # which makes −0 a plain 0


def _axis(low: float, high: float, whole: bool = True) -> BeforeValidator:
    def expand(value: Any) -> list[Any]:
        if isinstance(value, Mapping):
            span = (_Geometric if whole else _RealGeometric).model_validate(value)
            value = np.geomspace(span.start, span.stop, span.count)
            value = (
                np.rint(value) if whole else [float(f"{v:.12g}") for v in value]
            )  # so that 2 is no 1.9999999999999998
        values = sorted({_whole(v) if whole else _real(v) for v in _listed(value)})
        if not values:
            raise ValueError("give at least one value")
        for v in values:
            if not low <= v <= high:
                raise ValueError(f"{v} is out of range. Give values from {low:g} to {int(high):,}")
        return values

    return BeforeValidator(expand)


Whole = Annotated[int, BeforeValidator(_whole)]
Number = Annotated[float, Field(strict=True, allow_inf_nan=False)]
Names = Annotated[list[str], BeforeValidator(_listed), Field(min_length=1)]
PathText = Annotated[str, BeforeValidator(lambda v: os.fspath(v) if isinstance(v, os.PathLike) else v)]


class Table(BaseModel):
    """A TOML table that refuses keys it does not know."""

    model_config = ConfigDict(frozen=True)

    @model_validator(mode="before")
    @classmethod
    def _known_keys(cls, table: Any) -> Any:
        for key in table if isinstance(table, Mapping) else ():
            if key not in cls.model_fields:
                raise ValueError(cls._misplaced(key) or unknown("key", str(key), cls.model_fields))
        return table

    @classmethod
    def _misplaced(cls, key: str) -> str | None:
        if key in Spec.model_fields:
            return f"{key!r} belongs at the top of the file, above every [table]"
        if key in Train.model_fields:
            return f"{key!r} belongs in a distribution's train = {{ … }}"
        tables = f", and your own are defined in [{key}s.NAME]" if f"{key}s" in Spec.model_fields else ""
        return f"{key!r} belongs under [grid]{tables}" if key in GridTable.model_fields else None


class _Geometric(Table):
    start: Whole = Field(ge=1, le=10**12)
    stop: Whole = Field(ge=1, le=10**12)
    count: Whole = Field(ge=1, le=MOST_CELLS)


class _RealGeometric(Table):
    start: Number = Field(gt=0)
    stop: Number = Field(gt=0)
    count: Whole = Field(ge=1, le=MOST_CELLS)


class GridTable(Table):
    d: Annotated[list[int], _axis(2, 10**6)] | None = None
    m: Annotated[list[int], _axis(1, 10**9)]
    n: Annotated[list[int], _axis(1, 10**9)] | None = None
    distribution: Names = ["uniform"]
    trials: Whole = Field(1, ge=1, le=MOST_CELLS)
    degree: Annotated[list[int], _axis(1, MOST_DEGREE)] = [1]
    depth: Annotated[list[int], _axis(1, MOST_DEPTH)] = [PAPERS.depth]
    activation: Names = [PAPERS.activation]
    kernel: Names = [PAPERS.kernel]
    scale: Annotated[list[float], _axis(1 / MOST_FACTOR, MOST_FACTOR, whole=False)] = [PAPERS.scale]
    gain: Annotated[list[float], _axis(1 / MOST_FACTOR, MOST_FACTOR, whole=False)] = [PAPERS.gain]
    bias: Annotated[list[float], _axis(0, MOST_FACTOR, whole=False)] = [PAPERS.bias]

    @field_validator("activation", "kernel", mode="before")
    @classmethod
    def _by_name(cls, labels: Any, field: ValidationInfo) -> Any:
        if any(map(callable, _listed(labels))):
            raise ValueError(f"give names here, and your own functions in the table {field.field_name}s.NAME")
        return labels

    @property
    def model_labels(self) -> dict[str, list[Any]]:
        """Those of the model's axes that the sweep names, and of the degree."""
        named = (axis for axis in Model._fields if axis in {*self.model_fields_set, "degree"})
        return {axis: list(dict.fromkeys(getattr(self, axis))) for axis in named}


def _key(value: Any) -> Any:
    names = [value] if isinstance(value, str) else value
    if not isinstance(names, list | tuple) or not names or not all(isinstance(name, str) for name in names):
        raise ValueError(f"give a name or a list of column names, not {value!r}")
    return value


Key = Annotated[str | list[str], BeforeValidator(_key)]


class File(Table):
    path: PathText
    key: Key | None = None


Companion = Annotated[File, BeforeValidator(lambda v: {"path": v} if isinstance(v, str | os.PathLike) else v)]


class InputFile(File):
    shuffle: bool = Field(True, strict=True)
    targets: Companion | None = None
    test_path: Companion | None = None
    test_targets: Companion | None = None

    @model_validator(mode="after")
    def _complete(self) -> Self:
        if self.test_targets and not (self.targets and self.test_path):
            raise ValueError("test_targets needs both targets and test_path")
        return self


class Train(Table):
    penalty: Number = Field(0.0, ge=0)
    loss: Literal["squared", "logistic"] = "squared"
    steps: Whole = Field(5000, ge=0, le=10**12)
    batch: Whole = Field(100, ge=1)
    rate: Number = Field(0.01, gt=0)
    momentum: Number = Field(0.9, ge=0, lt=1)
    init: Number = Field(1.0, ge=1e-9, le=1e9)
    teacher: Whole | None = Field(None, ge=1, le=10**9)
    test_size: Whole | None = Field(None, ge=1, le=10**9)

    @field_validator("loss", mode="before")
    @classmethod
    def _known_loss(cls, loss: Any) -> Any:
        if loss not in (losses := ("squared", "logistic")):
            raise ValueError(unknown("loss", str(loss), losses))
        return loss


def _function(value: Any) -> Any:
    if not callable(value) and not (isinstance(value, str) and re.fullmatch(_IMPORT_PATH, value)):
        raise ValueError(f'write it as "module:function", not {value!r}')
    return value


Function = Annotated[Any, BeforeValidator(_function)]


class DistributionTable(Table):
    path: PathText | None = None
    key: Key | None = None
    sampler: Function | None = None
    train: Train | None = None

    @model_validator(mode="after")
    def _one_kind(self) -> Self:
        if sum(kind is not None for kind in (self.path, self.sampler, self.train)) != 1:
            raise ValueError('give exactly one of path = "W.npy", sampler = "module:function" and train = { … }')
        if self.key is not None and self.path is None:
            raise ValueError("key picks an array from a file, so it needs path")
        return self


class ActivationTable(Table):
    function: Function
    derivative: Function


class KernelTable(Table):
    function: Function


def _inputs(value: Any) -> Any:
    if isinstance(value, Mapping):
        return InputFile.model_validate(value)
    if not isinstance(value, str) or value not in INPUT_LAWS:
        raise ValueError(unknown("inputs", str(value), INPUT_LAWS) + ' For a file: { path = "X.npy" }')
    return value


class Settings(Table):
    """What `analyze` shares with sweeps."""

    seed: Whole = Field(0, ge=0, lt=2**63)
    delta: Number = Field(0.05, gt=0, lt=1)
    subgradient: Number = Field(0.0, ge=0, le=1)


class Analysis(Settings):
    trials: Whole = Field(5, ge=0, le=MOST_CELLS)


class Spec(Settings):
    store: PathText = Field("sweep.zarr", min_length=1)
    max_order: Whole = Field(50, ge=0, le=100_000)
    inputs: Annotated[str | InputFile, BeforeValidator(_inputs)] = "sphere"
    quantities: Names = list(DEFAULT)
    grid: GridTable
    distributions: dict[str, DistributionTable] = {}
    activations: dict[str, ActivationTable] = {}
    kernels: dict[str, KernelTable] = {}

    @model_validator(mode="after")
    def _model_is_named(self) -> Self:
        grid = self.grid
        is_papers = all(getattr(grid, axis) == [getattr(PAPERS, axis)] for axis in NETWORK_AXES)
        has_network = bool({*grid.kernel} - self.kernels.keys())
        if has_network and not is_papers and not {"kernel", "distribution"} <= grid.model_fields_set:
            raise ValueError("grid: " + unnamed_choice('{} = "{}"'))
        return self


def explain(error: ValidationError) -> str:
    """The first thing wrong, as `key: cause`."""
    first = error.errors()[0]
    key = ".".join(str(part) for part in first["loc"] if isinstance(part, str))
    if first["type"] == "value_error":
        cause = str(first["ctx"]["error"])
    elif first["type"] == "missing":
        cause = "this key is needed"
    else:
        cause = f"{first['msg'].replace('Input should', 'it should')}, not {first['input']!r}"
    return (f"{key}: " if key else "") + cause + ("" if cause.endswith((".", "?")) else ".")


def checked(table: type[T], **keys: Any) -> T:
    try:
        return table(**keys)
    except ValidationError as error:
        raise InputError(explain(error)) from None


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


def load_spec(sweep: SweepLike, changes: Sequence[tuple[str, Any]] = ()) -> Spec:
    """Read a sweep from a path, a bundled name or a dict, with these dotted keys set."""
    if isinstance(sweep, Mapping):
        table, origin = dict(sweep), ""
    else:
        path = _find(sweep)
        table, origin = {"store": f"{path.stem}.zarr"} | read_toml(path), f"{sweep}: "
    for key, value in changes:
        table = _assign(table, key.split("."), value)
    try:
        return Spec.model_validate(table)
    except ValidationError as error:
        raise InputError(origin + explain(error)) from None
