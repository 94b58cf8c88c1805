"""What a quantity may assume. It is not computed in a cell that lacks a fact which it names."""

import math

from ..laws.law import Law
from ..laws.targets import Examples
from ..model.activation import Activation
from ..model.model import Model

MODEL_AXES = Model._fields
_OF_BOTH = (*MODEL_AXES, "distribution")
_OF_WEIGHTS = ("inputs", "distribution")  # as a law of weights may have a variant for some inputs
_OF_TRAINING = (*_OF_WEIGHTS, "target")
VARIES_WITH = "varies_with_"  # followed by an axis or a parameter that a whole W depends on

# Each fact, with the axes along which it can change.
FACTS: dict[str, tuple[str, ...]] = {
    # of the model, which a user's own network replaces
    "papers_model": _OF_BOTH,  # at any degree
    "relu": _OF_BOTH,  # the paper's model at degree 1
    "network": MODEL_AXES,  # the kernel is not a user's own, so there is a G_n
    "deep": _OF_BOTH,  # there are several hidden layers, so G_n is no mean over units
    "checkpoint": _OF_BOTH,  # the network is a user's own, with all its layers given
    # of the inputs
    "sphere_inputs": ("inputs",),  # uniform on the sphere
    "unit_inputs": ("inputs",),  # of length 1
    "independent_inputs": ("inputs",),  # drawn from a built-in law, or taken from a file in random order
    # of the targets
    "targets": ("inputs", "target"),  # there are some
    "harmonic_targets": ("target",),
    # of the weights
    "unit_rows": ("distribution",),
    "free_lengths": ("distribution",),  # the opposite
    "iid": _OF_WEIGHTS,  # the rows are independent, and G is the mean of G_n at depth 1
    "iid_uniform": _OF_WEIGHTS,  # and their directions are uniform on the sphere
    "independent": ("distribution",),  # of X, where that is drawn from a built-in law
    "drawn_from_inputs": ("distribution",),  # or from their law
    "own_limit": ("distribution",),  # G_n tends to G
    "near_uniform": ("distribution",),  # most rows are `uniform`'s, so the two share their counts
    "trained": ("distribution",),
    "least_squares": _OF_TRAINING,  # with one output and squared loss
    "classifies": _OF_TRAINING,  # its targets are classes, or have a sign
    "bounded_targets": _OF_TRAINING,  # with a known limit, and one law for training and test examples
    "varies_with_m": _OF_WEIGHTS,
    "varies_with_degree": ("distribution",),
    # of both
    "limit": _OF_BOTH,  # there is a G
    "network_limit": _OF_BOTH,  # and it is a network's, so a function of the angle between two inputs
    "papers_limit": _OF_BOTH,  # it is a multiple of the paper's closed form
    "power_series": ("inputs", *_OF_BOTH),  # it is a series in the cosine, without negative terms
    "bounded_units": _OF_BOTH,  # G_n is a mean over units, whose terms have a bounded norm
    "scaled": _OF_BOTH,  # the lengths of the weights multiply G
    "unit_scale": _OF_BOTH,  # the paper's model, with weights whose lengths are 1 or do not matter
    # of where the cell runs
    "tiled_matrices": (),
}


def has_papers_limit(model: Model, weights: Law) -> bool:
    """ReLU's slope does not notice the lengths of Gaussian weights."""
    return model.is_papers and (weights.limit != "gaussian" or model.degree == 1)


def _of_network(model: Model, activation: Activation, weights: Law) -> set[str]:
    is_relu, is_gaussian = model.is_papers and model.degree == 1, weights.limit == "gaussian"
    papers_limit = has_papers_limit(model, weights)
    # Outside the paper's model, only the laws that we know have a G; and on the sphere, only without a bias.
    limit = model.is_papers or is_gaussian or (weights.limit == "uniform" and not model.bias)
    unit_scale = model.is_papers and (weights.unit_rows or is_relu)
    largest = activation.largest_slope if model.counts(0) else 0, activation.largest_value if model.counts(1) else 0
    holds = {
        "network": True,
        "papers_model": model.is_papers,
        "relu": is_relu,
        "deep": model.depth > 1,
        "limit": limit,
        "network_limit": limit,
        "papers_limit": papers_limit,
        "power_series": limit and weights.limit != "matching" and (is_gaussian or bool(activation.rectifier)),
        "bounded_units": unit_scale or (model.depth == 1 and math.isfinite(max(largest))),
        "scaled": papers_limit and not unit_scale,
        "unit_scale": unit_scale,
    }
    return {fact for fact, is_true in holds.items() if is_true}


def facts_of(
    model: Model, activation: Activation | None, inputs: Law, weights: Law, examples: Examples | None = None
) -> frozenset[str]:
    """Those of a cell whose matrices are whole. With a user's own kernel there is no activation."""
    facts = {*inputs.facts, *weights.facts}
    facts |= {VARIES_WITH + axis for axis in weights.axes}
    if examples:
        facts |= {"targets", "harmonic_targets"} if examples.harmonics else {"targets"}
    if inputs.axes and (weights.axes or "drawn_from_inputs" in facts):  # a sampler's X has no prefixes
        facts.add("varies_with_m")
    if weights.saved and activation:
        facts |= {VARIES_WITH + name for name in weights.saved.parameters}
        return frozenset(facts | {"network", "checkpoint"} | ({"limit"} if weights.saved.has_reference else set()))
    if not weights.unit_rows:
        facts.add("free_lengths")
    return frozenset(facts | (_of_network(model, activation, weights) if activation else {"limit"}))


def on_tiles(facts: frozenset[str]) -> frozenset[str]:
    return facts | {"tiled_matrices"}


# Under these, a quantity depends on all the axes that it ever can.
EVERY_FACT = frozenset(FACTS) - {"tiled_matrices", "deep", "checkpoint"}
USUAL_FACTS = EVERY_FACT - {"scaled", "varies_with_m", "varies_with_degree"}  # and as it does for most laws
CHECKPOINT_FACTS = frozenset({"network", "checkpoint", "limit", "targets"})
IGNORED_BY_CHECKPOINTS = {"n", "depth", "scale", "gain", "bias"}
