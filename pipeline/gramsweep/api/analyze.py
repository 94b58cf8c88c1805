"""`gramsweep.analyze`: one cell of the user's own arrays, with no store."""

import warnings
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np
import xarray as xr
from numpy.typing import ArrayLike

from ..clusters.resources import Resources
from ..devices import load_backend, require_device
from ..errors import InputError, TooLarge
from ..execute.tiled_cells import TiledNetworks
from ..grid import ORDER, RIDGE
from ..laws.inputs import given_inputs
from ..laws.kept import Kept, KeptKey
from ..laws.law import Saved, Size
from ..laws.targets import Examples
from ..laws.weights import given_weights, saved_law
from ..matrix.interface import NoSolution
from ..model.checkpoint import Outputs, Pair
from ..quantities import QUANTITIES
from ..quantities.cell import Cell
from ..quantities.facts import USUAL_FACTS
from ..quantities.family import Family, Network, Series
from ..quantities.problem import Problem
from ..quantities.registry import needs_targets, recipe, steps_of
from ..readers import as_rows, precision_of, refuse_misfit, refuse_reordered, refuse_zero_rows
from ..schedule.costs import Step, costly_steps, needs_whole_matrix, pairing_seconds
from ..schedule.fit import Schedule, fit
from ..schedule.jobs import Job, plan_family
from ..sweep.plan import CellPlan
from ..sweep.spec import Analysis, checked
from . import width
from .examples import take_examples
from .models import ActivationLike, Choice, KernelLike, choose
from .networks import Given, as_inputs, flat, refuse_with_network, take_network
lazy from ..execute.pools import pool_for

_GIVEN = "given"  # the name of the user's inputs, and of their weights among the laws
_SLOW = 15.0  # estimated seconds


def _fresh(trial: int) -> str:
    """The name of the weights that a sweep draws in this trial."""
    return f"trial {trial}"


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


class _Work(NamedTuple):
    problem: Problem
    law: str  # the one that is analysed
    size: Size
    kept: Kept  # with a user's network, if it is one


@contextmanager
def _networks(work: _Work, schedule: Schedule, resources: Resources) -> Iterator[Callable[..., Network]]:
    """A function of a law's name, n and the widest n that may follow, which gives that network on the inputs."""
    problem, _, size, kept = work
    if not schedule.tiled:
        family = Family(problem, _GIVEN, size.d, 0, size.m, kept)
        series = lru_cache(maxsize=1)(lambda law, widest: Series(family, size.model, (law,), size.m, widest))
        with load_backend(problem.device_of(size.model)).using(0):
            yield lambda law, n, widest: Network(series(law, widest), law, n, size.m)
        return

    unit = schedule.tiled[0]
    with pool_for(problem, schedule, bool(resources.in_process)) as (pool, context):
        networks = TiledNetworks(problem, unit, pool, context, kept)
        cell = unit.job.family.cells[0]
        yield lambda law, n, widest: networks.network(cell._replace(distribution=law, n=n))[0]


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
        Compute the discrepancies, and on tiles the measured width, however long they take.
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
        return network_analysis(X, given, settings, Resources(in_process=False), take_examples(X, y, X_test, y_test))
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
    laws = {_fresh(t): replace(choice.law, trial=t) for t in range(max(trials, 1))}
    law = _fresh(0) if W is None else _GIVEN
    if W is not None:
        laws[law] = replace(given_weights(W), limit=choice.law.limit)
    shared = settings.model_dump(include={"seed", "delta", "subgradient"})
    inputs = {_GIVEN: replace(given_inputs(X, shuffle=False, name=_GIVEN), precision=precision)}
    problem = replace(choice.problem, laws=laws, inputs=inputs, device=device, **shared)
    problem = replace(problem, companions={_GIVEN: examples} if examples else {})
    facts = problem.facts(_GIVEN, law, size.model)
    names = applicable(W is not None, facts, examples)
    omitted = [] if everything else slow(names, facts, size, device)
    labels = {"d": size.d, "m": size.m} | ({} if W is None else {"n": size.n}) | choice.labels
    return _dataset(_Work(problem, law, size, {}), names, omitted, trials, everything, resources, labels, settings)


def network_analysis(
    X: np.ndarray, given: Given, settings: Analysis, resources: Resources, examples: Examples | None = None
) -> xr.Dataset:
    """`analyze`, for a user's whole network. It has no G, and so no widths."""
    (network, model, problem), rows = given, flat(X)
    entries = network.extent(model.kernel).entries(len(network.seeds))
    saved = Saved((), {model.kernel: entries}, network.nbytes, is_module=network.depth is None)
    inputs = {_GIVEN: given_inputs(rows, shuffle=False, normalize=False, name=_GIVEN)}
    shared = settings.model_dump(include={"seed", "delta", "subgradient"})
    problem = replace(problem, laws={_GIVEN: saved_law(saved)}, inputs=inputs, **shared)
    problem = replace(problem, companions={_GIVEN: examples} if examples else {})
    facts = problem.facts(_GIVEN, _GIVEN, model)
    names = [name for name in applicable(True, facts, examples) if recipe(name, facts).quantity]
    labels = {"d": network.d, "m": len(rows), "kernel": model.kernel}
    labels |= (
        {} if saved.is_module else {"depth": network.depth, "activation": model.activation, "degree": model.degree}
    )
    work = _Work(problem, _GIVEN, Size(network.d, len(rows), entries, model), {KeptKey(_GIVEN): Pair(network)})
    found = _dataset(work, names, [], 0, False, resources, labels, settings.model_copy(update={"trials": 0}))
    sizes = {"parameters": network.extent(model.kernel).parameters, "network_outputs": network.seeds.shape[1]}
    return found.assign_attrs(sizes)


def _dataset(
    work: _Work,
    names: list[str],
    omitted: list[str],
    trials: int,
    everything: bool,
    resources: Resources,
    labels: dict[str, Any],
    settings: Analysis,
) -> xr.Dataset:
    """Compute these variables, less those that are `omitted` and any that do not fit."""
    problem, law, size, _ = work
    facts, ridges = problem.facts(_GIVEN, law, size.model), tuple(settings.ridge)

    def schedule() -> Schedule:
        wanted = ("lambda_min", *(name for name in names if name not in omitted))  # the first for the measured width
        cell = CellPlan(_GIVEN, size.model, law, size.n, size.m, wanted, facts, ridges=ridges)
        jobs = [Job(plan_family(problem, size.d, [cell]), 0)]
        return fit(problem, jobs, resources.capacity(problem, jobs))

    try:
        fitted = schedule()
    except TooLarge:
        omitted += [name for name in names if needs_whole_matrix(name, facts)]
        try:
            fitted = schedule()
        except TooLarge as error:
            raise InputError(f"{error} Or analyse fewer rows of X, as the command does with --rows.") from None
        if not everything:
            trials = 0
    names = [name for name in names if name not in omitted]

    with _networks(work, fitted, resources) as network:
        try:
            values = _values(network, law, size, names, trials, ridges)
        except (FloatingPointError, OverflowError) as error:
            subject = f"W cannot be used at degree {size.degree}: " if size.model.is_papers else ""
            raise InputError(f"{subject}{error}.") from None
    omitted += [name for name in names if name not in values] + (["width_measured"] if trials < settings.trials else [])

    variables = {name: _variable(name, values[name], settings.delta) for name in names if name in values}
    attributes = settings.model_dump(include={"seed", "delta", "subgradient"}) | {"omitted": " ".join(omitted)}
    found = xr.Dataset(variables, labels | {"eigen_index": np.arange(1, size.m + 1)}, attributes)
    return found.assign_coords(ridge=list(ridges)) if RIDGE.name in found.dims else found


def _values(
    network: Callable[..., Network], law: str, size: Size, names: list[str], trials: int, ridges: tuple[float, ...]
) -> dict[str, Any]:
    """The widths are of fresh weights, whatever W is."""
    of_widths = [name for name in names if name.startswith("width_")]
    own = network(law, size.n, size.n)
    own.family.announce(law, size, own.facts, steps_of(tuple(names), own.facts), ridges)
    values, fault = Cell.of(own, size.m, ridges=ridges).values(name for name in names if name not in of_widths)
    del own  # and with it its matrices
    if isinstance(fault, NoSolution):
        warnings.warn(f"some variables are left out: {fault}.", stacklevel=5)
    if not of_widths:
        return values

    def lambda_min(trial: int, n: int, widest: int) -> float:
        return Cell.of(network(_fresh(trial), n, widest), size.m)["lambda_min"]

    limit = Cell.of(network(_fresh(0), 1, 1), size.m)["lambda_min_limit"]
    search = width.search(lambda_min, size, limit / 2, trials)
    return values | Cell.of(network(_fresh(0), 1, 1), size.m, width_search=search).values(of_widths)[0]


def _variable(name: str, value: Any, delta: float) -> xr.Variable:
    quantity = QUANTITIES[name]
    dims = tuple(dimension.name for dimension in quantity.dimensions) or quantity.dims
    if quantity.role == "stored":
        value = np.asarray(value, float)
    return xr.Variable(dims if np.ndim(value) else (), value, quantity.attributes(delta))
