"""A sweep's keys, their types, and readable refusals."""

import os
import re
import reprlib
from collections.abc import Mapping
from numbers import Real
from typing import Annotated, Any, Literal, Self

import numpy as np
from pydantic import (
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    PrivateAttr,
    TypeAdapter,
    ValidationError,
    ValidationInfo,
    field_validator,
    model_validator,
)

from ..errors import InputError, unknown
from ..grid import FILE_TARGETS, plain_label
from ..model.model import NETWORK_AXES, PAPERS, unnamed_choice
from ..quantities.registry import DEFAULT
from ..readers import is_array_like
from .paths import RANGES, Paths

MOST_CELLS = 5_000_000
MOST_RIDGES = 1000
_IMPORT_PATH = r"^[\w.]+:[\w.]+$"


def _whole(value: Any) -> int:
    if isinstance(value, bool) or not isinstance(value, Real) or value % 1 != 0:
        raise ValueError(f"{value!r} is not a whole number")
    return int(value)  # type: ignore[call-overload]


def _listed(value: Any) -> list[Any]:
    if hasattr(value, "__array__"):
        return np.atleast_1d(value).tolist()
    return list(value) if isinstance(value, list | tuple | range) else [value]


def _real(value: Any) -> float:
    if isinstance(value, bool) or not isinstance(value, Real):
        raise ValueError(f"{value!r} is not a number")
    return float(value) + 0.0  # which makes −0 a plain 0


def _axis(low: float, high: float, whole: bool = True, of_grid: bool = True) -> BeforeValidator:
    def expand(value: Any) -> list[Any]:
        if isinstance(value, Mapping):
            span = (_Geometric if whole else _RealGeometric).model_validate(value)
            value = np.geomspace(span.start, span.stop, span.count)
            value = (
                np.rint(value) if whole else [float(f"{v:.12g}") for v in value]
            )  # so that 2 is no 1.9999999999999998
        if of_grid and any(isinstance(v, str) for v in _listed(value)):
            raise ValueError('give numbers, or one expression with a parameter for what varies, as in n = "ratio * m"')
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
        if not isinstance(table, Mapping | cls):
            raise ValueError(f"give a table, with keys such as {', '.join(list(cls.model_fields)[:3])}")
        for key in table if isinstance(table, Mapping) else ():
            if key not in cls.model_fields:
                known = [*cls.model_fields, *(Spec.model_fields if cls is GridTable else ())]
                raise ValueError(cls._misplaced(key) or unknown("key", str(key), known))
        return table

    @classmethod
    def _misplaced(cls, key: str) -> str | None:
        if key in Spec.model_fields:
            return f"{key!r} belongs at the top of the file, above every [table]"
        if key in Train.model_fields:
            return f'{key!r} belongs in a distribution\'s train = {{ … }}. To sweep it, write {key} = "{key}" there too'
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
    """Its plain keys. Those that are expressions, and the parameters, are in the spec's `paths`."""

    inputs: Names | None = None
    target: Names = [FILE_TARGETS]
    d: Annotated[list[int], _axis(*RANGES["d"])] | None = None
    m: Annotated[list[int], _axis(*RANGES["m"])] | None = None
    n: Annotated[list[int], _axis(*RANGES["n"])] | None = None
    distribution: Names = ["uniform"]
    trials: Whole = Field(1, ge=1, le=MOST_CELLS)
    degree: Annotated[list[int], _axis(*RANGES["degree"])] = [1]
    depth: Annotated[list[int], _axis(*RANGES["depth"])] = [PAPERS.depth]
    activation: Names = [PAPERS.activation]
    kernel: Names = [PAPERS.kernel]
    scale: Annotated[list[float], _axis(*RANGES["scale"], whole=False)] = [PAPERS.scale]
    gain: Annotated[list[float], _axis(*RANGES["gain"], whole=False)] = [PAPERS.gain]
    bias: Annotated[list[float], _axis(*RANGES["bias"], whole=False)] = [PAPERS.bias]

    @field_validator("inputs", mode="before")
    @classmethod
    def _inputs_by_name(cls, labels: Any) -> Any:
        if not all(isinstance(label, str) for label in _listed(labels)):
            raise ValueError("give names here, and your own files, arrays and samplers in the table datasets.NAME")
        return labels

    @field_validator("target", mode="before")
    @classmethod
    def _targets_by_name(cls, labels: Any) -> Any:
        if not all(isinstance(label, str) for label in _listed(labels)):
            raise ValueError("give names here, a function in the table targets.NAME, and arrays with their inputs")
        return labels

    @field_validator("activation", "kernel", mode="before")
    @classmethod
    def _by_name(cls, labels: Any, field: ValidationInfo) -> Any:
        if any(map(callable, _listed(labels))):
            raise ValueError(f"give names here, and your own functions in the table {field.field_name}s.NAME")
        return labels


_PARAMETER: TypeAdapter[list[float]] = TypeAdapter(Annotated[list[float], _axis(-1e15, 1e15, whole=False)])


def _key(value: Any) -> Any:
    names = [value] if isinstance(value, str) else value
    if not isinstance(names, list | tuple) or not names or not all(isinstance(name, str) for name in names):
        raise ValueError(f"give a name or a list of column names, not {value!r}")
    return value


Key = Annotated[str | list[str], BeforeValidator(_key)]


def _function(value: Any) -> Any:
    if not callable(value) and not (isinstance(value, str) and re.fullmatch(_IMPORT_PATH, value)):
        raise ValueError(f'write it as "module:function", not {value!r}')
    return value


Function = Annotated[Any, BeforeValidator(_function)]


def _path(value: Any) -> Any:
    if callable(value):
        raise ValueError('a function goes under "sampler", as in {"sampler": function}')
    if not isinstance(value, str | os.PathLike) and not is_array_like(value):
        raise ValueError(f"give a file's path, or in Python an array, not {reprlib.repr(value)}")
    return os.fspath(value) if isinstance(value, os.PathLike) else value


class File(Table):
    path: Annotated[Any, BeforeValidator(_path)] = None  # text, or an array in its place
    key: Key | None = None

    @property
    def is_array(self) -> bool:
        return is_array_like(self.path)

    @model_validator(mode="after")
    def _key_has_a_file(self) -> Self:
        if self.key is not None and not isinstance(self.path, str):
            raise ValueError("key picks an array from a file, so it needs path")
        return self


def _companion(value: Any) -> Any:
    if isinstance(value, Mapping) and "path" not in value:
        raise ValueError("path is needed")
    return value if isinstance(value, Mapping) else {"path": value}


Companion = Annotated[File, BeforeValidator(_companion)]


class DatasetTable(File):
    sampler: Function | None = None
    normalize: bool = Field(True, strict=True)
    shuffle: bool = Field(True, strict=True)
    classes: Annotated[list[int], _axis(-1e15, 1e15, of_grid=False)] | None = None
    targets: Companion | None = None
    test_path: Companion | None = None
    test_targets: Companion | None = None

    @model_validator(mode="after")
    def _complete(self) -> Self:
        if (self.path is None) == (self.sampler is None):
            raise ValueError('give exactly one of path = "X.npy" and sampler = "module:function"')
        if self.sampler is not None and (others := sorted(self.model_fields_set - {"sampler", "normalize"})):
            raise ValueError(f"{others[0]} goes with a path, and not with a sampler")
        if self.test_targets and not (self.targets and self.test_path):
            raise ValueError("test_targets needs both targets and test_path")
        if self.classes and not self.targets:
            raise ValueError("classes picks rows by their targets, so it needs targets")
        if self.classes and self.test_path and not self.test_targets:
            raise ValueError("classes picks the test rows too, so test_path needs test_targets")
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


def _network(value: Any) -> Any:
    return os.fspath(value) if isinstance(value, os.PathLike) else value


class DistributionTable(File):
    transpose: bool = Field(False, strict=True)
    sampler: Function | None = None
    train: Train | None = None
    network: Annotated[Any, BeforeValidator(_network)] = None
    reference: Annotated[Any, BeforeValidator(_network)] = None
    module: Function | None = None
    layers: Names | None = None
    outputs: Literal["trace", "sum"] | Whole = "trace"

    @field_validator("outputs", mode="before")
    @classmethod
    def _known_outputs(cls, outputs: Any) -> Any:
        if isinstance(outputs, str) and outputs not in ("trace", "sum"):
            raise ValueError(f'give "trace", "sum" or the index of one output, not {outputs!r}')
        return outputs if isinstance(outputs, str) else _whole(outputs)

    @model_validator(mode="after")
    def _one_kind(self) -> Self:
        if sum(kind is not None for kind in (self.path, self.sampler, self.train, self.network)) != 1:
            kinds = 'path = "W.npy", sampler = "module:function", train = { … } and network = "model.safetensors"'
            raise ValueError(f"give exactly one of {kinds}")
        of_network = sorted(self.model_fields_set & {"reference", "module", "layers", "outputs"})
        if of_network and self.network is None:
            raise ValueError(f"{of_network[0]} goes with network")
        if self.transpose and self.path is None:
            raise ValueError(
                "transpose goes with path. A network's tensors that are called kernel are read as (in, out)"
            )
        if self.module is not None and self.layers:
            raise ValueError("a module has its own order, so leave layers out")
        return self


class ActivationTable(Table):
    function: Function
    derivative: Function


class FunctionTable(Table):
    function: Function


Power = Annotated[float, BeforeValidator(_real), Field(ge=0, le=1e15)]


class TargetTable(Table):
    harmonics: Annotated[list[Power], BeforeValidator(_listed), Field(min_length=1, max_length=65)] | None = None
    teacher: Whole | None = Field(None, ge=1, le=10**9)
    function: Function | None = None
    noise: Power = 0.0

    @model_validator(mode="after")
    def _one_kind(self) -> Self:
        if sum(kind is not None for kind in (self.harmonics, self.teacher, self.function)) != 1:
            raise ValueError('give exactly one of harmonics = [0, 1, 1], teacher = 5 and function = "module:function"')
        return self


def _target_tables(value: Any) -> Any:
    if not isinstance(value, Mapping) or "path" in value:
        raise ValueError('a file of targets goes with its inputs, as in inputs = { path = "X.npy", targets = "y.npy" }')
    return value


def _inputs(value: Any) -> Any:
    if isinstance(value, list | tuple):
        raise ValueError("several inputs are an axis: move the list under [grid]")
    if isinstance(value, Mapping):
        return DatasetTable.model_validate(value)
    return value if isinstance(value, str) else DatasetTable.model_validate({"path": value})


class Settings(Table):
    """What `analyze` shares with sweeps."""

    seed: Whole = Field(0, ge=0, lt=2**63)
    delta: Number = Field(0.05, gt=0, lt=1)
    subgradient: Number = Field(0.0, ge=0, le=1)
    ridge: Annotated[list[float], _axis(0, 1e15, whole=False, of_grid=False), Field(max_length=MOST_RIDGES)] = [0.0]


class Analysis(Settings):
    trials: Whole = Field(5, ge=0, le=MOST_CELLS)


class Spec(Settings):
    store: PathText = Field("sweep.zarr", min_length=1)
    max_order: Whole = Field(50, ge=0, le=100_000)
    inputs: Annotated[str | DatasetTable, BeforeValidator(_inputs)] = "sphere"
    quantities: Names = list(DEFAULT)
    test_size: Whole | None = Field(None, ge=1, le=10**9)
    grid: GridTable
    targets: Annotated[dict[str, TargetTable], BeforeValidator(_target_tables)] = {}
    distributions: dict[str, DistributionTable] = {}
    activations: dict[str, ActivationTable] = {}
    kernels: dict[str, FunctionTable] = {}
    datasets: dict[str, DatasetTable] = {}
    variables: dict[str, FunctionTable] = {}
    _paths: Paths = PrivateAttr()

    @property
    def paths(self) -> Paths:
        return self._paths

    @model_validator(mode="after")
    def _whole_sweep(self, info: ValidationInfo) -> Self:
        """The context is its paths."""
        assert isinstance(info.context, Paths)
        self._paths, grid = info.context, self.grid
        if grid.inputs and "inputs" in self.model_fields_set:
            raise ValueError("give inputs either at the top of the file or under [grid], not in both places")
        is_papers = all(getattr(grid, axis) == [getattr(PAPERS, axis)] for axis in NETWORK_AXES)
        is_papers = is_papers and not self._paths.derived.keys() & NETWORK_AXES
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


def checked[T: BaseModel](table: type[T], **keys: Any) -> T:
    try:
        return table(**keys)
    except ValidationError as error:
        raise InputError(explain(error)) from None


def parameter_values(name: str, values: Any, may_be_names: bool) -> list[Any]:
    if may_be_names and (names := _listed(values)) and all(isinstance(value, str) for value in names):
        return list(map(str, names))
    try:
        return list(map(plain_label, _PARAMETER.validate_python(values)))
    except ValidationError as error:
        raise InputError(f"grid.{name}: {explain(error)}") from None
