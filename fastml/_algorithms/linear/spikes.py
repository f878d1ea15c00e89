"""Values far beyond the rest of their column, such as a code of 999999999 for "unknown".

The curvature of such a row hides the rest of its column, so Newton's steps promise next to nothing
while far from the optimum. A design therefore records its worst spike, and the solvers go on that
much longer. On the right side of a one-sided loss the row costs nothing in the end, and then a fit
without it is the fit with it.
"""

from collections.abc import Callable
from copy import copy
from typing import Any, TypeVar

import numpy as np

from fastml._algorithms.linear.design import Design

T = TypeVar("T")

FAR = 1e4  # times a column's usual size
LOST = 1e8  # beside whose square those of usual values are rounding
VAST = 1e12  # which not even a factorisation of the rows can see past
_SAMPLED_ROWS, _SAMPLED_VALUES = 64, 512
_MOST_COLUMNS = 32
_NO_LOSS = 1e-14


def least_size(penalty: float) -> float:
    """Return the size below which a penalty of this strength leaves values little effect."""
    return min(max(penalty**0.5, 1e-9), 1.0)


def size_sums(matrix: Any, least: float) -> np.ndarray:
    """Return the number of each column's non-zeros, and the sum of their inverse sizes."""
    if isinstance(matrix, np.ndarray):
        is_used = matrix != 0
        inverses = is_used / np.maximum(abs(matrix), least, dtype=float)
        return np.array([is_used.sum(axis=0), inverses.sum(axis=0)])
    terms = matrix.data != 0, (matrix.data != 0) / np.maximum(abs(matrix.data), least, dtype=float)
    return np.array([np.bincount(matrix.indices, term, matrix.shape[1]) for term in terms])


def usual_sizes(sums: np.ndarray) -> np.ndarray:
    """Return the harmonic means from `size_sums`, which even a majority of spikes hardly moves."""
    return np.divide(sums[0], sums[1], out=np.ones(sums.shape[1]), where=sums[0] > 0)


def may_have_spikes(design: Design, penalty: float, greatest_square: float | None = None) -> bool:
    """Rule spikes out cheaply, given or finding a bound on the squares of the values."""
    square = design.squared_lengths().max() if greatest_square is None else greatest_square
    if (floor := least_size(penalty)) < 1 and square > (FAR * floor) ** 2:
        sample = design.rows.data[:: design.rows.data.size // _SAMPLED_VALUES | 1]
        floor = min(usual_sizes(size_sums(sample[:, None], floor))[0], 1)
    return bool(square > (FAR * floor) ** 2)


def spiked_columns(
    design: Design, weights: np.ndarray, penalty: float, greatest_square: float | None = None
) -> np.ndarray:
    """Return the columns with the worst spikes, in units of their usual sizes."""
    least, none = least_size(penalty), np.empty((design.n_rows, 0))
    if not may_have_spikes(design, penalty, greatest_square):
        return none
    is_counted = weights > 0
    counted = np.flatnonzero(is_counted)
    if design.is_sparse:  # whose columns a sample would miss
        usual = usual_sizes(size_sums(design.as_scipy()[counted], least))
    else:
        sample = design.matrix[counted[:: len(counted) // _SAMPLED_ROWS + 1]] - design.origin
        sums = size_sums(sample, least)
        usual = np.where(sums[0] > 1, usual_sizes(sums), 1)  # a lone value may be the spike
    excess = np.sqrt(design.column_moments(1.0 * is_counted)[1]) / usual
    if not (n_suspects := min((excess > FAR).sum(), _MOST_COLUMNS)):
        return none
    suspects = design.take(np.sort(np.argsort(-excess, kind="stable")[:n_suspects]))
    values = suspects.dense_block(0, design.n_rows) * is_counted[:, None]
    values /= usual_sizes(size_sums(values, least))
    return values[:, abs(values).max(axis=0) > FAR]


def shared_spike(columns: np.ndarray) -> float:
    """Return the size of the spikes that make some `spiked_columns` all but parallel, or 1.

    Only those trouble a loss that rises on both sides: a lone one pins its coefficient near zero.
    """
    if columns.shape[1] < 2:
        return 1.0
    units = np.column_stack([columns, np.ones(len(columns))])
    apart = np.linalg.svdvals(units / np.linalg.norm(units, axis=0))[-1]
    size = float(min(abs(columns).max(), len(columns) ** 0.5 / max(apart, 1e-100)))
    return size if size > FAR else 1.0


def shared_spike_in(
    design: Design, weights: np.ndarray, greatest_square: float | None = None
) -> float:
    """Return the `shared_spike` of a design."""
    return shared_spike(spiked_columns(design, weights, 1.0, greatest_square))


def rank_precision(design: Design, spike: float) -> Any:
    """Return the type whose rounding may pass for a direction of the data.

    That of a float32 spike is larger than the other rows' values, but it does not touch them.
    """
    return design.precision if spike == 1 else np.float64


def is_lost_in_products(
    design: Design, weights: np.ndarray, greatest_square: float | None = None
) -> bool:
    """Return whether shared spikes leave the products of columns no digits for the other rows."""
    return shared_spike_in(design, weights, greatest_square) > LOST


def with_spikes(design: Design, columns: np.ndarray, only_shared: bool = False) -> Design:
    """Return a design that records its `spiked_columns`, or only their `shared_spike`."""
    if not columns.size:
        return design
    design = copy(design)
    design.row_spikes = abs(columns).max(axis=1, initial=1)
    design.spike = shared_spike(columns) if only_shared else float(design.row_spikes.max())
    return design


def fit_beside_spikes(
    design: Design,
    weights: np.ndarray,
    codes: np.ndarray,
    penalty: float,
    fit: Callable[[Design, np.ndarray], T],
    loss: Callable[[np.ndarray, T], float],
) -> T:
    """Return `fit(design, weights)`, found without the spikes that have no loss in it.

    `codes` are the rows' classes. `loss(weights, found)` is that of a fit under other weights.
    """
    columns, groups = spiked_columns(design, weights, penalty), []
    for values in columns.T:
        sides = values > FAR, values < -FAR
        if all(len(np.unique(codes[side])) < 2 for side in sides):
            groups.append(np.flatnonzero(sides[0] | sides[1]))
    while groups:
        kept = weights.copy()
        kept[np.concatenate(groups)] = 0
        if len(np.unique(codes[kept > 0])) < len(np.unique(codes[weights > 0])):
            break
        found = fit(with_spikes(design, spiked_columns(design, kept, penalty)), kept)
        losses = (loss(1.0 * np.bincount(rows, None, len(kept)), found) for rows in groups)
        harmless = [rows for rows, own in zip(groups, losses, strict=True) if own < _NO_LOSS]
        if len(harmless) == len(groups):
            return found
        groups = harmless
    return fit(with_spikes(design, columns), weights)
