"""One training step against PyTorch's, on one core, at the sizes of Tables 1 and 3.

    pip install torch && python benchmarks/compare_training.py

Both sides are float32, start from the same weights and take the same batches. They take turns, and each keeps
its best round, in CPU time. The last column is how far apart their weights are after ten steps, as a fraction
of the distance moved; the command fails if they have not done the same work. Without the digits in data/mnist/,
Table 3's sizes run on dense inputs only.
"""

import math
import time
from collections.abc import Callable, Iterator
from itertools import islice
from pathlib import Path

import numpy as np
import torch
from threadpoolctl import threadpool_limits

from gramsweep.laws.inputs import INPUT_LAWS, given_inputs
from gramsweep.laws.law import Size
from gramsweep.laws.streams import Source
from gramsweep.laws.targets import Examples
from gramsweep.laws.weights import uniform
from gramsweep.readers import read_rows
from gramsweep.training.law import Training
from gramsweep.training.network import Model
from gramsweep.training.sgd import Descent, Recipe, batches

DIGITS = Path(__file__).parents[1] / "data/mnist/train-images-idx3-ubyte.gz"
ROWS, BATCH, ROUNDS, ROUND_SECONDS = 10_000, 100, 4, 0.08
Step = Callable[[np.ndarray], object]


def torch_step(model: Model, recipe: Recipe, W0: np.ndarray, X: np.ndarray, Y: np.ndarray) -> tuple[Step, np.ndarray]:
    """The model as one would write it, with autograd and the fused optimiser. Also a live view of its weights."""
    inputs, targets, V, W = (torch.tensor(array, dtype=torch.float32) for array in (X, Y, model.V.T, W0))
    optimiser = torch.optim.SGD([W.requires_grad_()], lr=recipe.rate, momentum=recipe.momentum, fused=True)
    n = len(W)

    def step(picks: np.ndarray) -> None:
        rows = torch.from_numpy(picks)
        outputs = torch.relu(torch.nn.functional.linear(inputs.index_select(0, rows), W)) @ V
        loss = torch.nn.functional.mse_loss(outputs, targets.index_select(0, rows), reduction="sum") / (2 * len(rows))
        if recipe.penalty:
            U = torch.nn.functional.normalize(W)
            angles = torch.acos((-U @ U.T).fill_diagonal_(1).clamp(-1 + 1e-7, 1 - 1e-7))  # π − θ, and 0 for i = j
            loss = loss + angles.square().sum() * (recipe.penalty / (4 * math.pi**2 * n * (n - 1)))
        optimiser.zero_grad()
        loss.backward()
        optimiser.step()

    return step, W.detach().numpy()


def seconds_per_step(step: Step, picks: Iterator[np.ndarray]) -> float:
    start, count = time.thread_time(), 0
    while (spent := time.thread_time() - start) < ROUND_SECONDS:
        for rows in islice(picks, 5):
            step(rows)
        count += 5
    return spent / count


def compare(source: Source, outputs: int, n: int, penalty: float) -> tuple[float, float, float]:
    """Our seconds per step, PyTorch's, and the difference in the weights."""
    recipe = Recipe(penalty, "squared", 0, BATCH, 0.003, 0.9, 1.0)
    Y = np.random.default_rng(0).standard_normal((ROWS, outputs)).astype(np.float32)
    model = Training(recipe, Examples(targets=Y), 0.0).model(source, Size(source.d, ROWS, n))
    X, W = source.points(ROWS).astype(np.float32), uniform(source, 0, n)
    ours, (theirs, their_W) = Descent(model, recipe, W, X, Y), torch_step(model, recipe, W, X, Y)
    picks = batches(source.rng("batches"), ROWS, BATCH)
    for rows in islice(picks, 10):
        ours.step(rows)
        theirs(rows)
    apart = np.linalg.norm(ours.W - their_W) / np.linalg.norm(ours.W - W)
    rounds = [[seconds_per_step(step, picks) for step in (ours.step, theirs)] for _ in range(ROUNDS)]
    return *np.min(rounds, axis=0), apart


def main() -> None:
    torch.set_num_threads(1)
    cases = {"Table 1": (Source(0, 100, 0, INPUT_LAWS["sphere"]), 1, [100, 150, 200, 300])}
    if DIGITS.exists():
        cases["Table 3"] = Source(0, 784, 0, given_inputs(read_rows(DIGITS), shuffle=True)), 10, [200, 400, 600, 800]
    print("| Sizes | n | Penalty | gramsweep, µs | PyTorch, µs | Speed-up | Weights apart |\n" + "|---" * 7 + "|")
    with threadpool_limits(1):
        for table, (source, outputs, widths) in cases.items():
            for penalty in 0.0, 100.0:  # large, so that a wrong gradient of R would show
                for n in widths:
                    ours, theirs, apart = compare(source, outputs, n, penalty)
                    times = f"{1e6 * ours:,.0f} | {1e6 * theirs:,.0f} | {theirs / ours:.1f}×"
                    print(f"| {table} | {n} | {'yes' if penalty else 'no'} | {times} | {apart:.0e} |", flush=True)
                    if not apart < 1e-2:  # one product that rounds to the other side of a kink costs about 1e-3
                        raise SystemExit("The two sides computed different steps.")


if __name__ == "__main__":
    main()
