"""Each input's nearest earlier ones, for the preconditioner."""

import numpy as np
from numba import float64, int64

from .compiled import kernel, reads, writes


@kernel(reads(float64, 2), int64, int64, writes(float64, 2), writes(int64, 2))
def keep_nearest(K: np.ndarray, top: int, left: int, best: np.ndarray, found: np.ndarray) -> None:
    """Keep each row's earlier inputs of largest |cosine|, in descending order, given one more tile."""
    count = best.shape[1]
    for i in range(len(K)):
        row, values, places = K[i], best[i], found[i]
        for j in range(min(len(row), top + i - left)):
            if abs(row[j]) > values[count - 1]:
                at = count - 1
                while at > 0 and values[at - 1] < abs(row[j]):
                    values[at], places[at] = values[at - 1], places[at - 1]
                    at -= 1
                values[at], places[at] = abs(row[j]), left + j
