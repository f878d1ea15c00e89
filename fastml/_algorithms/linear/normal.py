"""The normal equations of least squares, and a root of them that is as accurate as the data."""

from typing import Any, NamedTuple

import numpy as np
from scipy import linalg
from scipy.linalg.lapack import dgejsv, dlange, dpocon, dpotrf, dtrtri, dtrtrs

from fastml._algorithms.linear.design import Design
from fastml._algorithms.linear.inference import without_noise
from fastml._algorithms.linear.moments import Moments, design_moments
from fastml._algorithms.linear.spikes import VAST, rank_precision, shared_spike_in
from fastml._runtime.pool import checkpoint, run_tasks

TRUSTED = 1e-8  # eigenvalues below this share of the largest have lost half their digits
_GRADED = 1e5  # a column this much longer than the median leaves a plain SVD too few digits


class Normal(NamedTuple):
    """X'X, X'Y and the diagonal of Y'Y, all weighted, and centred on the means given."""

    weight: float
    x_mean: np.ndarray
    y_mean: np.ndarray
    xx: np.ndarray
    xy: np.ndarray
    yy: np.ndarray


def normal_equations(found: Moments, n_columns: int, fit_intercept: bool) -> Normal:
    """Split the moments of [X, Y]. Without an intercept the means count as zero."""
    (weight, mean, scatter), d = found, n_columns
    if not fit_intercept:
        scatter, mean = scatter + weight * np.outer(mean, mean), np.zeros_like(mean)
    return Normal(
        weight, mean[:d], mean[d:], scatter[:d, :d], scatter[:d, d:], scatter.diagonal()[d:]
    )


def normal_of(design: Design, Y: np.ndarray, weights: np.ndarray, fit_intercept: bool) -> Normal:
    """Return the normal equations of a design and its targets."""
    return normal_equations(design_moments(design, weights, Y), design.n_columns, fit_intercept)


def weighted_means(design: Design, Y: Any, weights: Any, intercept: bool) -> tuple[Any, Any]:
    """Return the means of a design's columns and of the targets, or zeros without an intercept."""
    shares = weights * (intercept / weights.sum())
    return design.transposed_times(shares), shares @ Y


class Root(NamedTuple):
    """R with R'R = X'X + diag(l2), and the targets z for which the fit solves R coef = z.

    `null` spans the directions that R ignores. R is triangular, or else has a `right_inverse`.
    It `is_lost` if spikes may have rounded real directions away.
    """

    matrix: np.ndarray
    projected: np.ndarray
    null: np.ndarray
    right_inverse: np.ndarray | None = None
    is_lost: bool = False

    def inverse(self) -> np.ndarray:
        """Return F such that R F is the identity."""
        return dtrtri(self.matrix)[0] if self.right_inverse is None else self.right_inverse

    def shortest_solution(self) -> np.ndarray:
        """Return the coefficients of least length, a column for each target."""
        if self.right_inverse is None:
            return dtrtrs(self.matrix, self.projected)[0]
        coef = self.right_inverse @ self.projected
        if self.null.size:
            basis = np.linalg.qr(self.null)[0] * self.null.any(axis=1, keepdims=True)
            coef -= basis @ (basis.T @ coef)
        return coef


def trusted_cholesky(matrix: np.ndarray) -> np.ndarray | None:
    """Return the upper Cholesky factor of a matrix, unless that is badly conditioned."""
    factor, failed = dpotrf(matrix.T)
    return None if failed or dpocon(factor, dlange("1", matrix.T))[0] < TRUSTED else factor


def jacobi_svd(rows: np.ndarray) -> tuple[Any, Any, Any]:
    """Return the thin SVD of a wide matrix, accurate at any scales of its columns (Drmac, 2008)."""
    scaled, right, left, scale, *_ = dgejsv(rows.T, joba=2)  # 2: both sides may be graded
    singular = scaled * (scale[0] / scale[1])
    # A short direction's share of a long column is below rounding, yet matters: refine it once.
    leaks, longer = left.T @ (rows @ right), singular[:, None]
    right -= right @ np.divide(leaks, longer, out=0 * leaks, where=longer > _GRADED * singular)
    return left, singular, right.T


def graded_svd(rows: np.ndarray, precision: Any = np.float64) -> tuple[Any, Any, Any, Any]:
    """Return the thin SVD of a wide matrix, and how much of each singular value may be rounding."""
    lengths = np.linalg.norm(rows, axis=0)
    if lengths.any() and lengths.max() > _GRADED * np.median(lengths[lengths > 0]):
        (left, singular, right), floor = jacobi_svd(rows), 0.0
    else:
        left, singular, right = linalg.svd(rows, full_matrices=False)
        floor = singular[0] * np.finfo(np.float64).eps
    noise = np.finfo(precision).eps * np.linalg.norm(right * lengths, axis=1)
    return left, singular, right, np.maximum(noise, floor)


def normal_root(
    normal: Normal, l2: Any, data: tuple[Design, Any, Any] | None = None, spike: float = 0.0
) -> Root:
    """Factorise the normal equations, with the columns scaled to unit length.

    Squaring hides whether a weak direction is null or merely small. The design, targets and
    weights in `data` settle that; without them it is taken to be null. If they only stand for the
    rows, `spike` is the rows' `shared_spike`.
    """
    diagonal = normal.xx.diagonal() + l2
    is_empty = diagonal <= 0
    scales = np.sqrt(np.where(is_empty, 1, diagonal))
    unit = normal.xx * (1 / scales)
    unit *= 1 / scales[:, None]
    unit.flat[:: len(unit) + 1] = ~is_empty
    if (factor := trusted_cholesky(unit)) is not None:
        factor *= scales
        return Root(factor, dtrtrs(factor, normal.xy, trans=1)[0], factor[:, :0])

    values, vectors = linalg.eigh(unit, driver="evd")
    is_kept = values > (TRUSTED if data else 1e-13) * values[-1]
    lengths = np.sqrt(np.maximum(values, 1e-300))
    projected = vectors.T @ (normal.xy / scales[:, None]) / lengths[:, None]
    if data and not is_kept.all():
        design, _, weights = data
        spike = spike or shared_spike_in(design, weights, diagonal.max() / weights.mean())
        # A direction is null if it is no longer than the rounding of the columns that it combines.
        sizes = np.sqrt(normal.xx.diagonal() + normal.weight * normal.x_mean**2) / scales
        rounding = np.where(is_empty, 0, 4 * np.finfo(rank_precision(design, spike)).eps * sizes)

        def noise(vectors: np.ndarray) -> np.ndarray:
            return 1e-12 + np.linalg.norm(rounding[:, None] * vectors, axis=0)

        weak = vectors[:, ~is_kept] / scales[:, None]
        images = design.times(weak) - (normal.x_mean - design.origin) @ weak
        measured = np.sqrt(weights @ images**2 + (l2 * weak.T**2).sum(axis=1))
        if (measured > noise(vectors[:, ~is_kept])).any():
            triangle, d = qr_triangle(normal, l2, *data), len(scales)
            left, lengths, right = linalg.svd(triangle[:d, :d] / scales, lapack_driver="gesvd")
            vectors, projected = right.T, left.T @ triangle[:d, d:]
            is_kept = lengths > noise(vectors)
    kept, null = vectors[:, is_kept], without_noise(vectors[:, ~is_kept])
    return Root(
        (kept * lengths[is_kept]).T * scales,
        projected[is_kept],
        null / scales[:, None],
        kept / lengths[is_kept] / scales[:, None],
        spike > VAST and not is_kept.all(),
    )


def qr_triangle(normal: Normal, l2: Any, design: Design, Y: Any, weights: Any) -> np.ndarray:
    """Return R of the QR factorisation of the centred [X, Y] above the penalty's roots."""
    d, width = design.n_columns, design.n_columns + Y.shape[1]
    size = max(4 * width, (1 << 16) // width)
    n_tasks = min(-(-design.n_rows // size), 8)

    def reduce(task: int) -> np.ndarray:
        triangle: Any = np.empty((0, width))
        for start in range(task * size, design.n_rows, n_tasks * size):
            checkpoint()
            rows = slice(start, start + size)
            block = design.dense_block(start, start + size) - (normal.x_mean - design.origin)
            block = np.hstack([block, Y[rows] - normal.y_mean]) * np.sqrt(weights[rows, None])
            triangle = np.linalg.qr(np.vstack([triangle, block]), "r")
        return triangle

    roots = np.eye(d, width) * np.sqrt(np.broadcast_to(l2, d))[:, None]
    return np.asarray(np.linalg.qr(np.vstack([*run_tasks(reduce, n_tasks), roots]), "r"))
