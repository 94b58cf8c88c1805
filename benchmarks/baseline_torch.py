"""The script a careful researcher writes for a GPU without gramsweep: python baseline_torch.py SWEEP.toml

Counts are blocked TF32 products, which are exact on zeros and ones, over the lower triangle. Signs, eigenvalues
and L2 are float64. Everything is drawn on the card.
"""

import itertools
import math
import sys
import time
import tomllib

import torch

torch.backends.cuda.matmul.allow_tf32 = True
torch.set_default_device("cuda")
torch.set_default_dtype(torch.float64)


def unit(rows):
    return rows / rows.norm(dim=1, keepdim=True)


def weights(law, n, d):
    if law == "uniform":
        return unit(torch.randn(n, d))
    W = torch.randn(3 * n, d)
    return unit(W[(W > 0).any(1) & (W < 0).any(1)][:n])


def lambda_min(X, W, block=16384, panel=4096):
    counts = torch.zeros(len(X), len(X), dtype=torch.float32)
    for part in W.split(block):
        active = (X @ part.T > 0).float()
        for top in range(0, len(X), panel):
            counts[top : top + panel, : top + panel].addmm_(active[top : top + panel], active[: top + panel].T)
    return torch.linalg.eigvalsh((X @ X.T).mul_(counts).div_(len(W)), UPLO="L")[0].item()


def l2_discrepancy(W, block=8192):
    (n, d), total = W.shape, torch.zeros(())
    for i in range(0, n, block):
        for j in range(0, i + 1, block):
            angles = (-W[i : i + block] @ W[j : j + block].T).clamp_(-1, 1).acos_().view(-1)  # π − θ
            total += angles.dot(angles) * (1 if i == j else 2)
    mean = 1 / 16 + torch.special.polygamma(1, torch.tensor(d / 2)) / (8 * math.pi**2)
    return (total / (2 * math.pi * n) ** 2 - mean).sqrt().item()


if __name__ == "__main__":
    with open(sys.argv[1], "rb") as file:
        spec = tomllib.load(file)
    grid, started = spec["grid"], time.perf_counter()
    for d, m, n, trial in itertools.product(grid["d"], grid["m"], grid["n"], range(grid["trials"])):
        X = unit(torch.randn(m, d))
        X = X.abs() if spec["inputs"] == "orthant" else X
        for law in grid["distribution"]:
            W = weights(law, n, d)
            print(d, m, n, law, trial, lambda_min(X, W) if "lambda_min" in spec["quantities"] else l2_discrepancy(W))
    print(time.perf_counter() - started, "s after imports")
