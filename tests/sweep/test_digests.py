"""The digests by which a store knows a user's functions."""

import subprocess
import sys
from importlib import import_module, invalidate_caches
from pathlib import Path

import numpy as np
import pytest

from gramsweep.sweep import functions
from gramsweep.sweep.functions import digest

SOURCE = """
import functools
import numpy as np
SLOPE, TABLE = 0.5, np.arange(3)
def helper(u, shift=1):
    return u + shift
def plain(u):
    return SLOPE * np.tanh(helper(u.T)) + TABLE[1]
first, second = (lambda u: u + 7), (lambda u: u - 9)
class Scaled:
    def __init__(self, factor): self.factor = factor
    def __call__(self, u): return self.factor * abs(u)
scaled, bound = Scaled(4), functools.partial(helper, shift=6)
each, T = np.frompyfunc(lambda u: u / 11, 1, 1), 12
"""
FUNCTIONS = {"plain", "first", "second", "scaled", "bound", "each"}


def digests(source):
    Path("edited.py").write_text(source)
    sys.modules.pop("edited", None)
    invalidate_caches()
    return {name: digest(getattr(import_module("edited"), name)) for name in FUNCTIONS}


@pytest.mark.parametrize(
    ("old", "new", "changed"),
    [
        ("def plain(u):", '# why\n\n\ndef plain( u ):\n    """What."""', set()),
        ("def plain(u):", "def plain(u: np.ndarray) -> float:", set()),
        (", 12", ", 134", set()),
        ("u / 11", "u / 135", {"each"}),
        ("np.tanh", "np.sinh", {"plain"}),
        ("0.5", "0.25", {"plain"}),
        ("arange(3)", "arange(1, 4)", {"plain"}),
        ("shift=1", "shift=20", {"plain", "bound"}),
        ("u + shift", "u - shift * 1", {"plain", "bound"}),
        ("u + 7", "u + 88", {"first"}),
        ("u - 9", "u - 88", {"second"}),
        ("Scaled(4)", "Scaled(50)", {"scaled"}),
        ("abs(u)", "u", {"scaled"}),
        ("shift=6", "shift=70", {"bound"}),
    ],
)
def test_a_digest_changes_with_what_a_function_does(tmp_path, monkeypatch, old, new, changed):
    monkeypatch.syspath_prepend(tmp_path)
    before, after = digests(SOURCE), digests(SOURCE.replace(old, new))
    assert {name for name in FUNCTIONS if before[name] != after[name]} == changed


def test_a_digest_is_of_the_code_that_runs(tmp_path, monkeypatch):
    """A notebook may hold a function whose file has since been edited, or one that has no file."""
    monkeypatch.syspath_prepend(tmp_path)
    digests(SOURCE)
    stale = sys.modules["edited"].plain
    assert digests(SOURCE.replace("np.tanh", "np.arctan"))["plain"] != digest(stale)
    assert digest(eval("lambda u: u + 1")) == digest(eval("lambda u:  u+1")) != digest(eval("lambda u: u + 2"))


def test_a_digest_follows_imports_and_installed_code(tmp_path, monkeypatch):
    monkeypatch.syspath_prepend(tmp_path)
    source, found = SOURCE.replace("    return u + shift", "    from other import K\n    return u + K * shift"), set()
    for text in "K = 1", "K = 22":
        Path("other.py").write_text(text)
        sys.modules.pop("other", None)
        found.add(digests(source)["plain"])
    assert len(found) == 2
    monkeypatch.setattr(functions, "_INSTALLED", (*functions._INSTALLED, str(tmp_path)))
    assert digests(SOURCE)["plain"] != digests(SOURCE.replace("u + shift", "u - 3 * shift"))["plain"]


def test_calling_a_function_leaves_its_digest(tmp_path, monkeypatch):
    monkeypatch.syspath_prepend(tmp_path)
    digests(
        SOURCE
        + """
import logging, numba, gramsweep
log, lazily, limit = logging.getLogger("mine"), numba.vectorize(lambda u: 2 * u), gramsweep.gram_limit
def busy(X):
    log.debug("called")
    return limit(lazily(X), depth=2, kernel="ntk", distribution="gaussian")
"""
    )
    before = digest(busy := sys.modules["edited"].busy)
    busy(np.eye(2))
    assert digest(busy) == before


def test_a_digest_follows_a_package_and_is_the_same_in_every_process():
    Path("lab").mkdir()
    Path("lab/laws.py").write_text(
        "import lab.helper\nfrom scipy.stats import t\nfrozen = t(3)\n"
        "def dotted(): return lab.helper.f()\n"
        "def relative():\n    from .helper import f\n    return f()\n"
        "def by_name():\n    from lab import helper\n    return helper.f()\n"
        "def student(rng): return t.rvs(3, random_state=rng) + frozen.rvs(random_state=rng)\n"
    )
    script = "from lab.laws import *; from gramsweep.sweep.functions import digest\n"
    script += "print(*map(digest, [dotted, relative, by_name, student])); student(None); print(digest(student))"
    found = []
    for value in 1, 22:
        Path("lab/helper.py").write_text(f"def f(): return {value}")
        found.append(subprocess.check_output([sys.executable, "-c", script]).split())
    assert [a == b for a, b in zip(*found, strict=True)] == [False, False, False, True, True]
    assert found[0][3] == found[0][4]


def test_a_digest_follows_lazy_imports_whether_or_not_they_have_been_used():
    Path("late.py").write_text(
        "lazy import helper\nlazy from helper import f\ndef dotted(): return helper.f()\ndef named(): return f()\n"
    )
    script = "from late import dotted, named; from gramsweep.sweep.functions import digest\n"
    script += "print(digest(named), digest(dotted)); named(), dotted(); print(digest(named), digest(dotted))"
    found = []
    for value in 1, 22:
        Path("helper.py").write_text(f"def f(): return {value}")
        found += (digests := subprocess.check_output([sys.executable, "-c", script]).split())
        assert digests[:2] == digests[2:]
    assert len(set(found)) == 4
