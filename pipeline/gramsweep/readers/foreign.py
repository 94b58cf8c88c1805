"""Formats that are not read, but are named, each with the line of Python that converts it."""

import re
from collections.abc import Sequence
from itertools import accumulate
from typing import NoReturn

from .picking import Request

# A training checkpoint keeps the weights beside the epoch and the optimiser. safetensors refuses tied or strided ones.
_EXPORT_CHECKPOINT = (
    "saved = torch.load(SOURCE, 'cpu', weights_only=True);"
    " saved = saved if isinstance(saved, dict) else {'tensor': saved};"
    " saved = next((saved[k] for k in ('model_state_dict', 'state_dict', 'model', 'net')"
    " if isinstance(saved.get(k), dict)), saved);"
    " safetensors.torch.save_file({k: v.contiguous().clone() for k, v in saved.items() if torch.is_tensor(v)}, TARGET)"
)
# A feature that is zero in every row appears in none, so the columns are filled in up to the highest.
_CONVERT_LIBSVM = (
    "rows = [line.split(b'#')[0] for line in SOURCE.read().splitlines()];"
    r" X = pandas.DataFrame({int(j): float(x) for j, x in re.findall(rb'(\d+):(\S+)', row)}"
    " for row in rows if row.strip());"
    " numpy.save(TARGET, X.reindex(columns=range(min(1, *X), max(X) + 1)).fillna(0))"
)
_CONVERT_BRACKETS = (
    "numpy.save(TARGET, [[float(x) for x in row.replace(',', ' ').split()]"
    r" for row in re.findall(r'\[([^][]*)\]', SOURCE.read().decode())])"
)
_CONVERT_MATRIX_MARKET = "numpy.save(TARGET, scipy.sparse.coo_array(scipy.io.mmread(SOURCE, spmatrix=False)).toarray())"

_LIBSVM_ROW = re.compile(r"[-+.,\de]+(\s+qid:\d+)?(\s+\d+:[-+.\de]+)+\s*(#.*)?", re.IGNORECASE)
_BRACKETED_ROW = re.compile(r"(array\(|tensor\()?\[[\s\[]*([-+]?\.?\d|$)")
_LINES = 20  # that are looked at


def refuse_by_first_bytes(data: bytes, request: Request) -> None:
    """Refuse text that could pass for something else."""
    if data.startswith(b"version https://git-lfs."):
        raise ValueError("it is a Git LFS pointer, not the file itself. Run `git lfs pull` in its repository.")
    if data.startswith(b"%%MatrixMarket"):
        raise ValueError(f"it is in Matrix Market's format. {request.remedy(_CONVERT_MATRIX_MARKET, '.npy')}")


def refuse_pickle(request: Request) -> NoReturn:
    raise ValueError(
        "it is a pickle, which can run code when loaded. Save one array with numpy.save, or export a PyTorch"
        f" checkpoint. {request.remedy(_EXPORT_CHECKPOINT, '.safetensors')}"
    )


def refuse_known_text(lines: Sequence[str], request: Request) -> None:
    """Name the format, if it is a known one, of text that could not be read as a table."""
    head = [line for line in map(str.strip, lines[:_LINES]) if line and not line.startswith("#")]
    if 2 * sum(bool(_LIBSVM_ROW.fullmatch(line)) for line in head) > len(head):
        remedy = request.remedy(_CONVERT_LIBSVM, ".npy")
        raise ValueError(f"it is in LIBSVM's format: a label, then index:value for each feature. {remedy}")
    if any(map(_BRACKETED_ROW.match, head[:2])):  # the first may be a title
        _refuse_brackets("".join(line for line in lines if not line.startswith("#")), request)
    if head and head[0].startswith("{"):
        raise ValueError("it looks like JSON. Save the numbers as .npy, .csv or Parquet.")


def _refuse_brackets(text: str, request: Request) -> NoReturn:
    """The conversion makes a row of each innermost list, so it is offered only where that gives the whole matrix."""
    text = text[text.index("[") :]
    if "..." in text or "…" in text:
        raise ValueError(
            "its rows are in brackets, and were printed with '...' in place of some numbers. Save the array itself"
            " with numpy.save."
        )
    depths = list(accumulate(1 if mark == "[" else -1 for mark in re.findall(r"[][]", text)))
    is_one_matrix = max(depths) == 2 and 0 not in depths[:-1]
    is_list_per_line = max(depths) == 1 and not re.search(r"\][^]\n]*\[", text)
    if not (is_one_matrix or is_list_per_line):
        raise ValueError(
            "its rows are in brackets, and are nested: each holds several lists, which could be parts of an image, or"
            " features and targets. Save the features with numpy.save, one item per row."
        )
    raise ValueError(f"its rows are in brackets, [ and ]. {request.remedy(_CONVERT_BRACKETS, '.npy')}")
