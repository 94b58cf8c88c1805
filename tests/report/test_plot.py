import matplotlib
import numpy as np
import pytest
import xarray as xr
from exhibits import assert_legible, keys, synthetic
from matplotlib.figure import Figure

import gramsweep
from gramsweep import plot

GRID = {"inputs": ["sphere", "orthant"], "d": [6, 10], "ratio": [0.5, 2, 8], "m": "d**2 / 2", "n": "ratio * m / d"}


@pytest.fixture(scope="module")
def store(tmp_path_factory):
    path = tmp_path_factory.mktemp("plot") / "path.zarr"
    gramsweep.run({"grid": GRID | {"trials": 3}}, path, workers=1)
    return path


@pytest.fixture(scope="module")
def ds(store):
    return xr.open_zarr(store).load()


def along_n(values, n=None):
    return xr.Dataset({"y": ("n", np.array(values, float))}, {"n": n or 10 ** np.arange(len(values))})


def test_medians_and_bands_along_a_path(store, ds):
    figure = plot(store, "deviation / m", x="n * d / m", hue="d", col="inputs")
    assert ([ax.get_title() for ax in figure.axes], keys(figure)) == (["sphere", "orthant"], ["d = 6", "d = 10"])
    cells, ax = ds.sel(inputs="orthant", d=10, distribution="uniform"), figure.axes[1]
    low, median, high = np.quantile(cells.deviation / 50, [0.1, 0.5, 0.9], axis=1)
    np.testing.assert_allclose(ax.lines[1].get_xydata().T, [[0.6, 2, 8], median])  # n = 2.5 was rounded up
    np.testing.assert_allclose(np.unique(ax.collections[1].get_paths()[0].vertices[:, 1]), np.unique([low, high]))


def test_selections_and_the_obvious_x(ds):
    one = ds.sel(inputs="sphere", d=10)
    for source in one.sel(trial=1), one.sel(trial=1, drop=True), one.deviation.sel(trial=[1]):
        (ax,) = plot(source, "deviation").axes
        assert (ax.get_xlabel(), len(ax.collections)) == ("ratio", 0)
        np.testing.assert_array_equal(ax.lines[0].get_ydata(), one.deviation.sel(trial=1).squeeze())
    assert keys(plot(one, "deviation", hue="trial")) == ["trial = 0", "trial = 1", "trial = 2"]
    spectrum = plot(one, "eigenvalues", hue="n")
    assert (spectrum.axes[0].get_xlabel(), keys(spectrum)[:3]) == ("eigenvalue index", ["n = 3", "n = 10", "n = 40"])


def test_a_variable_as_x_is_its_median_over_the_same_trials():
    ds = xr.Dataset(
        {"x": (("n", "trial"), [[1.0, 2, 9], [4, 5, 6]]), "y": (("n", "trial"), [[1, 3, np.nan], [4, 5, 6]])}
    )
    assert plot(ds, "y", "x").axes[0].lines[0].get_xydata().tolist() == [[1.5, 2], [5, 5]]


def test_points_that_make_no_curve_are_neither_joined_nor_pooled(ds):
    figure = plot(ds.sel(inputs="sphere"), "deviation", x="n * d / m")
    (line,) = figure.axes[0].lines
    assert (len(line.get_xdata()), line.get_linestyle()) == (6, "None")
    assert keys(figure) == ["a point for each ratio and d"]
    turning = along_n([1, 2, 3], n=[1, 2, 4])
    assert plot(turning, "y", "(n - 2.1)**2").axes[0].lines[0].get_linestyle() == "None"
    assert plot(turning.isel(n=[2, 0, 1]), "y", "1 / n").axes[0].lines[0].get_linestyle() == "-"


def test_names_along_x(ds):
    cells = ds.sel(d=10, ratio=8)
    (ax,) = plot(cells, "deviation").axes
    assert [tick.get_text() for tick in ax.get_xticklabels()] == ["sphere", "orthant"]
    np.testing.assert_array_equal(ax.lines[0].get_ydata(), cells.deviation.median("trial").squeeze())
    assert ax.lines[0].get_linestyle() == "None"


@pytest.mark.parametrize(
    ("values", "scale", "drawn", "words"),
    [
        ([1, 2, 3], "linear", [1, 2, 3], []),
        ([0, 1, 100], "log", [np.nan, 1, 100], ["median is 0"]),
        ([-1, 1, 100], "linear", [-1, 1, 100], []),
        ([0, 0, 0], "linear", [0, 0, 0], []),
        ([1, np.nan, 100], "log", [1, np.nan, 100], []),
        ([-np.inf, 1, np.inf], "linear", [np.nan, 1, np.nan], ["median is −∞", "median is ∞"]),
    ],
)
def test_values_that_have_no_logarithm(values, scale, drawn, words):
    figure = plot(along_n(values), "y")
    assert (figure.axes[0].get_yscale(), keys(figure)) == (scale, words)
    np.testing.assert_array_equal(figure.axes[0].lines[0].get_ydata(), drawn)


@pytest.mark.parametrize(("n", "scale"), [([0, 10, 1000], "symlog"), ([0, 1, 2], "linear"), ([-5, 1, 500], "linear")])
def test_an_x_of_zero_or_less_is_in_view(n, scale):
    (ax,) = plot(along_n([1, 2, 3], n), "y").axes
    assert ax.get_xscale() == scale
    assert ax.get_xlim()[0] < n[0] < n[-1] < ax.get_xlim()[1]


def test_an_x_without_a_place_is_reported():
    with pytest.warns(UserWarning, match="NaN or infinite at 1 of the points"):
        plot(along_n([1, 2, 3], [0, 1, 2]), "y", "1 / n")


def test_power_laws():
    n = np.array([1.0, 4, 16, 64])
    ds = xr.Dataset({"y": (("d", "n"), [3 / np.sqrt(n), [0, *n[1:] ** 2], [0, 0, 0, 1]])}, {"d": [1, 2, 3], "n": n})
    figure = plot(ds, "y", hue="d", fit=True)
    words = [text.replace("\n", " ") for text in keys(figure)]
    assert words[:3] == ["d = 1: slope −0.50", "d = 2: slope 2.00 (3 of 4 points)", "d = 3: no slope"]
    x, fitted = figure.axes[0].lines[1].get_data()
    np.testing.assert_allclose(fitted, 3 / np.sqrt(x))
    assert keys(plot(ds.sel(d=[1, 3]), "y", col="d", fit=True)) == ["median is 0", "slope −0.50", "no slope"]


def test_a_flat_curve_or_a_lone_point_has_room():
    flat = xr.Dataset({"y": (("n", "trial"), np.full((3, 2), 0.11))}, {"n": [12, 30, 70]})
    for ds in flat, flat.sel(n=[12]):
        (ax,) = plot(ds, "y", "n", fit=True).axes
        assert all(high > 2 * low for low, high in (ax.get_xlim(), ax.get_ylim()))


def test_no_label_is_dropped():
    names = [f"_a_run_with_a_long_name_{i:02d}_and_a_long_ending" for i in range(14)]
    ds = synthetic(distribution=names, d=range(2, 13), n=[1, 2])
    ds.lambda_min.loc[{"distribution": names[3]}] = ds.lambda_min.loc[{"d": 4}] = np.nan
    figure = plot(ds, "lambda_min", hue="distribution", col="d")
    assert [ax.get_title() for ax in figure.axes] == [f"d = {d}" for d in range(2, 13)]
    assert [[text.get_text() for text in ax.texts] for ax in figure.axes[1:3]] == [[], ["no values"]]
    assert all(f"{i:02d}" in text for i, text in zip(range(14), keys(figure), strict=True))
    assert keys(figure)[3].split()[-2:] == ["no", "values"]
    assert len({line.get_color() for line in figure.axes[0].lines}) == 14
    ax, bar = plot(synthetic(d=range(2, 32), n=[1, 2]), "lambda_min", hue="d").axes
    assert (len(ax.lines), bar.get_ylabel(), bar.get_yticklabels()[-1].get_text()) == (30, "dimension d", "31")


def test_drawing_twice_on_the_users_axes(ds):
    figure = Figure(figsize=(5, 2))
    ax, other = figure.subfigures(1, 2)[0].subplots(1, 2)
    ax.set_xlabel("mine")
    for y in "lambda_min", "lambda_min_limit":
        assert plot(ds.sel(inputs="sphere", d=10, ratio=[2, 8]), y, ax=ax) is figure
    assert keys(figure) == ["smallest eigenvalue of Gₙ", "smallest eigenvalue of G"]
    assert len({line.get_color() for line in ax.lines}) == 2
    assert (ax.get_xlabel(), other.has_data(), figure.get_size_inches().tolist()) == ("mine", False, [5, 2])


@pytest.mark.parametrize("font", [8, 10])
def test_a_plot_is_legible_in_one_column(font):
    ds = synthetic(["sphere", "gaussian", "cube", "orthant"], d=[30, 40, 50], n=[30, 300, 3000, 30_000])
    ds = ds.assign(lambda_min=(ds.lambda_min / ds.n).assign_attrs(long_name="smallest eigenvalue of G_n"))
    with matplotlib.rc_context({"figure.figsize": (3.25, 2.4), "font.size": font}):
        alone = plot(ds.sel(inputs="cube"), "lambda_min", hue="d")
        panels = plot(ds, "lambda_min", hue="d", col="inputs", fit=font == 8)
    assert (alone.get_size_inches().tolist(), panels.get_figwidth()) == ([3.25, 2.4], 3.25)
    assert_legible(alone)
    assert_legible(panels)


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ({"x": "ratio", "hue": "d"}, r"2 values along 'inputs'.*ds\.sel\(inputs='sphere'\), or give col='inputs'"),
        ({"x": "n", "hue": "inputs", "y": "eigenvalues"}, "50 values along 'eigen_index'"),
        ({"hue": "inputs"}, "varies along 'ratio' and 'd'. Name one as x"),
        ({"hue": "n", "col": "inputs"}, "no dimension left"),
        ({"y": "lamda_min"}, "Did you mean 'lambda_min'"),
        ({"x": "n * dd"}, "Did you mean 'd'"),
        ({"x": "n^2"}, r"power with \*\*"),
        ({"x": "2 * inputs"}, "inputs holds names"),
        ({"y": "inputs"}, "holds names"),
        ({"y": ["lambda_min"]}, "one name or expression"),
        ({"hue": "input"}, "Did you mean 'inputs'"),
        ({"col": "deviation"}, "must name one coordinate"),
        ({"x": "inputs", "fit": True}, "Leave out fit"),
        ({"col": "d", "ax": Figure().subplots()}, "Leave out col or ax"),
        ({"ax": Figure().subplots(2)}, "Pick one"),
        ({"y": "log(-1 - deviation)", "x": "n", "hue": "inputs"}, "has no value"),
        ({"y": "eigenvalues", "x": "n", "hue": "inputs", "col": "eigen_index"}, "50 panels"),
    ],
)
def test_refusals(ds, arguments, cause):
    with pytest.raises(gramsweep.InputError, match=cause):
        plot(ds, **{"y": "lambda_min"} | arguments)


def test_curves_that_are_added_to_one_panel_each_keep_a_key():
    ds, ax = xr.Dataset({"y": (("k", "n"), [[1, 2], [3, 4], [5, 6]])}, {"n": [1, 2]}), Figure().subplots()
    for k in range(3):
        plot(ds.isel(k=k), "y", ax=ax)
    assert len(ax.get_legend().texts) == 3


def test_a_median_of_only_some_trials_is_not_silent():
    dims = "n", "trial"
    ds = xr.Dataset({"y": (dims, [[1, np.nan], [3, 4]]), "status": (dims, np.ones((2, 2)))}, {"n": [1, 2]})
    with pytest.warns(UserWarning, match="NaN in some trials at 1 points"):
        plot(ds, "y")
