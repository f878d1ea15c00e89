"""Rows with a value far beyond the rest of its column, such as a code of 999999999 for "unknown".

On the right side of a classifier such a row costs nothing. But on the way there its curvature
hides the rest of its column, so that Newton's method stops with that coefficient at zero. A fit
without the row is the fit with it, if the row then has no loss.
"""

from collections.abc import Callable, Iterator
from typing import TypeVar

import numpy as np

from fastml._algorithms.linear.design import Design

T = TypeVar("T")

_FAR = 1e4  # times a column's usual size
_SAMPLED_ROWS = 64
_MOST_COLUMNS = 32
_NO_LOSS = 1e-14


def fit_beside_spikes(
    design: Design,
    weights: np.ndarray,
    codes: np.ndarray,
    fit: Callable[[np.ndarray], T],
    loss: Callable[[np.ndarray, T], float],
    lengths: np.ndarray | None = None,
) -> T:
    """Return `fit(weights)`, found without the spikes of each column in which they have no loss.

    `codes` are the rows' classes and `lengths` their squared lengths. `loss(weights, found)` is
    that of a fit under other weights.
    """
    lengths = design.squared_lengths() if lengths is None else lengths
    groups = list(_spiked_rows(design, weights > 0, codes)) if lengths.max() > _FAR**2 else []
    while groups:
        kept = weights.copy()
        kept[np.concatenate(groups)] = 0
        if len(np.unique(codes[kept > 0])) < len(np.unique(codes[weights > 0])):
            break
        found = fit(kept)
        losses = (loss(1.0 * np.bincount(rows, None, len(kept)), found) for rows in groups)
        harmless = [rows for rows, own in zip(groups, losses, strict=True) if own < _NO_LOSS]
        if len(harmless) == len(groups):
            return found
        groups = harmless
    return fit(weights)


def _spiked_rows(design: Design, is_counted: np.ndarray, codes: np.ndarray) -> Iterator[np.ndarray]:
    """Yield the rows with a spike in each column, if those on either side are of one class."""
    lengths = np.sqrt(design.column_moments(1.0 * is_counted)[1])
    large, counted = np.flatnonzero(lengths > _FAR), np.flatnonzero(is_counted)
    picked = counted[:: max(len(counted) // _SAMPLED_ROWS, 1)]
    if design.is_sparse:
        sample = design.as_scipy()[picked][:, large].toarray()
    else:
        sample = (design.matrix[picked] - design.origin)[:, large]
    excess = lengths[large] / _usual_sizes(sample) / _FAR
    n_suspects = min((excess > 1).sum(), _MOST_COLUMNS)
    for column in large[np.argsort(-excess, kind="stable")[:n_suspects]]:
        values = design.times(1.0 * (np.arange(design.n_columns) == column)) * is_counted
        limit = _FAR * _usual_sizes(values[:, None])[0]
        sides = values > limit, values < -limit
        if np.any(sides) and all(len(np.unique(codes[side])) < 2 for side in sides):
            yield np.flatnonzero(sides[0] | sides[1])


def _usual_sizes(columns: np.ndarray) -> np.ndarray:
    """Return the lower median size of each column's non-zeros, or 1 if it has none."""
    places = -1 - np.count_nonzero(columns, axis=0) // 2
    sizes = np.sort(abs(columns), axis=0)[places, np.arange(len(places))]
    return np.where(sizes > 0, sizes, 1)
