"""The keywords by which `analyze` takes targets and test examples."""

from typing import Any

import numpy as np

from ..errors import InputError
from ..laws.targets import Examples
from ..readers import as_targets, flat_rows, refuse_zero_rows
from ..sweep.datasets import refuse_misfit_targets
from ..sweep.targets import encoded

KEYWORDS = {"targets": "y", "test_path": "X_test", "test_targets": "y_test"}


def take_examples(X: np.ndarray, y: Any, X_test: Any, y_test: Any, names: dict[str, str] = KEYWORDS) -> Examples | None:
    """Check them against the inputs. `names` has the caller's word for each part."""
    given = {"targets": y, "test_path": X_test, "test_targets": y_test}
    given = {part: values for part, values in given.items() if values is not None}
    if not given:
        return None
    if given.keys() != {"targets"} and (lacking := [names[part] for part in names if part not in given]):
        raise InputError(f"a test needs all of {', '.join(names.values())}. Give {' and '.join(lacking)} too.")
    found = {"targets": as_targets(y, names["targets"]).astype(float)}
    refuse_misfit_targets(found["targets"], len(X), found["targets"], names["targets"])
    if X_test is not None:
        found["test_path"] = rows = flat_rows(X_test, names["test_path"])
        if rows.shape[1] != X[0].size:
            raise InputError(f"{names['test_path']} has d={rows.shape[1]}, but the inputs have d={X[0].size}.")
        refuse_zero_rows(rows, names["test_path"])
        found["test_targets"] = as_targets(y_test, names["test_targets"]).astype(float)
        refuse_misfit_targets(found["test_targets"], len(rows), found["targets"], names["test_targets"])
    return encoded(found, names)
