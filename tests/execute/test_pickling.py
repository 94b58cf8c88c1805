"""Users' functions, as Python 3.15 lets them be written, on their way to the workers."""

import pickle

import pytest

from gramsweep import InputError
from gramsweep.execute.pickling import pickled

SOURCE = """
lazy import statistics, no_such_library
lazy from math import sqrt

class Shift:
    @property
    def size(self) -> Unknown: return 4

def works(values: Unknown): return statistics.median(values) + sqrt(Shift().size)
def cannot(values): return no_such_library.f(values)
"""


def defined(name):
    exec(SOURCE, names := {"__name__": "__main__"})
    return names[name]


def test_lazy_imports_are_made_and_annotations_are_not_evaluated():
    assert pickle.loads(pickled(defined("works")))([1, 5, 6]) == 7


def test_a_lazy_import_that_fails_is_named():
    with pytest.raises(InputError, match="no_such_library"):
        pickled(defined("cannot"))
