"""The binary formats of arrays. Each reader takes a file's bytes, and raises ValueError if they are damaged."""

import io
import math
from collections.abc import Mapping, Sequence
from typing import IO, Any
from zipfile import ZipFile

import numpy as np
lazy from safetensors import SafetensorError, deserialize
lazy from scipy.sparse import load_npz

from .foreign import refuse_pickle
from .objects import dense
from .picking import Found, Request
from .quantised import refuse_one_quantised

UNKNOWN = "it is not a .npy, .npz, IDX, Parquet or .safetensors file, nor a table in UTF-8. Save it as one of those."
_IDX_TYPES = {0x08: "u1", 0x09: "i1", 0x0B: ">i2", 0x0C: ">i4", 0x0D: ">f4", 0x0E: ">f8"}
_TENSOR_TYPES = {"BOOL": "?", "BF16": "bfloat16", "F8_E4M3": "float8_e4m3fn", "F8_E5M2": "float8_e5m2"} | {
    f"{kind}{8 * size}": f"<{kind.lower()}{size}" for kind in "FIU" for size in (1, 2, 4, 8)
}
_SPARSE_MEMBERS = {"format", "shape", "data"}  # scipy.sparse.save_npz writes these, and the indices
_WIDEN_NPY = "numpy.save(TARGET, numpy.load(SOURCE).view(ml_dtypes.bfloat16).astype('float32'))"
_WIDEN_NPZ = (
    "numpy.savez(TARGET, **{k: v.view(ml_dtypes.bfloat16).astype('float32') if v.dtype == 'V2' else v"
    " for k, v in numpy.load(SOURCE).items()})"
)


def _header(file: IO[bytes]) -> tuple[tuple[int, ...], bool, np.dtype]:
    first_version = np.lib.format.read_magic(file) == (1, 0)
    return (np.lib.format.read_array_header_1_0 if first_version else np.lib.format.read_array_header_2_0)(file)


def _array(data: bytes, request: Request, suffix: str) -> np.ndarray:
    """The array of a .npy file, or of one member of a .npz file."""
    shape, _, dtype = _header(io.BytesIO(data))
    if dtype.hasobject:
        raise ValueError("it holds pickled Python objects. Save an array of numbers: numpy.save(path, X.astype(float))")
    if dtype == "V2":
        remedy = request.remedy(_WIDEN_NPY if suffix == ".npy" else _WIDEN_NPZ, suffix)
        raise ValueError(f"it holds pairs of bytes with no type, which is how NumPy saves bfloat16. {remedy}")
    if dtype == "V1":
        raise ValueError("it holds bytes with no type, which is how NumPy saves float8. Save the array as float32.")
    if math.prod(shape) * dtype.itemsize > len(data):
        raise ValueError(f"it is too short for the shape {shape} that its header promises. Fetch it again.")
    return np.load(io.BytesIO(data), allow_pickle=False)


def _one_of(shapes: Mapping[str, Sequence[int]], key: str, array: np.ndarray, request: Request) -> Found:
    refuse_one_quantised(key, array, shapes, request.path)
    return Found(array, f"array {key!r}", tuple(other for other in shapes if other != key))


def npy(data: bytes, request: Request) -> Found:
    request.refuse_key()
    return Found(_array(data, request, ".npy"))


def _keys(archive: ZipFile, request: Request) -> list[str]:
    members = archive.namelist()
    if any(member.endswith(".pkl") for member in members):
        refuse_pickle(request)
    if not all(member.endswith(".npy") for member in members):
        raise ValueError(UNKNOWN)
    return [member.removesuffix(".npy") for member in members]


def npz(data: bytes, request: Request) -> Found:
    with ZipFile(io.BytesIO(data)) as archive:
        shapes = {key: _header(archive.open(f"{key}.npy"))[0] for key in _keys(archive, request)}
        if request.key is None and shapes.keys() > _SPARSE_MEMBERS and shapes["format"] == ():
            return Found(dense(_sparse(data), request.path), "the sparse matrix")
        key = request.array(shapes)
        return _one_of(shapes, key, _array(archive.read(f"{key}.npy"), request, ".npz"), request)


def all_of_npz(data: bytes, request: Request) -> dict[str, np.ndarray]:
    with ZipFile(io.BytesIO(data)) as archive:
        return {key: _array(archive.read(f"{key}.npy"), request, ".npz") for key in _keys(archive, request)}


def _sparse(data: bytes) -> Any:
    try:
        matrix = load_npz(io.BytesIO(data))
    except (KeyError, TypeError, NotImplementedError) as error:
        raise ValueError(f"it is not a whole sparse matrix: {error}") from None
    if hasattr(matrix, "check_format"):  # SciPy trusts the indices, and would write past the end of the array
        matrix.check_format(full_check=True)
    return matrix


def idx(data: bytes, request: Request) -> Found:
    if len(data) < 4 or data[2] not in _IDX_TYPES:
        raise ValueError(UNKNOWN)
    request.refuse_key()
    shape = np.frombuffer(data, ">u4", data[3], 4).tolist()
    values = np.frombuffer(data, _IDX_TYPES[data[2]], offset=4 + 4 * len(shape))
    if len(values) != math.prod(shape):
        raise ValueError(f"its header promises {math.prod(shape)} values but it holds {len(values)}. Fetch it again.")
    return Found(values.reshape(shape))


def _entries(data: bytes) -> dict[str, Any]:
    try:
        return dict(sorted(deserialize(data)))
    except SafetensorError as error:
        raise ValueError(f"it is damaged, cut short or not in safetensors' format ({error}). Fetch it again.") from None


def _tensor(key: str, entry: dict[str, Any]) -> np.ndarray:
    import ml_dtypes  # noqa: F401  (it teaches NumPy the names of the short floats)

    if entry["dtype"] not in _TENSOR_TYPES:
        raise ValueError(f"the numbers of {key!r} are of type {entry['dtype']}. Save them as float32.")
    return np.frombuffer(entry["data"], _TENSOR_TYPES[entry["dtype"]]).reshape(entry["shape"])


def safetensors(data: bytes, request: Request) -> Found:
    entries = _entries(data)
    shapes = {name: entry["shape"] for name, entry in entries.items()}
    key = request.array(shapes)
    return _one_of(shapes, key, _tensor(key, entries[key]), request)


def all_of_safetensors(data: bytes) -> dict[str, np.ndarray]:
    return {key: _tensor(key, entry) for key, entry in _entries(data).items()}
