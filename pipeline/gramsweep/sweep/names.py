"""The names that users may give to their parameters and variables. Each becomes an array of the store."""

from collections.abc import Iterable

from ..errors import InputError
from ..grid import STANDARD_COORDINATES
from ..quantities.own import ARRAYS
from ..quantities.registry import stored
from .spec import GridTable, Spec

# Those of the first release. A user's variable shadows any that was built in later.
_FIRST_VARIABLES = """
    eigenvalues eigenvalues_limit gram_rank lambda_min lambda_max lambda_min_error singular_min lambda_min_limit
    lambda_max_limit lambda_min_limit_error limit_scale deviation log_gamma gamma log_multiplicity gamma_m
    l2_discrepancy regularizer weight_norm linf_discrepancy_lower linf_discrepancy_upper
    linf_discrepancy_upper_probability coherence u_statistic kernel_error_max kernel_error_variance rho rho_l2 rho_cross
    rho_linf rho_diagonal paper_lemma5 paper_lemma5_probability paper_lemma6 paper_lemma6_probability paper_lemma7
    paper_lemma7_probability paper_lemma12 paper_lemma12_probability paper_lemma14 paper_lemma14_probability bound_weyl
    bound_whitened bound_chernoff width_sufficient bound_hadamard bound_closest_pair bound_frobenius bound_bernstein
    bound_discrepancy bound_l2 train_loss test_loss train_error test_error gradient_norm residual_norm bound_train_loss
    bound_test_loss
"""
_KEYWORDS = "sweep", "client", "workers", "memory_limit", "cluster", "device"  # of `run`
_GROUPS = "all", "bounds", "training", "regression"


def refuse_taken(table: str, name: str, others: Iterable[str]) -> None:
    """Refuse a name for a parameter of the "grid", or for one of the "variables". `others` are the user's too."""
    if not name.isidentifier() or name.startswith("_"):
        raise InputError(f"{table}.{name}: a name must start with a letter, and have only letters, digits and _.")
    if table == "grid":
        variables, words = [*stored()], [*Spec.model_fields, *GridTable.model_fields, *_KEYWORDS]
    else:
        variables, words = _FIRST_VARIABLES.split(), [*_GROUPS, "delta"]
    if name in (*words, *ARRAYS):
        raise InputError(f"{table}.{name}: that name is a keyword. Choose another.")
    for taken in *STANDARD_COORDINATES, "status", *variables, *others:
        if taken.casefold() == name.casefold():
            clash = "that name is" if taken == name else f"on some disks that name is the same as {taken}, which is"
            raise InputError(f"{table}.{name}: {clash} taken by a variable or a dimension. Choose another.")
