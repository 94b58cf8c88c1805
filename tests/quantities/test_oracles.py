"""Every quantity, asked for alone, against a slow and independent version of it."""

import itertools

import numpy as np
import pytest

import gramsweep
import slow
from gramsweep.laws.inputs import INPUT_LAWS
from gramsweep.laws.streams import Source
from gramsweep.quantities.registry import stored
from oracles import ORACLES, ORDERS, TEACHER, Between, Case
from running import run

GRID = {"d": [2, 12], "m": [3, 36], "degree": [1, 2], "distribution": ["uniform", "trained"]}
TRAIN = {"teacher": TEACHER, "steps": 10, "rate": 0.002, "init": 0.8, "test_size": 300}
SWEEP = {"grid": GRID | {"n": 150}, "max_order": ORDERS, "distributions": {"trained": {"train": TRAIN}}}


@pytest.fixture(scope="module")
def cases(tmp_path_factory):
    store, found = tmp_path_factory.mktemp("cases") / "s.zarr", []
    run(SWEEP, store, quantities="weight_norm")
    for labels in itertools.product(*GRID.values()):
        at = dict(zip(GRID, labels, strict=True))
        if at["d"] == 2 and at["m"] > 3:  # so close to singular that a comparison would say little
            continue
        source = Source(0, at["d"], 0, INPUT_LAWS["sphere"])
        taught = slow.unit(source.gaussian("teacher", 0, TEACHER)), source.samples("test inputs", 0, 300)
        case = Case(*gramsweep.draw(store, **at), at["degree"], *(taught if "trained" in labels else (None, None)))
        found.append((at, case))
    return found


def test_every_quantity_has_an_oracle():
    assert set(ORACLES) == set(stored())


@pytest.mark.parametrize("name", stored())
def test_a_quantity_asked_for_alone_equals_its_oracle(cases, name):
    found = run(SWEEP, quantities=name)[name]
    for at, case in cases:
        value = found.sel({axis: label for axis, label in at.items() if axis in found.dims}).squeeze().values
        expected, top = case[name], max(case["lambda_max"], case["lambda_max_limit"])
        if isinstance(expected, Between):
            assert expected.low <= value <= expected.high, at
            continue
        # Eigenvalues are good to 1e-12 of the largest, and bounds keep about 1e-12 of the traces in hand.
        absolute = top * (1e-10 if name.startswith("bound_") else 1e-12 * name.startswith(("eigenvalues", "lambda")))
        value = value[: case.m] if name.startswith("eigenvalues") else value
        relative = 1e-6 if name in ("gamma", "log_gamma") else 1e-8  # quadrature is good to 1e-16, and gamma is small
        np.testing.assert_allclose(value, expected, rtol=relative, atol=absolute, err_msg=str(at))
