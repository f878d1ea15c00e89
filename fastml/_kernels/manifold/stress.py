"""One step of stress majorisation. Maps are stored with a row for each dimension."""

import math
from typing import Any

import numpy as np

from fastml._runtime.jit import REORDER, kernel


@kernel(fastmath=REORDER)
def pull_points(
    targets: np.ndarray,
    weights: Any,
    points: np.ndarray,
    start: int,
    stop: int,
    scratch: np.ndarray,
    pulls: np.ndarray,
) -> tuple[float, float]:
    """Set pulls[:, i] to the sum over j of weight * target / distance * (point i - point j).

    Return the rows' weighted stress, and their squared distances. `weights` may be None.
    """
    (n_dimensions, n_points), stress, squares = points.shape, 0.0, 0.0
    for i in range(start, stop):
        for j in range(n_points):
            scratch[j] = 0.0
        for axis in range(n_dimensions):
            own = points[axis, i]
            for j in range(n_points):
                scratch[j] += (own - points[axis, j]) * (own - points[axis, j])
        for j in range(n_points):
            weight, distance = 1.0 if weights is None else weights[i, j], math.sqrt(scratch[j])
            stress += weight * (distance - targets[i, j]) * (distance - targets[i, j])
            squares += scratch[j]
            scratch[j] = weight * targets[i, j] / (distance if distance > 0 else np.inf)
        for axis in range(n_dimensions):
            own, total = points[axis, i], 0.0
            for j in range(n_points):
                total += scratch[j] * (own - points[axis, j])
            pulls[axis, i] = total
    return stress, squares
