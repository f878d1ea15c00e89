"""Passes over X[start:stop]: along its rows if they are long and contiguous, else down columns."""

from typing import Any

import numpy as np

from fastml._runtime.jit import REORDER, inline, kernel

_BAND = 256  # rows; stays in the cache from one column to the next
_WIDE = 16


@inline
def _goes_by_rows(X: np.ndarray) -> bool:
    return X.shape[1] >= _WIDE and X.strides[1] == X.itemsize


@inline
def _gap(value: float, origin: float, factor: float, share: float) -> float:
    """Subtract first, strictly, which keeps the digits of a column far from zero."""
    return (value - origin) * factor if share > 0 else 0.0


@kernel(fastmath=REORDER)
def add_gaps(
    X: np.ndarray,
    start: int,
    stop: int,
    shares: np.ndarray,
    origin: np.ndarray,
    factors: np.ndarray,
    sums: np.ndarray,
) -> None:
    """Add to sums each row's share of its scaled gaps, their magnitudes and their squares."""
    if _goes_by_rows(X):
        for row in range(start, stop):
            share = shares[row]
            for column in range(X.shape[1]):
                gap = _gap(X[row, column], origin[column], factors[column], share)
                part = share * gap
                sums[0, column] += part
                sums[1, column] += abs(part)
                sums[2, column] += part * gap
        return
    for first in range(start, stop, _BAND):
        for column in range(X.shape[1]):
            total = magnitudes = squares = 0.0
            for row in range(first, min(first + _BAND, stop)):
                gap = _gap(X[row, column], origin[column], factors[column], shares[row])
                part = shares[row] * gap
                total, magnitudes = total + part, magnitudes + abs(part)
                squares += part * gap
            sums[0, column] += total
            sums[1, column] += magnitudes
            sums[2, column] += squares


@kernel
def keep_largest(
    X: np.ndarray, start: int, stop: int, centers: np.ndarray, scales: np.ndarray, out: np.ndarray
) -> None:
    """Raise each row's entry of `out` to its greatest |z|. The NaN of 0 / 0 is passed over."""
    if _goes_by_rows(X):
        for row in range(start, stop):
            # Magnitudes are in the order of their bits, whose maximum vectorises.
            most: Any = 0
            for column in range(X.shape[1]):
                z = abs(X[row, column] - centers[column]) / scales[column]
                most = max(most, np.float64(z if z > 0 else 0.0).view(np.int64))
            out[row] = np.int64(most).view(np.float64)
        return
    for first in range(start, stop, _BAND):
        for column in range(X.shape[1]):
            center, scale = centers[column], scales[column]
            for row in range(first, min(first + _BAND, stop)):
                z = abs(X[row, column] - center) / scale
                out[row] = z if z > out[row] else out[row]
