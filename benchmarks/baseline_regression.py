"""Kernel regression as a careful researcher writes it without gramsweep.

    python baseline_regression.py curve {each,shared,eigh}
    python baseline_regression.py mnist {scipy,gpytorch} M

`each` factors every (m, ridge), `shared` takes each m's factor from the largest, and `eigh` decomposes every m.
"""

import gzip
import os
import sys
import tomllib
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor
from functools import partial
from pathlib import Path

import numpy as np
from scipy import linalg, special
from threadpoolctl import threadpool_limits

HERE = Path(__file__).parent
DEPTH, RIDGE, RESIDUAL = 3, 1e-6, 1e-6
CORES = len(os.sched_getaffinity(0))


def unit(rows):
    return rows / np.linalg.norm(rows, axis=1, keepdims=True)


def papers_kernel(cosines):
    return cosines * (np.pi - np.arccos(np.clip(cosines, -1, 1))) / (2 * np.pi)


def deep_kernel(cosines):
    """The ReLU NTK at a gain of √2, between unit inputs."""
    total = cosines
    for _ in range(DEPTH):
        cosines = np.clip(cosines, -1, 1)
        slopes = 1 - np.arccos(cosines) / np.pi
        cosines = cosines * slopes + np.sqrt(1 - cosines * cosines) / np.pi
        total = total * slopes + cosines
    return total


def fill(kernel, X, Y, out, top, lower=False):
    """256 rows of a kernel's matrix, in pieces that stay in the cache."""
    cosines = X[top : top + 256] @ Y[: top + 256 if lower else None].T
    for i in range(0, len(cosines), 4):
        out[top + i : top + i + 4, : cosines.shape[1]] = kernel(cosines[i : i + 4])


def matrix(kernel, X, Y, threads=1):
    """Only its lower triangle, if Y is X."""
    out = np.zeros((len(X), len(Y)))
    with threadpool_limits(1), ThreadPoolExecutor(threads) as pool:
        list(pool.map(partial(fill, kernel, X, Y, out, lower=Y is X), range(0, len(X), 256)))
    return out


def harmonics(rng, X, table):
    d, cosines, y = X.shape[1], X @ unit(rng.standard_normal((1, X.shape[1])))[0], 0
    for order, power in enumerate(table["harmonics"]):
        count = special.comb(d + order - 1, order) - special.comb(d + order - 3, order - 2)
        values = special.eval_gegenbauer(order, d / 2 - 1, cosines) / special.eval_gegenbauer(order, d / 2 - 1, 1)
        y = y + np.sqrt(power * count) * values
    return y + table["noise"] * rng.standard_normal(len(X))


def factor(G, ridge):
    shifted = G.copy()
    shifted.ravel()[:: len(G) + 1] += ridge
    return linalg.cho_factor(shifted.T, overwrite_a=True, check_finite=False)[0]


def fits(method, G, Y, sizes, ridges):
    """The coefficients for each m and ridge."""
    if method == "eigh":
        for m in sizes:
            values, vectors = np.linalg.eigh(G[:m, :m])
            for ridge in ridges:
                yield m, ridge, vectors @ (vectors.T @ Y[:m] / (values + ridge)[:, None])
        return
    for ridge in ridges:
        whole = factor(G, ridge) if method == "shared" else None
        for m in sizes:
            U = whole[:m, :m] if method == "shared" else factor(G[:m, :m], ridge)
            yield m, ridge, linalg.cho_solve((U, False), Y[:m], check_finite=False)


def one_curve(sweep, method, trial):
    rng, sizes = np.random.default_rng(trial), sweep["grid"]["m"]
    top = max(sizes)
    X = unit(rng.standard_normal((top + sweep["test_size"], sweep["grid"]["d"])))
    Y = np.stack([harmonics(rng, X, table) for table in sweep["targets"].values()], axis=1)
    train = X[:top]
    with threadpool_limits(1):
        G, block = matrix(papers_kernel, train, train), matrix(papers_kernel, X[top:], train)
        return [np.mean((block[:, :m] @ a - Y[top:]) ** 2) for m, _, a in fits(method, G, Y, sizes, sweep["ridge"])]


def curve(method):
    sweep = tomllib.loads((HERE / "curve.toml").read_text())
    with ProcessPoolExecutor(CORES) as pool:
        print(np.mean(list(pool.map(partial(one_curve, sweep, method), range(sweep["grid"]["trials"])))))


def digits(part, m=None):
    images, labels = (
        np.frombuffer(gzip.decompress((HERE.parent / f"data/mnist/{part}-{name}-ubyte.gz").read_bytes()), np.uint8)
        for name in ("images-idx3", "labels-idx1")
    )
    return unit(images[16:].reshape(-1, 784)[:m].astype(float)), np.eye(10)[labels[8:][:m]]


def by_scipy(G, Y):
    """In two halves, since OpenBLAS's threaded factorisation crashes on a matrix of this size."""
    h, solve = len(G) // 2, partial(linalg.solve_triangular, check_finite=False)
    U = factor(G[:h, :h], 0)
    B = solve(U, G[h:, :h].T, trans="T")
    rest = linalg.blas.dsyrk(-1, B, 1, G[h:, h:].T, trans=1)
    first = solve(U, Y[:h], trans="T")
    second = linalg.cho_solve(
        linalg.cho_factor(rest, overwrite_a=True, check_finite=False), Y[h:] - B.T @ first, False, False
    )
    return np.r_[solve(U, first - B @ second), second]


def by_gpytorch(G, Y):
    """Its conjugate gradients and its pivoted Cholesky preconditioner, at a rank well above the default of 15."""
    import torch
    from linear_operator import settings, to_linear_operator
    from linear_operator.utils import linear_cg

    for top in range(0, len(G), 256):
        G[top : top + 256, top + 256 :] = G[top + 256 :, top : top + 256].T
    A, noise = torch.from_numpy(G), torch.tensor([0.1], dtype=float)
    with settings.max_preconditioner_size(500), settings.preconditioner_tolerance(0):
        rough_inverse = to_linear_operator(A).add_diagonal(noise)._preconditioner()[0]
    limits = {"tolerance": RESIDUAL, "eps": 1e-30, "max_iter": 5000, "max_tridiag_iter": 0}
    return linear_cg(lambda V: (V.mT @ A).mT, torch.from_numpy(Y), preconditioner=rough_inverse, **limits).numpy()


def mnist(solver, m):
    (X, Y), (X_test, Y_test) = digits("train", int(m)), digits("t10k")
    G = matrix(deep_kernel, X, X, CORES)
    np.fill_diagonal(G, DEPTH + 1 + RIDGE)
    alpha = {"scipy": by_scipy, "gpytorch": by_gpytorch}[solver](G, Y)
    f = matrix(deep_kernel, X_test, X, CORES) @ alpha
    print(((f - Y_test) ** 2).sum() / len(f))


if __name__ == "__main__":
    {"curve": curve, "mnist": mnist}[sys.argv[1]](*sys.argv[2:])
