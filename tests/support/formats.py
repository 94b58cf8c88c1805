"""Saving one matrix in every format that gramsweep reads, each with the library that people use for it."""

from pathlib import Path

import numpy as np
import pandas as pd
from safetensors.numpy import save_file


def _idx(path: str, values: np.ndarray) -> None:
    code = {"uint8": 0x08, "float32": 0x0D, "float64": 0x0E}[values.dtype.name]
    header = bytes([0, 0, code, values.ndim]) + np.array(values.shape, ">u4").tobytes()
    Path(path).write_bytes(header + values.astype(values.dtype.newbyteorder(">")).tobytes())


def _frame(values: np.ndarray) -> pd.DataFrame:
    return pd.DataFrame(values).add_prefix("x")


FORMATS = {
    "X.npy": np.save,
    "X.npz": np.savez,
    "X-idx": _idx,
    "X.safetensors": lambda path, values: save_file({"X": values}, path),
    "X.parquet": lambda path, values: _frame(values).to_parquet(path),
    "X.csv": lambda path, values: _frame(values).to_csv(path),
    "X.tsv": lambda path, values: _frame(values).to_csv(path, sep="\t", header=False, index=False),
    "X-commas.csv": lambda path, values: _frame(values).to_csv(path, sep=";", decimal=",", index=False),
    "X.txt": lambda path, values: np.savetxt(path, values, "%.17g"),
}
