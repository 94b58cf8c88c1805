"""Making small cells take the routes that large ones do."""

import numpy as np

from gramsweep.sweep import split, tiling

PLACEMENTS = "packed", "split", "tiled"


def _in_five(device, course, d, step, slots, part_seconds):
    """Every sum over weights in five stretches, two to a round."""
    widths = sorted({cell.n for cell in course.cells if step in cell.steps})
    return {n: split.Stretches(start, n, 5, 1, 2) for start, n in zip([0, *widths], widths, strict=False)}


def place(monkeypatch, placement, dtype="float64"):
    if placement == "split":
        monkeypatch.setattr(split, "_PART_SECONDS", 1e-9)
        monkeypatch.setattr(split, "_cuts", _in_five)
    if placement == "tiled":
        monkeypatch.setattr(tiling, "_dense_bytes", lambda work: np.inf)
        monkeypatch.setattr(tiling, "FEWEST_ROWS", 1)
        monkeypatch.setattr(tiling, "_TYPES", (dtype,))
