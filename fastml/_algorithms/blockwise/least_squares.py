"""Least squares from the blocks' moments, with a second pass only if those have lost digits."""

from typing import Any, NamedTuple

import numpy as np
from numpy.lib.stride_tricks import as_strided
from scipy import sparse

from fastml._algorithms.blockwise.passes import Block, Passes, each_by
from fastml._algorithms.linear.design import (
    Design,
    add_up,
    aligned_zeros,
    centred_design,
    distant_origin,
    require_squarable,
    split_rows,
)
from fastml._algorithms.linear.fits import LeastSquares
from fastml._algorithms.linear.least_squares import (
    CANCELLED,
    solve_non_negative,
    solve_normal,
    stacked,
)
from fastml._algorithms.linear.moments import Moments, merge_moments, moments
from fastml._algorithms.linear.normal import Normal, normal_equations, normal_root, qr_triangle
from fastml._algorithms.linear.spikes import shared_spike_in
from fastml._kernels.blockwise.columns import PACKED_ROWS, add_column_products
from fastml._runtime.blas import single_threaded_blas


class Measured(NamedTuple):
    """The moments of [X, y], the number of rows, X's float type and the rank of y."""

    moments: Moments
    n_rows: int
    dtype: np.dtype
    y_ndim: int


def measure(blocks: Passes, scanned: Passes | None = None) -> Measured:
    """Read the rows once. Their y is checked, or None, and X is in rows or `has_whole_columns`.

    The moments show NaN and infinity, so X needs no scan: `scanned` is read only to name them.
    """
    try:
        return Measured(*blocks.reduce(_measure_block, each_by(merge_moments, sum, max, max)))
    except ValueError:
        if scanned is None:
            raise
    return measure(scanned)


def _measure_block(block: Block) -> tuple[Any, ...]:
    _, X, y, weights = block
    targets = None if y is None else y.reshape(len(y), -1)
    is_by_columns = isinstance(X, np.ndarray) and not X.flags.c_contiguous
    with np.errstate(invalid="ignore"):  # infinity, if X was not scanned, is refused at the end
        found = (column_moments if is_by_columns else moments)(X, weights, targets)
    return found, len(weights), X.dtype, np.ndim(y)


def has_whole_columns(X: np.ndarray) -> bool:
    """Return whether each column is a run of floats after the last, as in a slice of a frame."""
    down, across = X.strides
    is_float = X.dtype in (np.float64, np.float32) and X.flags.aligned
    return is_float and down == X.itemsize and across >= down * len(X)


def column_moments(X: np.ndarray, weights: np.ndarray, targets: np.ndarray | None) -> Moments:
    """Return the `moments` of whole columns, in less time than copying them into rows takes."""
    y = np.empty((0, len(X))) if targets is None else np.ascontiguousarray(targets.T)
    origin = np.concatenate([distant_origin(X, weights), y[:, weights.argmax() if len(y) else 0]])
    ones, size = len(origin), (len(origin) + 4) & -4
    stride = X.strides[1] // X.itemsize
    flat = as_strided(X, [stride * (X.shape[1] - 1) + len(X)], [X.itemsize])

    def add(start: int, stop: int) -> np.ndarray:
        packed, products = aligned_zeros(size, PACKED_ROWS), np.zeros((size, size))
        add_column_products(flat, stride, y, origin, weights, start, stop, packed, products)
        return products

    products = add_up(split_rows(add, len(X), 1 + size**2 / 60, size**2))
    require_squarable(products.diagonal().max())
    weight, sums = products[ones, ones], products[ones, :ones]
    roots = sums / np.sqrt(weight)
    return Moments(weight, origin + sums / weight, products[:ones, :ones] - roots[:, None] * roots)


@single_threaded_blas()
def solve_least_squares(
    blocks: Passes,
    measured: Measured,
    l2: np.ndarray,
    fit_intercept: bool,
    positive: bool,
    max_iter: int,
) -> LeastSquares:
    """Return what `fit_least_squares` would for all the rows."""
    d = blocks.n_features
    whole = normal_equations(measured.moments, d, fit_intercept)
    triangle, spike = None, 0.0

    def solve(targets: slice, l2: np.ndarray) -> LeastSquares:
        nonlocal triangle, spike
        l2, data = np.broadcast_to(l2, d), None
        normal = whole._replace(
            y_mean=whole.y_mean[targets], xy=whole.xy[:, targets], yy=whole.yy[targets]
        )
        if positive:
            return LeastSquares(solve_non_negative(normal, l2, max_iter), "coordinate_descent")
        if _has_lost_digits(normal, l2):
            if triangle is None:
                triangle, spike = blocks.reduce(
                    _triangle_block, _merge_triangles, whole, fit_intercept
                )
            # The triangle's rows have all the products of the centred rows, and stand for them.
            design = Design(sparse.csr_array(triangle[:, :d]))
            design.origin, design.precision = normal.x_mean, measured.dtype
            data = design, triangle[:, d:][:, targets] + normal.y_mean, np.ones(len(triangle))
        return solve_normal(normal, l2, data, measured.n_rows, fit_intercept, spike)

    if len(l2) == 1:
        return solve(slice(None), l2[0])
    return stacked([solve(slice(target, target + 1), own) for target, own in enumerate(l2)])


def _has_lost_digits(normal: Normal, l2: np.ndarray) -> bool:
    root = normal_root(normal, l2)
    errors = normal.yy - (root.projected**2).sum(axis=0)
    has_cancelled = not l2.any() and bool((errors < CANCELLED * normal.yy).any())
    return root.right_inverse is not None or has_cancelled


def _triangle_block(block: Block, normal: Normal, fit_intercept: bool) -> tuple[np.ndarray, float]:
    _, X, y, weights = block
    design = centred_design(X, weights, fit_intercept)
    triangle = qr_triangle(normal, 0.0, design, y.reshape(len(y), -1), weights)
    return triangle, shared_spike_in(design, weights)


def _merge_triangles(parts: list[tuple[np.ndarray, float]]) -> tuple[np.ndarray, float]:
    triangles, spikes = zip(*parts, strict=True)
    return np.asarray(np.linalg.qr(np.vstack(triangles), "r")), max(spikes)
