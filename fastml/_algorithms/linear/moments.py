"""Weighted means and scatter matrices in one threaded pass, for dense or sparse rows."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from fastml._algorithms.linear.design import (
    MOSTLY_ZERO,
    Design,
    add_up,
    aligned_zeros,
    centred_design,
    require_squarable,
)
from fastml._kernels.linear import gram as kernels
from fastml._kernels.linear.rows import SPARE
from fastml._runtime.memory import require_memory
from fastml._runtime.pool import checkpoint, run_tasks

_PARTIAL_SUMS_BYTES = 1 << 26
_TASK_NS = 300_000
_CALL_NS = 50_000_000


class Moments(NamedTuple):
    """The rows' total weight, their weighted mean, and the sum of weight (x - mean)(x - mean)'."""

    weight: float
    mean: np.ndarray
    scatter: np.ndarray


def moments(X: Any, weights: np.ndarray, targets: np.ndarray | None = None) -> Moments:
    """Return the moments of the columns of X, followed by those of a matrix of `targets`.

    Columns far from zero keep their digits, and a constant column's scatter is exactly zero.
    """
    return design_moments(centred_design(X, weights), weights, targets)


def design_moments(design: Design, weights: np.ndarray, targets: np.ndarray | None) -> Moments:
    """Return the `moments` of the matrix from which a centred design was made."""
    origin, at = design.origin, design.n_columns
    if targets is not None:
        typical = targets[np.argmax(weights)]
        origin, targets = np.concatenate([origin, typical]), targets - typical
    products = gram(design, weights, targets)
    weight = products[at, at]
    products[at:-1] = products[at + 1 :]  # closes the gap that the column of ones leaves
    sums = products[:-1, at].copy()
    products[:, at:-1] = products[:, at + 1 :]
    roots = sums / np.sqrt(weight)
    scatter = np.outer(roots, -roots)
    scatter += products[:-1, :-1]
    return Moments(weight, origin + sums / weight, scatter)


def merge_moments(parts: Sequence[Moments]) -> Moments:
    """Return the moments of all the rows behind `parts` (Chan, Golub and LeVeque, 1979)."""
    weights = np.array([part.weight for part in parts])
    gaps = np.array([part.mean - parts[0].mean for part in parts])
    shift = weights @ gaps / weights.sum()
    between = (gaps - shift) * np.sqrt(weights)[:, None]
    scatter = sum(part.scatter for part in parts) + between.T @ between
    return Moments(weights.sum(), parts[0].mean + shift, scatter)


def gram_row_ns(design: Design) -> float:
    """Return a guess of the time that one row adds to `gram`."""
    if design.is_sparse:
        return 10 + 0.4 * design.row_size**2
    return 5 + 0.01 * (design.n_columns + 16) ** 2


def gram(design: Design, weights: np.ndarray, extra: np.ndarray | None = None) -> np.ndarray:
    """Return A' diag(weights) A, where A is the design, a column of ones, then `extra`."""
    extra = np.empty((design.n_rows, 0)) if extra is None else np.ascontiguousarray(extra)
    size = design.n_columns + 1 + extra.shape[1]
    require_memory(32 * size**2, f"The products of {size:,} columns", "Use fewer columns.")
    row_ns = gram_row_ns(design)
    most = min(max(_PARTIAL_SUMS_BYTES // (8 * size**2), 2), 32)
    n_tasks = int(min(max(design.n_rows * row_ns // (_TASK_NS + 4 * size**2), 1), most))
    n_tasks -= n_tasks % 2 if n_tasks > 1 else 0
    if design.is_sparse or (size > 48 and design.density() < MOSTLY_ZERO * 0.6):
        add = _add_sparse
    else:
        add = _add_tiled

    def sum_part(part: int) -> np.ndarray:
        start, stop = (design.n_rows * i // n_tasks for i in (part, part + 1))
        padded = -(-size // kernels.TILE_WIDTH) * kernels.TILE_WIDTH if add is _add_tiled else size
        sums, step = aligned_zeros(padded, padded), max(int(_CALL_NS / row_ns), 256)
        for first in range(start, stop, step):
            checkpoint()
            add(design, extra, weights, first, min(first + step, stop), sums)
        return sums

    full = np.empty((size, size))
    kernels.mirror(add_up(run_tasks(sum_part, n_tasks)), full)
    require_squarable(full.diagonal().max())
    return full


def _add_sparse(design: Design, extra: Any, weights: Any, start: int, stop: int, sums: Any) -> None:
    columns, values = np.empty(len(sums) + SPARE, np.int32), np.empty(len(sums) + SPARE)
    kernels.add_sparse_gram(design.rows, extra, weights, start, stop, columns, values, sums)


def _add_tiled(design: Design, extra: Any, weights: Any, start: int, stop: int, sums: Any) -> None:
    # An odd number of cache lines in a row keeps a column's elements out of one cache set.
    # Sums that outgrow the cache are visited less often.
    packed = aligned_zeros(48 if len(sums) < 320 else 128, len(sums) + 8)
    kernels.add_dense_gram(design.rows, extra, weights, start, stop, packed, sums)
