"""The density of the eigenvalues, which needs no whole matrix."""

import numpy as np

from ..grid import NODE, PROBE
from ..laws.streams import Source
from ..matrix.density import quadrature
from ..matrix.interface import Matrix
from ..scales import divided, unit_of
from .registry import ingredient, quantity

Rules = tuple[np.ndarray, np.ndarray]  # nodes and weights, with a row for each probe


@ingredient(limit=True)
def density_rules(G_n: Matrix, source: Source, m: int) -> Rules:
    probes, unit = np.copysign(1.0, source.gaussian("probes", 0, m, int(PROBE.last) + 1).T), unit_of(G_n.trace())
    nodes, weights = quadrature(divided(G_n.multiply, unit), probes, int(NODE.last) + 1)
    return unit * nodes, weights


@quantity("nodes of the density of G_n", rows=PROBE, along=NODE, limit=True, brings=("density_weights",))
def density_nodes(density_rules: Rules) -> np.ndarray:
    """Where each probe's quadrature rule samples the spectrum of G_n, descending."""
    return density_rules[0]


@quantity("weights of the density of G_n", rows=PROBE, along=NODE, limit=True, brings=("density_nodes",))
def density_weights(density_rules: Rules) -> np.ndarray:
    """The share of the eigenvalues of G_n that each node stands for. Each probe's sum to 1."""
    return density_rules[1]
