"""Methods with a linear kernel, solved for the features' weights.

That needs no n x n matrix. And dot products of rows would lose every other column beside one as
large as a timestamp, as would the sums that turn dual coefficients into those weights.
"""

from typing import Any

import numpy as np
from scipy import linalg, sparse

from fastml._algorithms.gram import Kernel, gram
from fastml._algorithms.gram.columns import (
    column_moments,
    column_variances,
    divided,
    far_origin,
    shifted,
)
from fastml._algorithms.kernel_methods.components import Spectrum, signs_of
from fastml._algorithms.kernel_methods.features import features
from fastml._algorithms.latent.products import project
from fastml._algorithms.latent.svd import leading_axes
from fastml._algorithms.linear.fits import Settings
from fastml._algorithms.linear.least_squares import fit_least_squares
from fastml._algorithms.linear.scores import linear_scores
from fastml._runtime.blas import single_threaded_blas

_MOST_SPARSE_COLUMNS = 400  # with more, sparse least squares turns to an iterative method
_CANCELLED = 1e-11  # of its columns' spread: an axis with less may be the error of other axes
_MOST_VAST = 64  # columns that are searched for repeats
_EXACTLY = Settings(fit_intercept=False, tol=1e-12, max_iter=10_000)
_DOMINANT = 1e6  # a mean square this many times that of a usual row costs products too many digits


def suits_linear_ridge(X: Any) -> bool:
    """Return whether a linear kernel's system is best left to `solve_linear_ridge`."""
    is_direct = isinstance(X, np.ndarray) or X.shape[1] <= _MOST_SPARSE_COLUMNS
    return (is_direct and X.shape[1] < X.shape[0]) or _is_lopsided(column_moments(X)[1])


def solve_linear_ridge(
    X: Any, targets: np.ndarray, alphas: np.ndarray, weights: np.ndarray
) -> tuple[np.ndarray, np.ndarray, bool]:
    """Return each target's normal, the coefficients of `solve_ridge`, and if they converged."""
    l2 = alphas[: 1 if (alphas == alphas[0]).all() else None, None]
    X, is_free = X.astype(float, copy=False), alphas == 0
    fit = fit_least_squares(X, targets, weights, l2, False, _EXACTLY).fit
    normals = np.ascontiguousarray(fit.coef)
    coefficients = weights[:, None] * (targets - linear_scores(X, normals))
    coefficients /= np.where(is_free, 1, alphas)
    if is_free.any():
        coefficients[:, is_free] = _shortest_coefficients(X, normals[is_free], weights)
    return normals, coefficients, bool(fit.converged)


def _shortest_coefficients(X: Any, normals: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """Return the c of least sum(c**2 / weights) such that c.T @ X is the normals."""
    peaks, roots = _column_peaks(X), np.sqrt(weights)
    columns = divided(X, peaks).T * roots
    columns = sparse.csr_array(columns) if sparse.issparse(X) else np.ascontiguousarray(columns)
    sides, ones = np.ascontiguousarray((normals / peaks).T), np.ones(peaks.size)
    found = fit_least_squares(columns, sides, ones, np.zeros((1, 1)), False, _EXACTLY)
    return (found.fit.coef * roots).T


def suits_linear_axes(X: Any, origin: np.ndarray | None, k: int) -> bool:
    """Return whether k components of a linear kernel are best left to `linear_axes`."""
    is_quicker = X.shape[1] < X.shape[0] or k < X.shape[0] / 30
    return is_quicker or _is_lopsided(column_variances(shifted(X, origin)))


@single_threaded_blas()
def linear_axes(X: Any, k: int) -> tuple[Spectrum, np.ndarray, np.ndarray]:
    """Return k eigenpairs of the centred matrix, each one's principal axis, and the mean row.

    An eigenvalue that is mere rounding is zero, as is its axis.
    """
    (n_rows, n_columns), rounding, origin = X.shape, float(np.finfo(X.dtype).eps), far_origin(X)
    X = shifted(X, origin).astype(np.float64, copy=False)
    found, variances = (
        leading_axes(X, min(k, *X.shape), centre=True, tol=1e-12),
        column_variances(X),
    )
    components, mean = found.components, origin + found.mean
    noise = max(rounding, _CANCELLED) ** 2 * variances + (rounding * mean) ** 2
    if merging := _merge_repeats(X, variances, noise):
        merged, back = merging
        components = leading_axes(merged, len(components), centre=True, tol=1e-12).components @ back
    scores = project(X, np.ascontiguousarray(components), found.mean)
    squares = np.einsum("ij,ij->j", scores, scores)
    # An axis counts unless its own columns cancel along it, however much larger the others are.
    kept = np.flatnonzero(squares > n_rows * components**2 @ noise)
    kept = kept[np.argsort(-squares[kept], kind="stable")]
    values, vectors, axes = np.zeros(k), np.empty((n_rows, k)), np.zeros((k, n_columns))
    values[: kept.size], axes[: kept.size] = squares[kept], components[kept]
    np.divide(scores[:, kept], np.sqrt(squares[kept]), out=vectors[:, : kept.size])
    if kept.size < k:  # any vectors that are orthogonal to the others belong to zero
        vectors[:, kept.size :] = np.random.default_rng(0).normal(size=(n_rows, k - kept.size))
        vectors[:, kept.size :] = np.linalg.qr(vectors)[0][:, kept.size :]
    signs = signs_of(vectors)
    return Spectrum(values, vectors * signs), axes * signs[:, None], mean


def _merge_repeats(X: Any, variances: np.ndarray, noise: np.ndarray) -> tuple[Any, Any] | None:
    """Turn X so that each vast column that larger ones explain is zero. Also return the way back.

    What rounding leaves of such a column would mix with the small ones, and pass them off as noise.
    """
    is_varying = variances > 0
    vast = np.flatnonzero(is_varying & (noise > variances.min(initial=np.inf, where=is_varying)))
    if not 1 < vast.size <= min(_MOST_VAST, X.shape[0] - 1):
        return None
    vast = vast[np.argsort(-variances[vast], kind="stable")]
    values, units = X[:, vast].toarray() if sparse.issparse(X) else X[:, vast], noise[vast] ** 0.5
    triangle = np.linalg.qr((values - values.mean(axis=0)) / units, "r") / X.shape[0] ** 0.5
    is_new = abs(triangle.diagonal()) > 1
    if is_new.all():
        return None
    shares = np.linalg.lstsq(triangle[:, is_new], triangle)[0]
    shares *= abs(shares) * np.linalg.norm(triangle[:, is_new], axis=0)[:, None] > 1
    shares *= units / units[is_new, None]  # the vast columns are the new ones times this
    # Unlike reflections, a Cholesky factor keeps unrelated columns exactly apart.
    factor = np.linalg.cholesky(shares @ shares.T)
    forth, back = (sparse.eye_array(X.shape[1], format="lil") for _ in range(2))
    forth[vast, vast] = back[vast, vast] = 0
    forth[np.ix_(vast[is_new], vast[is_new])] = factor
    back[np.ix_(vast[is_new], vast)] = linalg.solve_triangular(factor, shares, lower=True)
    merged = X @ forth.tocsr()
    return merged.sorted_indices() if sparse.issparse(X) else merged.copy("C"), back.tocsr()


@single_threaded_blas()
def in_terms_of_rows(X: Any, normals: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return rows that span all the others, and their coefficients that add up to each normal."""
    peaks = _column_peaks(X)
    space = features(gram(Kernel("linear"), X := divided(X, peaks)))
    products, triangle = X[space.basis] @ (normals / peaks).T, space.coordinates[space.basis]
    if not triangle.any():
        return space.basis, np.zeros_like(products.T)
    return space.basis, linalg.cho_solve((triangle, True), products).T


def _column_peaks(X: Any) -> np.ndarray:
    peaks = abs(X).max(axis=0)
    peaks = peaks.toarray().ravel() if sparse.issparse(peaks) else peaks
    return np.where(peaks > 0, peaks, 1).astype(np.float64)


def _is_lopsided(squares: np.ndarray) -> bool:
    """Return whether most columns with a positive mean square are tiny beside the largest."""
    n_used = np.count_nonzero(squares > 0)
    n_large = np.count_nonzero(squares > squares.max() / (_DOMINANT * (n_used + 1)))
    return bool(n_large < n_used / 2)
