"""Figures follow matplotlib's settings, leave them alone, and are fit to publish however they are saved."""

import io
import pickle
import subprocess
import sys

import matplotlib
import pytest
from exhibits import assert_legible, keys, synthetic
from jupyter_client.manager import start_new_kernel
from matplotlib.backends.backend_pdf import PdfPages
from matplotlib.figure import Figure

import gramsweep

ODD = "$\\y$ or $5"
DS = synthetic(d=[3], m=[5], n=[10, 100], distribution=["uniform", ODD])
MAKERS = {
    "plot": lambda: gramsweep.plot(DS, "lambda_min", hue="distribution"),
    "ax": lambda: gramsweep.plot(DS, "lambda_min", hue="distribution", ax=Figure().subplots()),
    "figure": lambda: gramsweep.figure(DS, "lambda_min"),
}


def saved(save, **options):
    file = io.BytesIO()
    save(file, **options)
    return file.getvalue()


def as_pages(*figures):
    file = io.BytesIO()
    with PdfPages(file) as pages:
        for figure in figures:
            pages.savefig(figure)
    return file.getvalue()


@pytest.mark.parametrize("make", MAKERS.values(), ids=MAKERS)
def test_no_type_3_fonts(make):
    before = dict(matplotlib.rcParams.copy())
    figure = pickle.loads(pickle.dumps(make()))
    pdf = saved(figure.savefig, format="pdf", bbox_inches="tight")
    assert (b"/Type3" in pdf, b"/FontFile2" in pdf) == (False, True)
    eps = saved(figure.savefig, format="eps")
    assert (b"/FontType 3 def" in eps, b"/FontType 42 def" in eps) == (False, True)
    assert b"/FontType 3 def" not in saved(figure.canvas.print_figure, format="ps")
    assert b"/Type3" not in as_pages(figure)
    assert dict(matplotlib.rcParams.copy()) == before


def test_pages_keep_the_type_of_font_that_the_user_chose():
    ours, theirs = MAKERS["plot"](), Figure()
    theirs.suptitle("theirs")
    assert b"/Type3" in as_pages(ours, theirs)  # or their page, whose letters are coded for it, would be garbled
    with matplotlib.rc_context({"pdf.fonttype": 42}):
        assert b"/FontFile2" in as_pages(ours)


@pytest.mark.parametrize("make", MAKERS.values(), ids=MAKERS)
def test_the_users_settings_are_followed(make):
    mine = {"font.family": "monospace", "font.size": 7, "lines.linewidth": 0.6, "figure.figsize": (3.25, 2.5)}
    with matplotlib.rc_context(mine | {"axes.prop_cycle": matplotlib.cycler(color=["red", "teal"], ls=["-", "-."])}):
        figure = make()
    (ax,) = figure.axes
    assert [(line.get_color(), line.get_ls(), line.get_lw()) for line in ax.lines] == [
        ("red", "-", 0.6),
        ("teal", "-.", 0.6),
    ]
    assert (ax.xaxis.label.get_fontfamily(), ax.xaxis.label.get_fontsize()) == (["monospace"], 7)
    assert (figure.get_figwidth(), keys(figure)) == (3.25, ["uniform", ODD])


def test_labels_stay_text_and_the_users_formulas_still_work():
    ds = DS.assign(lambda_min=DS.lambda_min.assign_attrs(long_name="λ of G_n"))
    with matplotlib.rc_context({"font.family": "cmr10", "axes.formatter.use_mathtext": True}):  # it has no λ
        figure = gramsweep.plot(ds, "lambda_min", x="distribution", hue="n")
        (ax,) = figure.axes
        ax.set_xlabel("$\\alpha$")
        figure.draw_without_rendering()  # broken TeX would raise, and a missing letter would warn
    assert ax.get_xticklabels()[1].get_text() == ODD
    assert ax.xaxis.label.get_window_extent().width < ax.get_xticklabels()[0].get_window_extent().width / 3


def test_a_reports_figures_fit_one_column():
    ds = synthetic(names=["lambda_min", "deviation"], d=[5, 20], m=[200], n=[30, 300, 3000, 30_000])
    with matplotlib.rc_context({"figure.figsize": (3.25, 2.4), "font.size": 8}):
        figures = list(gramsweep.figures(ds).values())
    shrunk = gramsweep.figure(ds.sel(d=5), "lambda_min")
    shrunk.set_size_inches(3.25, 2.6)
    for figure in *figures, shrunk:
        assert figure.get_figwidth() == 3.25
        assert_legible(figure)


TINY = "import sys, gramsweep, xarray; ds = xarray.Dataset({'y': ('n', [1.0, 2.0])})\n"


def test_a_script_needs_no_pyplot_and_may_use_it():
    code = """gramsweep.plot(ds, 'y').savefig('alone.png'); print('matplotlib.pyplot' in sys.modules)
import matplotlib.pyplot as plt
gramsweep.plot(ds, 'y'); print(plt.get_fignums())
gramsweep.plot(ds, 'y', ax=plt.gca()); plt.savefig('mine.pdf'); print(b'/FontFile2' in open('mine.pdf', 'rb').read())"""
    done = subprocess.run([sys.executable, "-c", TINY + code], capture_output=True, text=True, check=True)
    assert done.stdout.split() == ["False", "[]", "True"]


def test_a_notebook_shows_a_plot_once():
    manager, client = start_new_kernel()

    def pictures(code):
        messages = []
        assert client.execute_interactive(code, output_hook=messages.append, timeout=60)["content"]["status"] == "ok"
        return sum("image/png" in message["content"].get("data", {}) for message in messages)

    try:
        assert pictures(TINY + "gramsweep.plot(ds, 'y')") == 1
        assert pictures("assert 'matplotlib.pyplot' not in sys.modules; figure = gramsweep.plot(ds, 'y')") == 0
        assert pictures("import matplotlib.pyplot as plt; plt.close(plt.figure()); gramsweep.plot(ds, 'y')") == 1
    finally:
        client.stop_channels()
        manager.shutdown_kernel(now=True)
