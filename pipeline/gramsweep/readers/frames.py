"""pandas' DataFrames and Series, which are held to the rules for tables in files."""

from typing import Any

import numpy as np

from ..errors import InputError
from .picking import Request
from .tables import Loaded, Table, read_table, spread


def of_frame(frame: Any, name: str, targets: bool, to_frame: str = "") -> np.ndarray:
    """A DataFrame's numbers. Its index is dropped, and a column of equally long lists is spread out."""
    if frame.empty:
        return np.empty(frame.shape)
    frame = frame.infer_objects()
    dtypes, names = list(frame.dtypes), [str(label) for label in frame.columns]
    plain = {j for j, dtype in enumerate(dtypes) if isinstance(dtype, np.dtype) and dtype.kind in "biuf"}
    others = {
        j: _block(frame.iloc[:, j], f"column {names[j]!r} of {name}") for j in range(len(names)) if j not in plain
    }
    blocks = {j: block for j, block in others.items() if block is not None}

    def sample(j: int) -> list[str]:
        return [str(value).strip() for value in frame.iloc[spread(len(frame)), j]]

    def load(chosen: list[int]) -> Loaded:
        if plain.issuperset(chosen):  # pandas may then need no copy
            common = np.result_type(*{dtypes[j] for j in chosen})
            return Loaded(frame.iloc[:, chosen].to_numpy(common), [1] * len(chosen))
        return Loaded.of([blocks[j] if j in blocks else frame.iloc[:, [j]].to_numpy() for j in chosen])

    table = Table(names, others.keys() - blocks.keys(), (), sample, load, frame.columns.tolist(), to_frame)
    return read_table(table, Request(name, targets=targets)).values


def of_series(series: Any, name: str) -> np.ndarray:
    """A vector; or a matrix, if it holds lists. It was picked by the user, so its name raises no doubt."""
    block = _block(series.infer_objects(), name)
    if block is None:
        return np.asarray(series)  # for the checks to judge
    return block if _holds_lists(series) else block[:, 0]


def _holds_lists(column: Any) -> bool:
    return column.dtype.kind == "O" and any(np.ndim(value) for value in column.iloc[spread(len(column))])


def _block(column: Any, name: str) -> np.ndarray | None:
    """A column's numbers as a matrix, or None if it holds something else."""
    if column.dtype.name == "category":
        column = column.astype(object).infer_objects()
    if column.dtype.kind in "biuf":
        values = column.to_numpy(float, na_value=np.nan) if column.hasnans else column.to_numpy()
        return values[:, None]
    if not _holds_lists(column):
        return None
    try:
        values = np.array(column.tolist())
    except ValueError:
        if np.asarray(next(value for value in column if np.ndim(value))).dtype.kind not in "biuf":
            return None  # lists of words, say
        raise InputError(f"the lists in {name} differ in length, or some are missing. Mend their rows.") from None
    return values.reshape(len(column), -1) if values.dtype.kind in "biuf" else None
