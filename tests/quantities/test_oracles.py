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
from oracles_of_targets import POWERS, RIDGES
from running import run

GRID = {"d": [2, 12], "m": [3, 36], "degree": [1, 2], "distribution": ["uniform", "trained"]}
TRAIN = {"teacher": TEACHER, "steps": 10, "rate": 0.002, "init": 0.8}
SWEEP = {"grid": GRID | {"n": 150}, "max_order": ORDERS, "distributions": {"trained": {"train": TRAIN}}}
SWEEP["grid"]["target"] = "bumps"
SWEEP |= {"targets": {"bumps": {"harmonics": POWERS}}, "ridge": RIDGES, "test_size": 300}


@pytest.fixture(scope="module")
def cases(tmp_path_factory):
    store, found = tmp_path_factory.mktemp("cases") / "s.zarr", []
    run(SWEEP, store, quantities="weight_norm")
    for labels in itertools.product(*GRID.values()):
        at = dict(zip(GRID, labels, strict=True))
        if at["d"] == 2 and at["m"] > 3:  # so close to singular that a comparison would say little
            continue
        source = Source(0, at["d"], 0, INPUT_LAWS["sphere"])
        teacher = slow.unit(source.gaussian("teacher", 0, TEACHER)) if "trained" in labels else None
        X_test = source.samples("test inputs", 0, 300)
        streams = slow.unit(source.gaussian("pole", 0, 1))[0], np.sign(source.gaussian("probes", 0, at["m"], 16)).T
        case = Case(*gramsweep.draw(store, **at), at["degree"], teacher, X_test, *streams)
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
            assert np.all((expected.low <= value) & (value <= expected.high)), at
            continue
        # Eigenvalues are good to 1e-12 of the largest, and bounds keep about 1e-12 of the traces in hand.
        absolute = top * (1e-10 if name.startswith("bound_") else 1e-12 * name.startswith(("eigenvalues", "lambda")))
        absolute += 1e-10 * name.startswith(("density", "label_projections"))  # vectors whose entries are up to about 1
        value = value[: case.m] if "eigen_index" in found.dims else value
        relative = 1e-6 if name in ("gamma", "log_gamma") else 1e-8  # quadrature is good to 1e-16, and gamma is small
        np.testing.assert_allclose(value, expected, rtol=relative, atol=absolute, err_msg=str(at))
