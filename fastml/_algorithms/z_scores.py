"""The centre and spread of each column, and rows' distances from them."""

from collections.abc import Callable
from statistics import NormalDist
from typing import Any

import numpy as np

from fastml._runtime.pool import run_blocks

# These make each robust spread equal the standard deviation of normal data.
_PER_MEDIAN_GAP = 1 / NormalDist().inv_cdf(0.75)
_PER_MEAN_GAP = np.sqrt(np.pi / 2)
_CHUNK = 1 << 15  # values; stays in the cache
_WIDE = 64


def _by_chunks(X: np.ndarray, use: Callable[[np.ndarray, slice], np.ndarray]) -> list[np.ndarray]:
    """Return `use(columns, rows)` for each chunk of rows, given as a transposed float64 copy."""
    height = max(_CHUNK // X.shape[1], 16)
    order: Any = "C" if X.shape[1] < _WIDE else "K"  # NumPy is slow on short contiguous runs

    def task(start: int, stop: int) -> list[np.ndarray]:
        with np.errstate(all="ignore"):
            chunks = (slice(row, min(row + height, stop)) for row in range(start, stop, height))
            return [use(np.array(X[rows].T, np.float64, order=order), rows) for rows in chunks]

    return [part for parts in run_blocks(task, len(X), item_ns=X.shape[1]) for part in parts]


def mean_and_deviation(X: np.ndarray, weights: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return each column's weighted mean and standard deviation, whatever its origin and unit."""
    if not weights.all():
        X, weights = X[weights > 0], weights[weights > 0]
    origin, shares = X[weights.argmax(), :, None].astype(np.float64), weights / weights.sum()

    def shift_and_reach(columns: np.ndarray, rows: slice) -> np.ndarray:
        columns -= origin
        shift = np.einsum("ij,j->i", columns, shares[rows])
        return np.array([shift, np.abs(columns, out=columns).max(axis=1)])

    parts = np.array(_by_chunks(X, shift_and_reach))
    means, reach = origin[:, 0] + parts[:, 0].sum(axis=0), parts[:, 1].max(axis=0)
    units = np.where(reach > 0, reach, 1)

    def squares(columns: np.ndarray, rows: slice) -> np.ndarray:
        columns -= means[:, None]
        columns /= units[:, None]
        return np.einsum("ij,j->i", np.square(columns, out=columns), shares[rows])

    return means, units * np.sqrt(np.sum(_by_chunks(X, squares), axis=0))


def median_and_deviation(X: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return each column's median and scaled median absolute deviation.

    Where that is zero, because most values are equal, the mean absolute deviation stands in.
    """

    def describe(start: int, stop: int) -> tuple[np.ndarray, np.ndarray]:
        columns = np.array(X[:, start:stop].T, np.float64, order="C")
        medians = reordered_medians(columns)
        gaps = np.abs(np.subtract(columns, medians[:, None], out=columns), out=columns)
        spreads = _PER_MEDIAN_GAP * reordered_medians(gaps)
        return medians, np.where(spreads > 0, spreads, _PER_MEAN_GAP * gaps.mean(axis=1))

    medians, spreads = zip(*run_blocks(describe, X.shape[1], item_ns=8 * len(X)), strict=True)
    return np.concatenate(medians), np.concatenate(spreads)


def reordered_medians(columns: np.ndarray) -> np.ndarray:
    """Reorder each row to find its median. Unlike np.median, this selects with vectors."""
    middle = columns.shape[1] // 2
    columns.partition(middle, axis=1)
    upper = columns[:, middle]
    lower = upper if columns.shape[1] % 2 else columns[:, :middle].max(axis=1)
    return lower + (upper - lower) / 2


def largest_z_scores(X: np.ndarray, centers: np.ndarray, scales: np.ndarray) -> np.ndarray:
    """Return each row's greatest |z|. Any change in a column of scale zero is infinite."""

    def largest(columns: np.ndarray, _: slice) -> np.ndarray:
        columns -= centers[:, None]
        columns /= scales[:, None]
        return np.fmax.reduce(np.abs(columns, out=columns), axis=0, initial=0)  # skips 0 / 0

    return np.concatenate(_by_chunks(X, largest))
