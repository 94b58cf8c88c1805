"""What a quantity may assume. It is not computed in a cell that lacks a fact which it names."""

from ..laws.law import Law
from ..model.activation import Activation

# Each fact, with the axes along which it can change.
FACTS: dict[str, tuple[str, ...]] = {
    # of the activation
    "rectified_power": (),  # it is max(u, 0)^degree
    "relu": ("degree",),
    # of the inputs
    "sphere_inputs": (),  # uniform on the sphere
    "independent_inputs": (),  # drawn from a law, or taken from a file in random order
    # of the weights
    "unit_rows": ("distribution",),
    "free_lengths": ("distribution",),  # the opposite
    "iid": ("distribution",),  # the rows are independent, and G is the mean of G_n
    "iid_uniform": ("distribution",),  # and they are uniform on the sphere
    "independent": ("distribution",),  # of X, where that is drawn from a law
    "own_limit": ("distribution",),  # G_n tends to G
    "uniform_limit": ("distribution",),  # G is the kernel of uniform weights
    "near_uniform": ("distribution",),  # most rows are `uniform`'s, so the two share their counts
    "trained": ("distribution",),
    "least_squares": ("distribution",),  # with one output and squared loss
    "classifies": ("distribution",),  # its targets are classes, or have a teacher's sign
    "varies_with_m": ("distribution",),
    "varies_with_degree": ("distribution",),
    # of both
    "scaled": ("degree", "distribution"),  # the lengths of the weights multiply G
    "unscaled": ("degree", "distribution"),
    # of where the cell runs
    "whole_matrices": (),
    "tiled_matrices": (),
}


def facts_of(activation: Activation, inputs: Law, weights: Law) -> frozenset[str]:
    """Those of a cell whose matrices are whole."""
    facts = {"whole_matrices", *activation.facts, *inputs.facts, *weights.facts}
    facts |= {f"varies_with_{axis}" for axis in weights.axes} & FACTS.keys()
    if weights.limit == "uniform":
        facts.add("uniform_limit")
    if not weights.unit_rows:
        facts.add("free_lengths")
    facts.add("unscaled" if weights.unit_rows or "relu" in facts else "scaled")
    return frozenset(facts)


def on_tiles(facts: frozenset[str]) -> frozenset[str]:
    return facts - {"whole_matrices"} | {"tiled_matrices"}


EVERY_FACT = frozenset(FACTS) - {"tiled_matrices"}  # under which a quantity depends on all that it ever can
USUAL_FACTS = EVERY_FACT - {"scaled", "varies_with_m", "varies_with_degree"}  # and as it does for most laws
