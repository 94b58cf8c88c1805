"""The very inputs and weights of a stored cell."""

import json
import os
from typing import Any

import numpy as np

from ..errors import InputError
from ..grid import NO_WIDTH
from ..laws.inputs import INPUT_LAWS, given_inputs
from ..laws.law import Size
from ..laws.layers import layers_of
from ..laws.streams import Source
from ..laws.weights import LAWS
from ..lazy import lazy
from ..model.model import Model
from ..quantities.problem import WeightsKey
from ..readers import read_rows
from ..store.reader import Store
from ..sweep.laws import built_in, checksum, is_built_in, streams_fingerprint


class Drawn(tuple[np.ndarray, Any]):
    """The pair X, W of a cell. In a store without widths, W and `layers` are None."""

    rows: np.ndarray | None  # where the inputs lie in their file; None if they were drawn from a law
    # A cell's kernels have no targets or test examples.
    y = X_test = y_test = None
    _source: Source
    _size: Size

    def __new__(cls, source: Source, size: Size, W: np.ndarray | None) -> "Drawn":
        drawn = super().__new__(cls, (source.points(size.m), W))
        drawn.rows = None if source.inputs.rows is None else source.row_order(size.m)
        drawn._source, drawn._size = source, size
        return drawn

    def __getnewargs__(self) -> tuple[Any, ...]:
        return self._source, self._size, self[1]

    @lazy
    def layers(self) -> list[tuple[np.ndarray, np.ndarray]] | None:
        """Each layer's weights, as (out, in), and biases, before `scale`, `gain` and `bias` multiply them."""
        if self[1] is None:
            return None
        depth = self._size.model.depth
        drawn = layers_of(self._source, depth, self._size.n, lambda: self[1])
        return [(np.concatenate(list(drawn.weights(layer))), drawn.biases(layer)) for layer in range(depth + 1)]


def _label(store: Store, axis: str, value: Any) -> Any:
    labels = store.layout.grid.labels[axis]
    if value is None and len(labels) == 1:
        return labels[0]
    value = np.asarray(value).item()
    if axis == "n" and axis not in store.layout.axes:
        raise InputError(f"{store.location.name} has no widths. Leave n out.")
    if value not in labels:
        shown = ", ".join(map(repr, labels[:12])) + (", …" if len(labels) > 12 else "")
        raise InputError(f"give {axis}= as one of {store.location.name}'s values, not {value!r}: {shown}.")
    return labels[labels.index(value)]


def _reread(store: Store, key: str, expected: str) -> np.ndarray:
    file = json.loads(store.root["attributes"]["files"])[key]
    advice = "If it moved, run the sweep again with its new path; nothing is recomputed."
    try:
        rows = read_rows(file["path"], file["key"])
    except InputError as error:
        raise InputError(f"{error} {advice}") from None
    if checksum(rows) != expected:
        raise InputError(f"{file['path']} has changed since {store.location.name} was made. {advice}")
    return rows


def draw(
    store: str | os.PathLike[str],
    d: int | None = None,
    m: int | None = None,
    n: int | None = None,
    distribution: str | None = None,
    trial: int | None = None,
    degree: int | None = None,
    *,
    depth: int | None = None,
    activation: str | None = None,
    kernel: str | None = None,
    scale: float | None = None,
    gain: float | None = None,
    bias: float | None = None,
) -> Drawn:
    """The very inputs and weights of a stored cell.

    Files are read again from where the latest run found them, and checked against their checksums.

    Parameters
    ----------
    store
        A store's path or URL.
    d, m, n, distribution, trial, degree, depth
        The cell. An axis with one value in the store may be left out.
    activation, kernel, scale, gain, bias
        These change no draw, and may always be left out.

    Returns
    -------
    Drawn
        The pair X, W, of shapes (m, d) and (n, d). Its `layers` and `rows` say more.

    Examples
    --------
    >>> import gramsweep
    >>> _ = gramsweep.run({"grid": {"d": 3, "m": 4, "n": [5, 6]}}, "drawn.zarr")
    >>> [array.shape for array in draw("drawn.zarr", n=5)]
    [(4, 3), (5, 3)]
    """
    opened = Store.open(store)
    given = {"d": d, "m": m, "n": n, "degree": degree, "distribution": distribution, "trial": trial}
    cell = {axis: _label(opened, axis, value) for axis, value in given.items()}
    name, number = cell["distribution"], cell["trial"]
    for axis, value in {"activation": activation, "kernel": kernel, "scale": scale, "gain": gain, "bias": bias}.items():
        if value is not None:
            _label(opened, axis, value)
    model = Model(_label(opened, "depth", depth), degree=cell["degree"])
    size, settings, record = (
        Size(cell["d"], cell["m"], cell["n"], model),
        opened.layout.settings,
        opened.layout.distributions[name],
    )

    law = built_in(name, settings["inputs"]) if is_built_in(record) and name in LAWS else None
    fingerprint = law.record["fingerprint"] if law else None
    if settings["streams"] != streams_fingerprint() or fingerprint != record.get("fingerprint"):
        raise InputError(f"this installation's random streams are not those that made {store}; see its `versions`.")
    if settings["inputs"] in INPUT_LAWS:
        inputs = INPUT_LAWS[settings["inputs"]]
    else:
        inputs = given_inputs(_reread(opened, "inputs", settings["inputs_checksum"]), bool(settings["inputs_shuffle"]))
    source = Source(settings["seed"], size.d, number, inputs)

    W: np.ndarray | None
    if size.n == NO_WIDTH:
        return Drawn(source, size, None)
    if record["axes"]:
        W = opened.weights(WeightsKey.of(name, record["axes"], number, size))
        if W is None:
            raise InputError(f"{store} does not hold this cell's weights yet. Run the sweep to finish it.")
    elif law:
        W = law.draw(source, 0, size.n)
    else:
        W = _reread(opened, f"distributions.{name}", record["checksum"])[: size.n].astype(float)
    if W.shape != (size.n, size.d):
        raise InputError(f"{name!r} has weights of shape {W.shape}, so this cell of {store} was never run.")
    return Drawn(source, size, W)
