"""The means and standard deviations by which networks standardise their input."""

import math
from collections.abc import Callable

import numpy as np

from fastml._runtime.pool import run_blocks


def center_and_spread(X: np.ndarray, weights: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return each column's weighted mean and standard deviation: zero if it is constant."""
    shares = weights / weights.sum()

    def by_blocks(measure: Callable[..., np.ndarray], origin: np.ndarray) -> list[np.ndarray]:
        def of_block(start: int, stop: int) -> np.ndarray:
            rows = start + np.flatnonzero(shares[start:stop])
            return measure(shares[rows], np.subtract(X[rows], origin, dtype=np.float64))

        return run_blocks(of_block, len(X), X.shape[1])

    row = X[weights.argmax()]
    mean = row + sum(by_blocks(_weighted_sum, row))
    return mean, np.hypot.reduce(by_blocks(_weighted_norm, mean))


def root_mean_square(values: np.ndarray) -> float:
    """Return the one deviation that stands for those of all columns."""
    return math.hypot(*values.tolist()) / math.sqrt(len(values))


def overall_center_and_spread(X: np.ndarray, weights: np.ndarray) -> tuple[float, float]:
    """Return the mean and standard deviation of all columns together."""
    means, within = center_and_spread(X, weights)
    mean, between = center_and_spread(means[:, None], np.ones(len(means)))
    return mean.item(), math.hypot(between.item(), root_mean_square(within))


def _weighted_sum(shares: np.ndarray, gaps: np.ndarray) -> np.ndarray:
    return np.einsum("i,ij->j", shares, gaps)


def _weighted_norm(shares: np.ndarray, gaps: np.ndarray) -> np.ndarray:
    """Square in units of each column's greatest gap, so that no scale overflows or vanishes."""
    units = np.abs(gaps, out=gaps).max(axis=0, initial=np.finfo(np.float64).tiny)
    gaps /= units
    return units * np.sqrt(np.einsum("i,ij,ij->j", shares, gaps, gaps))
