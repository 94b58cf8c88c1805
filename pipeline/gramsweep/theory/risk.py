"""Bounds on a trained network's loss, for one output and squared loss. docs/training.md has the proofs."""

import math


def train_loss_bound(gradient_norm: float, lambda_min: float, m: int, n: int) -> float:
    """An upper bound on the training loss, from ‖r‖ ≤ ‖∂L/∂W‖/s_m(D) and a positive lower bound on λ_min(G_n)."""
    return m / (2 * n) * (gradient_norm / math.sqrt(lambda_min)) ** 2


def risk_bound(train_loss: float, weight_norm: float, Y: float, m: int, degree: int, delta: float) -> float:
    """An upper bound on ½E(y − f)², for m i.i.d. examples with ‖x‖ ≤ 1 and |y| ≤ Y, and any weights.

    The budget C must be fixed before the data, so each power of two gets a share of delta.
    """
    j = math.ceil(math.log2(max(weight_norm, 1)))
    C, rate = 2.0**j, math.log((j + 1) * (j + 2) / delta) / (2 * m)
    return train_loss + 3 * degree * (Y + C) * C / math.sqrt(m) + (Y + C) ** 2 / 2 * math.sqrt(rate)


def sampled_risk_bound(
    train_loss: float, weight_norm: float, Y: float, m: int, tests: int, degree: int, delta: float
) -> float:
    """An upper bound on the mean loss of `tests` more examples. Half of delta goes to the risk, and half to them."""
    sampling = (Y + weight_norm) ** 2 / 2 * math.sqrt(math.log(2 / delta) / (2 * tests))
    return risk_bound(train_loss, weight_norm, Y, m, degree, delta / 2) + sampling


def lemma14(train_loss: float, weight_norm: float, Y: float, m: int, delta: float) -> float:
    """Equation 89 as printed, with the trained weights' own norm for C_W."""
    C = weight_norm
    return train_loss + 2 * (Y + C) * C / math.sqrt(m) + (Y**2 + C**2) * math.sqrt(-math.log(delta) / (2 * m))
