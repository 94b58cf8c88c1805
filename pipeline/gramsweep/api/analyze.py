"""`gramsweep.analyze`: one cell of the user's own arrays, with no store."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import xarray as xr
from numpy.typing import ArrayLike

from ..clusters.resources import Resources
from ..devices import require_device
from ..errors import InputError
from ..grid import ORDER
from ..laws.inputs import given_inputs
from ..laws.kept import KeptKey
from ..laws.law import Saved, Size
from ..laws.targets import Examples
from ..laws.weights import given_weights, saved_law
from ..model.checkpoint import Outputs, Pair
from ..quantities import QUANTITIES
from ..quantities.facts import USUAL_FACTS
from ..quantities.registry import needs_targets, recipe
from ..readers import as_rows, precision_of, refuse_misfit, refuse_reordered, refuse_zero_rows
from ..schedule.costs import Step, costly_steps, pairing_seconds
from ..sweep.spec import Analysis, checked
from .examples import take_examples
from .models import ActivationLike, Choice, KernelLike, choose
from .networks import Given, as_inputs, flat, refuse_with_network, take_network
from .stages import GIVEN, Watcher, Work, carry_out, fresh

_SLOW = 15.0  # estimated seconds


def applicable(with_weights: bool, facts: frozenset[str] = USUAL_FACTS, examples: Examples | None = None) -> list[str]:
    """The quantities that say something about a user's arrays."""
    found = [q for q in QUANTITIES.values() if q.role in ("stored", "analysis")]
    found = [q for q in found if q.group != "training" and q.along != ORDER]
    found = [q for q in found if q.role == "stored" or recipe(q.name, facts).exists]
    found = [q for q in found if "harmonic_targets" not in q.assumes and (examples or not needs_targets(q.name))]
    if not examples or examples.test_inputs is None:
        found = [q for q in found if "y_test" not in recipe(q.name, USUAL_FACTS).steps]
    if not with_weights:
        of_weights = [q for q in found if "n" in recipe(q.name, USUAL_FACTS).axes]
        companions = {name for q in of_weights for name in q.brings}
        found = [q for q in found if q not in of_weights and q.name not in companions]
    return [q.name for q in found]


def slow(names: list[str], facts: frozenset[str], size: Size, device: str) -> list[str]:
    """Those that would take long in work on W alone, which the spectra do not need."""

    def seconds(step: Step) -> float:
        if step.name == "pairs":
            return pairing_seconds(device, size)
        return 0.0 if "m" in step.axes else step.cost.seconds_on(device, size)

    return [name for name in names if any(seconds(step) > _SLOW for step in costly_steps((name,), facts))]


def analyze(
    X: ArrayLike,
    W: ArrayLike | None = None,
    *,
    network: Any = None,
    outputs: Outputs = "trace",
    layers: Sequence[str] | None = None,
    y: ArrayLike | None = None,
    X_test: ArrayLike | None = None,
    y_test: ArrayLike | None = None,
    ridge: ArrayLike = 0.0,
    degree: int = 1,
    depth: int = 1,
    activation: ActivationLike | None = None,
    kernel: KernelLike = None,
    scale: float = 1.0,
    gain: float = 1.0,
    bias: float = 0.0,
    distribution: str | None = None,
    delta: float = 0.05,
    subgradient: float = 0.0,
    device: str = "cpu",
    trials: int = 5,
    seed: int = 0,
    everything: bool = False,
) -> xr.Dataset:
    """One cell's variables for your arrays, the rows to blame, and the width that these inputs need.

    Parameters
    ----------
    X
        Inputs, (m, d). With a `network` they are used as given, and otherwise scaled to unit length.
    network, outputs, layers
        Your whole network, as for `empirical_ntk`, with `activation`, `degree` and `kernel`. G_n is then its true NTK.
    W
        Or one matrix, (n, d), for the paper's kernel on it. It is used at the length given.
        Without either, only what depends on X alone is computed.
        Nothing is assumed of W, so bounds that need random weights are NaN.
    y, X_test, y_test
        Targets, (m,) or (m, columns), and test examples, for the variables that need them. Whole numbers are classes.
    ridge
        One or several, for the variables along `ridge`.
    degree, depth, activation, kernel, scale, gain, bias, distribution
        The model, as for `gram_limit`. W is its first layer; any other layers and the biases are drawn from `seed`.
    delta, subgradient, device
        As in a sweep.
    trials, seed
        The draws of weights behind `width_measured`. With no trials it is NaN.
    everything
        Compute the discrepancies, whole spectra that fit, and on tiles the measured width, however long they take.
        Otherwise the attribute `omitted` lists any left out, and any that float64 cannot hold.

    Returns
    -------
    xarray.Dataset
        The variables of docs/analyze.md.

    Examples
    --------
    >>> found = analyze([[1, 0], [0, 1], [3, 0]], [[1, 1], [0, 0]])
    >>> found.duplicate_rows.values.tolist(), int(found.dead_units), float(found.lambda_min)
    ([[0, 2]], 1, 0.0)
    """
    settings = checked(Analysis, delta=delta, subgradient=subgradient, trials=trials, seed=seed, ridge=ridge)
    others = {"W": W, "depth": depth, "scale": scale, "gain": gain, "bias": bias, "distribution": distribution}
    refuse_with_network(network is not None, others | {"device": device, "outputs": outputs, "layers": layers}, "{}")
    refuse_reordered(X, X_test, "X_test")
    if network is not None:
        X = as_inputs(X, "X")
        given = take_network(X, network, activation, degree, kernel or "ntk", outputs, layers)
        examples = take_examples(X, y, X_test, y_test)
        return network_analysis(X, given, settings, everything, Resources(in_process=False), examples)
    choice = choose(degree, depth, activation or "relu", kernel, scale, gain, bias, distribution)
    examples = take_examples(as_rows(X, "X"), y, X_test, y_test)
    return analysis(X, W, choice, settings, device, everything, Resources(in_process=False), examples=examples)


def analysis(
    X: ArrayLike,
    W: ArrayLike | None,
    choice: Choice,
    settings: Analysis,
    device: str,
    everything: bool,
    resources: Resources,
    precision: float = 0.0,
    transposing: str = "pass W.T",
    examples: Examples | None = None,
    watcher: Watcher | None = None,
) -> xr.Dataset:
    """`analyze`, for a checked model and settings. `resources` are for tiles, should they be needed.

    `precision` is that of X's file, and `transposing` the caller's way to turn W.
    """
    require_device(device)
    precision = max(precision, precision_of(X))
    X, W = as_rows(X, "X"), None if W is None else as_rows(W, "W")
    refuse_zero_rows(X, "X")
    has_network = "network" in choice.facts
    if W is not None:
        refuse_misfit(W, X.shape[1], transposing)
        if not has_network:
            raise InputError("a kernel given as a function has no weights. Leave W out.")
    size, trials = Size(X.shape[1], len(X), 1 if W is None else len(W), choice.model), settings.trials * has_network
    # Each draw of weights is a law of its own, so that they all share one X and one G.
    laws = {fresh(t): replace(choice.law, trial=t) for t in range(max(trials, 1))}
    law = fresh(0) if W is None else GIVEN
    if W is not None:
        laws[law] = replace(given_weights(W), limit=choice.law.limit)
    shared = settings.model_dump(include={"seed", "delta", "subgradient"})
    inputs = {GIVEN: replace(given_inputs(X, shuffle=False, name=GIVEN), precision=precision)}
    problem = replace(choice.problem, laws=laws, inputs=inputs, device=device, **shared)
    problem = replace(problem, companions={GIVEN: examples} if examples else {})
    facts = problem.facts(GIVEN, law, size.model)
    names = applicable(W is not None, facts, examples)
    omitted = [] if everything else slow(names, facts, size, device)
    labels = {"d": size.d, "m": size.m} | ({} if W is None else {"n": size.n}) | choice.labels
    work = Work(problem, law, size, {}, settings, labels, {}, has_network)
    return carry_out(work, names, omitted, everything, resources, watcher)


def network_analysis(
    X: np.ndarray,
    given: Given,
    settings: Analysis,
    everything: bool,
    resources: Resources,
    examples: Examples | None = None,
    watcher: Watcher | None = None,
) -> xr.Dataset:
    """`analyze`, for a user's whole network. It has no G, and so no widths."""
    (network, model, problem), rows = given, flat(X)
    entries = network.extent(model.kernel).entries(len(network.seeds))
    saved = Saved((), {model.kernel: entries}, network.nbytes, is_module=network.depth is None)
    inputs = {GIVEN: given_inputs(rows, shuffle=False, normalize=False, name=GIVEN)}
    shared = settings.model_dump(include={"seed", "delta", "subgradient"})
    problem = replace(problem, laws={GIVEN: saved_law(saved)}, inputs=inputs, **shared)
    problem = replace(problem, companions={GIVEN: examples} if examples else {})
    facts = problem.facts(GIVEN, GIVEN, model)
    names = [name for name in applicable(True, facts, examples) if recipe(name, facts).quantity]
    labels = {"d": network.d, "m": len(rows), "kernel": model.kernel}
    labels |= (
        {} if saved.is_module else {"depth": network.depth, "activation": model.activation, "degree": model.degree}
    )
    sizes = {"parameters": network.extent(model.kernel).parameters, "network_outputs": network.seeds.shape[1]}
    size, kept = Size(network.d, len(rows), entries, model), {KeptKey(GIVEN): Pair(network)}
    work = Work(problem, GIVEN, size, kept, settings.model_copy(update={"trials": 0}), labels, sizes)
    return carry_out(work, names, [], everything, resources, watcher)
