"""The binary formats. Each reader takes a file's bytes, and raises ValueError if they are damaged."""

import io
import math
from typing import IO, NoReturn
from zipfile import ZipFile

import numpy as np

from .picking import Request

UNKNOWN = "it is not a .npy, .npz, IDX, Parquet, .safetensors, .csv or .tsv file. Save it as one of those."
_IDX_TYPES = {0x08: "u1", 0x09: "i1", 0x0B: ">i2", 0x0C: ">i4", 0x0D: ">f4", 0x0E: ">f8"}
_TENSOR_TYPES = {"BOOL": "?", "BF16": "bfloat16", "F8_E4M3": "float8_e4m3fn", "F8_E5M2": "float8_e5m2"} | {
    f"{kind}{8 * size}": f"<{kind.lower()}{size}" for kind in "FIU" for size in (1, 2, 4, 8)
}


def pickled(data: bytes, request: Request) -> NoReturn:
    raise ValueError(
        "it is a pickle, which can run code when loaded. Export a PyTorch checkpoint with"
        f" safetensors.torch.save_file(torch.load({request.path!r}, weights_only=True), 'W.safetensors'),"
        " or one array with numpy.save."
    )


def _header(file: IO[bytes]) -> tuple[tuple[int, ...], bool, np.dtype]:
    first_version = np.lib.format.read_magic(file) == (1, 0)
    return (np.lib.format.read_array_header_1_0 if first_version else np.lib.format.read_array_header_2_0)(file)


def _array(data: bytes) -> np.ndarray:
    shape, _, dtype = _header(io.BytesIO(data))
    if dtype.hasobject:
        raise ValueError("it holds pickled Python objects. Save an array of numbers: numpy.save(path, X.astype(float))")
    if math.prod(shape) * dtype.itemsize > len(data):
        raise ValueError(f"it is too short for the shape {shape} that its header promises. Fetch it again.")
    return np.load(io.BytesIO(data), allow_pickle=False)


def npy(data: bytes, request: Request) -> np.ndarray:
    request.refuse_key()
    return _array(data)


def npz(data: bytes, request: Request) -> np.ndarray:
    with ZipFile(io.BytesIO(data)) as archive:
        members = archive.namelist()
        if any(member.endswith(".pkl") for member in members):
            pickled(data, request)
        if not all(member.endswith(".npy") for member in members):
            raise ValueError(UNKNOWN)
        shapes = {member.removesuffix(".npy"): _header(archive.open(member))[0] for member in members}
        return _array(archive.read(request.array(shapes) + ".npy"))


def idx(data: bytes, request: Request) -> np.ndarray:
    if len(data) < 4 or data[2] not in _IDX_TYPES:
        raise ValueError(UNKNOWN)
    request.refuse_key()
    shape = np.frombuffer(data, ">u4", data[3], 4).tolist()
    values = np.frombuffer(data, _IDX_TYPES[data[2]], offset=4 + 4 * len(shape))
    if len(values) != math.prod(shape):
        raise ValueError(f"its header promises {math.prod(shape)} values but it holds {len(values)}. Fetch it again.")
    return values.reshape(shape)


def safetensors(data: bytes, request: Request) -> np.ndarray:
    import ml_dtypes  # noqa: F401  (it teaches NumPy the names of the short floats)
    from safetensors import SafetensorError, deserialize

    try:
        tensors = dict(sorted(deserialize(data)))
    except SafetensorError as error:
        raise ValueError(error) from None
    tensor = tensors[request.array({name: tensor["shape"] for name, tensor in tensors.items()})]
    if tensor["dtype"] not in _TENSOR_TYPES:
        raise ValueError(f"its numbers are of type {tensor['dtype']}. Save them as float32.")
    array = np.frombuffer(tensor["data"], _TENSOR_TYPES[tensor["dtype"]]).reshape(tensor["shape"])
    return array if array.dtype.isbuiltin == 1 else array.astype(np.float32)  # which holds them exactly


def parquet(data: bytes, request: Request) -> np.ndarray:
    """Columns of numbers, or of equally long lists of numbers, side by side."""
    import pyarrow as pa
    import pyarrow.parquet as pq

    def innermost(kind: pa.DataType) -> pa.DataType:
        is_list = pa.types.is_list(kind) or pa.types.is_large_list(kind) or pa.types.is_fixed_size_list(kind)
        return innermost(kind.value_type) if is_list else kind

    def block(name: str, column: pa.Array) -> np.ndarray:
        rows = len(column)
        while not column.null_count and column.type != innermost(column.type):
            if len(column.value_lengths().unique()) > 1:
                raise ValueError(f"the lists in column {name!r} differ in length.")
            column = column.flatten()
        if column.null_count:
            raise ValueError(f"column {name!r} has missing values. Remove or mend their rows.")
        return column.to_numpy(zero_copy_only=False).reshape(rows, -1)

    numeric = pa.types.is_integer, pa.types.is_floating, pa.types.is_boolean
    try:
        file = pq.ParquetFile(pa.BufferReader(data))
        schema = file.schema_arrow
        names, marked = schema.names, (schema.pandas_metadata or {}).get("index_columns", [])
        if not file.metadata.num_rows:
            raise ValueError("it has no rows.")
        text = {
            j: f"{kind} values" for j, kind in enumerate(schema.types) if not any(t(innermost(kind)) for t in numeric)
        }
        chosen = request.columns(names, text, [j for j, name in enumerate(names) if name in marked])
        table = file.read([names[j] for j in chosen])
        values = np.hstack([block(names[j], table[names[j]].combine_chunks()) for j in chosen])
    except (pa.ArrowException, KeyError) as error:
        raise ValueError(error) from None
    request.refuse_counting(values, names, chosen)
    return values
