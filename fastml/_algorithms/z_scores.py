"""The centre and spread of each column, and rows' distances from them."""

from statistics import NormalDist

import numpy as np

from fastml._kernels.outliers.z_scores import add_gaps, keep_largest
from fastml._runtime.pool import run_blocks

# These make each robust spread equal the standard deviation of normal data.
_PER_MEDIAN_GAP = 1 / NormalDist().inv_cdf(0.75)
_PER_MEAN_GAP = np.sqrt(np.pi / 2)


def mean_and_deviation(
    X: np.ndarray, weights: np.ndarray | None = None
) -> tuple[np.ndarray, np.ndarray]:
    """Return each column's mean and standard deviation, whatever its origin and unit.

    The deviation of a constant column is exactly zero.
    """
    shares = np.full(len(X), 1 / len(X)) if weights is None else weights / weights.sum()

    def mean_gaps(origin: np.ndarray, factors: np.ndarray) -> np.ndarray:
        def of_block(start: int, stop: int) -> np.ndarray:
            sums = np.zeros((3, X.shape[1]))
            add_gaps(X, start, stop, shares, origin, factors, sums)
            return sums

        return np.sum(run_blocks(of_block, len(X), item_ns=0.5 * X.shape[1]), axis=0)

    row = X[0 if weights is None else weights.argmax()].astype(np.float64)
    with np.errstate(all="ignore"):
        shifts, reach, _ = mean_gaps(row, np.ones(X.shape[1]))
        means, units = row + shifts, np.maximum(reach, np.finfo(np.float64).tiny)
        return means, units * np.sqrt(mean_gaps(means, 1 / units)[2])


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
    out = np.zeros(len(X))
    run_blocks(lambda a, b: keep_largest(X, a, b, centers, scales, out), len(X), X.shape[1])
    return out
