"""Tables in Parquet."""

from typing import Any

import numpy as np
lazy import pyarrow as pa
lazy import pyarrow.parquet as pq
lazy from pyarrow import types

from .picking import Found, Request
from .tables import Loaded, Table, read_table, spread


def columns(data: bytes, request: Request) -> Found:
    """Columns of numbers, or of equally long lists of numbers, side by side."""

    def sample(j: int) -> list[str]:
        fields = file.read([names[j]]).column(0)[spread(file.metadata.num_rows)].to_pylist()
        return [str(field).strip() for field in fields if field is not None]

    def load(chosen: list[int]) -> Loaded:
        table = file.read([names[j] for j in chosen])
        return Loaded.of([_block(names[j], table[names[j]].combine_chunks()) for j in chosen])

    numeric = pa.types.is_integer, pa.types.is_floating, pa.types.is_boolean
    try:
        file = pq.ParquetFile(pa.BufferReader(data))
        schema = file.schema_arrow
        names, marked = schema.names, (schema.pandas_metadata or {}).get("index_columns", [])
        if not file.metadata.num_rows:
            raise ValueError("it has no rows.")
        text = {j for j, kind in enumerate(schema.types) if not any(test(_innermost(kind)) for test in numeric)}
        index = {j for j, name in enumerate(names) if name in marked}
        return read_table(Table(names, text, index, sample, load), request)
    except (pa.ArrowException, KeyError) as error:
        raise ValueError(error) from None


def _innermost(kind: Any) -> Any:
    is_list = types.is_list(kind) or types.is_large_list(kind) or types.is_fixed_size_list(kind)
    return _innermost(kind.value_type) if is_list else kind


def _block(name: str, column: Any) -> np.ndarray:
    rows = len(column)
    while not column.null_count and column.type != _innermost(column.type):
        if len(column.value_lengths().unique()) > 1:
            raise ValueError(f"the lists in column {name!r} differ in length.")
        column = column.flatten()
    if column.null_count:
        raise ValueError(f"column {name!r} has missing values. Remove or mend their rows.")
    return column.to_numpy(zero_copy_only=False).reshape(rows, -1)
