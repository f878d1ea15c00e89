"""Visiting rows in random order."""

import numpy as np

from fastml._kernels.common.rng import random_below
from fastml._runtime.jit import kernel

AHEAD = 4  # how many visits ahead a row is prefetched


@kernel
def shuffle(order: np.ndarray, count: int, stream: np.ndarray) -> None:
    """Shuffle order[:count] (Fisher and Yates)."""
    for i in range(1, count):
        j = random_below(stream, i + 1)
        order[i], order[j] = order[j], order[i]
