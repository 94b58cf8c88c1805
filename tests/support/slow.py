"""Slow, plain versions of what gramsweep computes. They share no code with it."""

import math

import numpy as np


def unit(rows):
    return rows / np.linalg.norm(rows, axis=1, keepdims=True)


def slopes(X, W, degree=1, subgradient=0.0):
    products = X @ W.T
    kink = X.shape[1] * np.finfo(float).eps * np.outer(np.linalg.norm(X, axis=1), np.linalg.norm(W, axis=1))
    if degree > 1:
        return degree * np.maximum(products, 0) ** (degree - 1)
    return np.where(np.abs(products) <= kink, subgradient, products > 0) * W.any(axis=1)


def gram(X, W, degree=1, subgradient=0.0):
    S = slopes(X, W, degree, subgradient)
    return (X @ X.T) * (S @ S.T) / len(W)


def kernel(X, Y=None, degree=1):
    """k between unit rows, from equations 99 to 101 with the angle taken from the vectors."""
    Y = X if Y is None else Y
    apart, together = (np.linalg.norm(X[:, None] + sign * Y[None], axis=2) for sign in (-1, 1))
    rest = 2 * np.arctan2(together, apart)  # π − θ
    sin, cos, d = np.sin(rest), -np.cos(rest), X.shape[1]
    J = {1: rest, 2: sin + rest * cos, 3: 3 * sin * cos + rest * (1 + 2 * cos**2)}[degree]
    return degree**2 * J / (2 * np.pi * math.prod(range(d, d + 2 * degree - 2, 2)))


def limit(X, degree=1, matching=False):
    k, mass = kernel(X, degree=degree), 2.0 ** -X.shape[1]
    return (X @ X.T) * ((k - mass) / (1 - 2 * mass) if matching else k)


def spectrum(A):
    values = np.linalg.eigvalsh(A)[::-1]
    return np.where(values <= len(A) * np.finfo(float).eps * values[0], 0, values)
