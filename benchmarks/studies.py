"""Planning long paths, and what a user's variable costs: python benchmarks/studies.py"""

import time

import numpy as np

import gramsweep

SWEEP = {"grid": {"d": [10, 30], "m": [60, 300], "n": [50, 200, 800], "trials": 100}}
PATHS = {
    "100 d by 100 ratios": {"d": np.arange(10, 110), "ratio": np.arange(1, 101), "m": "d**2 / 2", "n": "ratio * m / d"},
    "10,000 d": {"d": np.arange(10, 10_010), "m": "100 + d / 10", "n": "2 * d"},
    "100 steps by 100 rates": {"d": 20, "m": 100, "n": 50, "steps": np.arange(100), "rate": np.arange(1, 101) / 1000},
}


def gap(eigenvalues):
    return eigenvalues[0] - eigenvalues[1]


def corner(G_n):
    return G_n[0, -1]


def seconds(function, *arguments, **keywords):
    started = time.perf_counter()
    function(*arguments, **keywords)
    return time.perf_counter() - started


if __name__ == "__main__":
    gramsweep.run(SWEEP, False, trials=1, workers=2)
    for name, grid in PATHS.items():
        trained = {"distributions": {"sgd": {"train": {"steps": "steps", "rate": "rate"}}}, "distribution": "sgd"}
        taken = seconds(gramsweep.plan, {"grid": grid}, False, **(trained if "steps" in grid else {}))
        print(f"plan, {name}: {taken:.1f} s")
    kinds = {"none": {}, "gap": {"gap": {"function": gap}}, "corner": {"corner": {"function": corner}}}
    rounds = [
        [seconds(gramsweep.run, SWEEP, False, workers=2, variables=own) for own in kinds.values()] for _ in range(5)
    ]
    for name, taken in zip(kinds, np.median(rounds, axis=0), strict=True):
        print(f"variable {name}: {taken:.2f} s, {taken / np.median(rounds, axis=0)[0]:.3f}×")
