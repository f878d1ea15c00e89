"""The weighted moments of groups of rows, whether classes or a mixture's soft components."""

import math
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np

from fastml._algorithms.linear.design import LEAST_VARIANCE, Design, add_up
from fastml._algorithms.linear.moments import gram
from fastml._kernels.bayes.sums import WIDTH, add_squares
from fastml._kernels.linear.gram import TILE_WIDTH, add_dense_gram
from fastml._kernels.linear.rows import Rows
from fastml._runtime.memory import aligned_empty, require_memory
from fastml._runtime.pool import checkpoint, run_tasks

_NARROW = 48  # below this, the planning that `gram` does for each call outweighs the sums
_CHUNK = 4064  # rows: whole vectors, but not a power of two, whose strides collide in the cache
_TASK_NS = 700_000
_PARTIAL_SUMS_BYTES = 1 << 25
_CANCELLATION = 1e5


class GroupMoments(NamedTuple):
    """Each group's total weight, mean, and sum of weight (x - mean)(x - mean)' or its diagonal."""

    weights: np.ndarray
    means: np.ndarray
    scatters: np.ndarray

    def covariances(self) -> np.ndarray:
        """Return the scatters per unit of weight; zeros for an empty group."""
        return _per_weight(self.scatters, self.weights)


class _Sums:
    """One task's sums of the gaps between rows and their groups' centres, and of their products."""

    def __init__(self, centres: np.ndarray, diagonal: bool) -> None:
        self.centres, self.diagonal = centres, diagonal
        self.masses = np.zeros(len(centres))
        self.table = aligned_empty(self.shape(centres, diagonal), np.float64)
        self.table.fill(0)
        self.packed = None if diagonal else np.zeros((48, self.table.shape[2]))

    @staticmethod
    def shape(centres: np.ndarray, diagonal: bool) -> tuple[int, int, int]:
        n_groups, n_features = centres.shape
        if diagonal:
            return n_groups, 2, -(-n_features // WIDTH) * WIDTH
        size = (n_features // TILE_WIDTH + 1) * TILE_WIDTH  # with room for a column of ones
        return n_groups, size, size

    def add_squares(self, X: np.ndarray, codes: np.ndarray | None, weights: np.ndarray) -> None:
        add_squares(X, codes, weights, self.centres, self.masses, self.table)

    def add_products(self, X: np.ndarray, group: int, weights: np.ndarray) -> None:
        n, d = X.shape
        if d < _NARROW:
            rows, no_extra = Rows(None, None, X.ravel(), self.centres[group]), np.empty((0, 0))
            add_dense_gram(rows, no_extra, weights, 0, n, self.packed, self.table[group])
        else:
            self.table[group, : d + 1, : d + 1] += gram(Design(X, self.centres[group]), weights)

    def moments(self) -> GroupMoments:
        d = self.centres.shape[1]
        if not np.isfinite(self.table).all():
            raise ValueError("X has values so large that their squares overflow. Scale it.")
        masses = self.masses if self.diagonal else self.table[:, d, d].copy()
        gaps = self.table[:, 0 if self.diagonal else d, :d]
        shifts = _per_weight(gaps, masses)
        if self.diagonal:
            scatters = np.maximum(self.table[:, 1, :d] - shifts * gaps, 0)
        else:
            lower = self.table[:, :d, :d] - shifts[:, :, None] * gaps[:, None]
            scatters = np.where(np.tri(d, dtype=bool), lower, lower.swapaxes(1, 2))
        return GroupMoments(masses, self.centres + shifts, scatters)


def class_moments(
    X: np.ndarray, codes: np.ndarray, weights: np.ndarray, n_classes: int, diagonal: bool = True
) -> GroupMoments:
    """Return the moments of each class. Those of a class without weight are zeros."""
    if not len(X):
        d = X.shape[1]
        return _Sums(np.zeros((n_classes, d)), diagonal).moments()
    # Measuring from one of a class's own rows makes a constant column's scatter exactly zero.
    counted, members = np.flatnonzero(weights), np.full(n_classes, -1)
    members[codes[counted]] = counted
    centres = np.where(members[:, None] >= 0, X[members], np.float64(0))

    def add_in_place(start: int, stop: int, sums: _Sums) -> None:
        sums.add_squares(X[start:stop], codes[start:stop], weights[None, start:stop])

    if diagonal:
        return _accumulate(len(X), 5 + 0.4 * X.shape[1], add_in_place, centres, True)
    order = codes.astype(np.min_scalar_type(n_classes)).argsort(kind="stable")  # by radix
    edges = [0, *np.bincount(codes, minlength=n_classes).cumsum().tolist()]

    def add_by_class(start: int, stop: int, sums: _Sums) -> None:
        rows, row_weights = X.take(order[start:stop], axis=0), weights[order[start:stop]]
        for code in range(codes[order[start]], codes[order[stop - 1]] + 1):
            part = slice(max(edges[code] - start, 0), edges[code + 1] - start)
            if edges[code] < edges[code + 1]:
                sums.add_products(rows[part], code, row_weights[part])

    return _accumulate(len(X), 10 + 0.01 * (X.shape[1] + 16) ** 2, add_by_class, centres, False)


def shared_moments(
    X: np.ndarray,
    shares_of: Callable[[int, int], np.ndarray],
    centres: np.ndarray,
    diagonal: bool,
    floor: float,
) -> GroupMoments:
    """Return the moments of groups in which X[start + i] weighs shares_of(start, stop)[group, i].

    `centres` guess the means, and an empty group keeps its own. Variances below `floor` need not
    be accurate.
    """

    def add(start: int, stop: int, sums: _Sums) -> None:
        rows, shares = X[start:stop], shares_of(start, stop)
        if diagonal:
            sums.add_squares(rows, None, shares)
        else:
            for group, weights in enumerate(shares):
                sums.add_products(rows, group, weights)

    k, d = centres.shape
    row_ns = 10 + k * (2 + (0.15 * d if diagonal else 0.02 * d * (d + 4)))
    return _accumulate(len(X), row_ns, add, centres, diagonal, floor)


def _accumulate(
    n_rows: int,
    row_ns: float,
    add: Callable[[int, int, _Sums], None],
    centres: np.ndarray,
    diagonal: bool,
    floor: float = 0.0,
) -> GroupMoments:
    """Call `add` on every chunk of rows, and return the moments."""
    n_bytes = 8.0 * math.prod(_Sums.shape(centres, diagonal))
    require_memory(6 * n_bytes, "Summing the covariances", "Use fewer columns, or only variances.")
    most = min(max(_PARTIAL_SUMS_BYTES // n_bytes, 2), 32)
    n_tasks = max(int(min(n_rows * row_ns / (_TASK_NS + n_bytes), most, n_rows)) & -2, 1)

    def around(centres: np.ndarray) -> GroupMoments:
        def sum_part(part: int) -> _Sums:
            start, stop = (n_rows * i // n_tasks for i in (part, part + 1))
            sums = _Sums(centres, diagonal)
            for first in range(start, stop, _CHUNK):
                checkpoint()
                add(first, min(first + _CHUNK, stop), sums)
            return sums

        parts = run_tasks(sum_part, n_tasks)
        add_up([part.table for part in parts])
        add_up([part.masses for part in parts])
        return parts[0].moments()

    found = around(centres)
    squares = found.scatters if diagonal else found.scatters.diagonal(0, 1, 2)
    variances = _per_weight(squares, found.weights) + floor
    # The sums cancel if a mean lies many deviations from its centre: then measure from the mean.
    cancels = ((found.means - centres) ** 2 > _CANCELLATION * variances).any()
    return around(found.means) if cancels else found


def merge_class_moments(parts: Sequence[GroupMoments]) -> GroupMoments:
    """Return the diagonal moments of all the rows behind `parts`, class by class."""
    return _merged(*map(np.array, zip(*parts, strict=True)))


def pooled(moments: GroupMoments) -> GroupMoments:
    """Return the diagonal moments of one group that holds the rows of all the groups."""
    return _merged(*(part[:, None] for part in moments))


def underflowed(moments: GroupMoments) -> np.ndarray:
    """Return whether each column varies, but by too little for its variance to be represented."""
    is_seen, scatters = moments.weights > 0, moments.scatters
    squares = (scatters if scatters.ndim == 2 else scatters.diagonal(0, 1, 2)).sum(axis=0)
    ranges = np.ptp(moments.means[is_seen], axis=0)
    is_small = (squares < LEAST_VARIANCE * moments.weights.sum()) & (ranges < LEAST_VARIANCE**0.5)
    return is_small & ((squares > 0) | (ranges > 0))


def _merged(weights: np.ndarray, means: np.ndarray, scatters: np.ndarray) -> GroupMoments:
    """Merge along the first axis (Chan, Golub and LeVeque, 1979)."""
    total, anchors = weights.sum(axis=0), means[weights.argmax(axis=0), np.arange(means.shape[1])]
    gaps, weights = means - anchors, weights[..., None]
    shifts = _per_weight((weights * gaps).sum(axis=0), total)
    scatter = (scatters + weights * (gaps - shifts) ** 2).sum(axis=0)
    return GroupMoments(total, anchors + shifts, scatter)


def _per_weight(sums: np.ndarray, weights: np.ndarray) -> Any:
    return (sums.T / np.where(weights > 0, weights, 1)).T
