"""What the drivers of the one-merge-at-a-time kernels share."""

from collections.abc import Callable
from typing import Any

import numpy as np

from fastml._kernels.common.simd import LANES
from fastml._runtime.memory import aligned_empty
from fastml._runtime.pool import checkpoint

_VALUES_PER_CALL = 1 << 25


def scans_per_call(n_values: int) -> int:
    """Return how many scans of so many values a kernel may make before Ctrl-C is seen."""
    return 1 + _VALUES_PER_CALL // n_values


def padded(values: np.ndarray, filler: float, extra: int = LANES) -> np.ndarray:
    """Return values followed by enough filler for a vector to be loaded at any of them."""
    return np.concatenate([values, np.full(extra, filler, values.dtype)])


def packed(points: np.ndarray) -> np.ndarray:
    """Return the points as (packet, feature, lane), with zeros in the spare lanes."""
    (n_full, n_spare), n_features = divmod(len(points), LANES), points.shape[1]
    packets = aligned_empty((n_full + 1, n_features, LANES), np.float64)
    packets[:-1] = points[: n_full * LANES].reshape(-1, LANES, n_features).transpose(0, 2, 1)
    packets[-1] = 0
    packets[-1, :, :n_spare] = points[n_full * LANES :].T
    return packets


def merge_all(
    kernel: Callable[..., int], state: Any, method: int, n_rows: int, budget: int
) -> np.ndarray:
    """Call a kernel, with a budget of work each time, until it has merged all clusters."""
    edges, n_done = np.empty((n_rows - 1, 3)), 0
    while n_done < len(edges):
        checkpoint()
        n_done = kernel(state, method, edges, n_done, budget)
    return edges
