"""What the tests of figures share."""

import itertools

import numpy as np
import xarray as xr
from matplotlib.backends.backend_agg import FigureCanvasAgg

from gramsweep.grid import AXES
from gramsweep.report.registry import entries
from gramsweep.report.results import Results


def exhibit(source, name):
    results = Results(source)
    return entries(results)[name].make(results)


def numbers(source, name):
    return exhibit(source, name).numbers


def synthetic(inputs="sphere", names=("lambda_min",), **labels):
    """A dataset of random positive values, for grids too costly to run. Unknown axes are parameters."""
    labels = {"degree": [1], "distribution": ["uniform"], "trial": range(3)} | labels
    labels |= {} if isinstance(inputs, str) else {"inputs": inputs}
    rng, shape = np.random.default_rng(0), [len(values) for values in labels.values()]
    ds = xr.Dataset({name: (list(labels), 1 + rng.random(shape)) for name in names}, labels | {"inputs": inputs})
    for name in labels.keys() - {*AXES}:
        ds[name].attrs["role"] = "parameter"
    return ds


def keys(figure):
    """The words in all of a figure's legends."""
    legends = [*figure.legends, *filter(None, (ax.get_legend() for ax in figure.axes))]
    return [text.get_text() for legend in legends for text in legend.texts]


def assert_legible(figure):
    """Every panel has data, both axes are named, and no text is cut off or lies on other text."""
    FigureCanvasAgg(figure).draw()
    texts = [*figure.texts, *(text for legend in figure.legends for text in legend.texts)]
    panels = [ax for ax in figure.axes if ax.get_label() != "<colorbar>"]
    assert panels[-1].get_xlabel()
    assert panels[0].get_ylabel() or figure.get_supylabel()
    for ax in panels:
        assert any(np.isfinite(line.get_xydata()).all(axis=1).any() for line in ax.lines)
        assert min(ax.bbox.size) > 0.7 * figure.dpi
        texts += [ax.title, ax.xaxis.label, ax.yaxis.label, *(ax.get_legend().texts if ax.get_legend() else [])]
        for axis in ax.xaxis, ax.yaxis:
            low, high = sorted(axis.get_view_interval())
            ticks = [tick.label1 for tick in axis.get_major_ticks() if low <= tick.get_loc() <= high]
            texts += [tick for tick in ticks if tick.get_visible() and not tick.get_rotation()]
    boxes = [(text.get_text(), text.get_window_extent()) for text in texts if text.get_text()]
    assert [text for text, box in boxes if not all(figure.bbox.contains(*corner) for corner in box.corners())] == []
    assert [(a, b) for (a, one), (b, other) in itertools.combinations(boxes, 2) if one.overlaps(other)] == []
