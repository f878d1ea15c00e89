"""Methods with a linear kernel, solved for the features' weights.

That needs no n x n matrix. And dot products of rows would lose every other column beside one as
large as a timestamp, as would the sums that turn dual coefficients into those weights.
"""

from typing import Any

import numpy as np
from scipy import linalg, sparse

from fastml._algorithms.gram import Kernel, gram
from fastml._algorithms.gram.columns import column_variances, divided, far_origin, shifted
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
_DOMINANT = 1e6  # a variance this many times that of a usual row costs products too many digits


def suits_linear_ridge(X: Any, alphas: np.ndarray) -> bool:
    """Return whether a linear kernel's system is best left to `solve_linear_ridge`."""
    is_direct = isinstance(X, np.ndarray) or X.shape[1] <= _MOST_SPARSE_COLUMNS
    return bool(alphas.all()) and ((is_direct and X.shape[1] < X.shape[0]) or _is_lopsided(X))


def solve_linear_ridge(
    X: Any, targets: np.ndarray, alphas: np.ndarray, weights: np.ndarray
) -> tuple[np.ndarray, np.ndarray, bool]:
    """Return each target's normal, the coefficients of `solve_ridge`, and if they converged."""
    l2 = alphas[: 1 if (alphas == alphas[0]).all() else None, None]
    settings = Settings(fit_intercept=False, tol=1e-12, max_iter=10_000)
    fit = fit_least_squares(X.astype(float, copy=False), targets, weights, l2, False, settings).fit
    normals = np.ascontiguousarray(fit.coef)
    coefficients = weights[:, None] * (targets - linear_scores(X, normals)) / alphas
    return normals, coefficients, bool(fit.converged)


def suits_linear_axes(X: Any, origin: np.ndarray | None, k: int) -> bool:
    """Return whether k components of a linear kernel are best left to `linear_axes`."""
    return X.shape[1] < X.shape[0] or k < X.shape[0] / 30 or _is_lopsided(X, origin)


@single_threaded_blas()
def linear_axes(X: Any, k: int) -> tuple[Spectrum, np.ndarray, np.ndarray]:
    """Return k eigenpairs of the centred matrix, each one's principal axis, and the mean row.

    An eigenvalue that is mere rounding is zero, as is its axis.
    """
    (n_rows, n_columns), rounding, origin = X.shape, float(np.finfo(X.dtype).eps), far_origin(X)
    X = shifted(X, origin).astype(np.float64, copy=False)
    found = leading_axes(X, min(k, *X.shape), centre=True, tol=1e-12)
    scores, mean = project(X, found.components, found.mean), origin + found.mean
    squares = np.einsum("ij,ij->j", scores, scores)
    # An axis counts unless its own columns cancel along it, however much larger the others are.
    noise = max(rounding, _CANCELLED) ** 2 * column_variances(X) + (rounding * mean) ** 2
    own = n_rows * found.components**2 @ noise
    kept = np.flatnonzero(squares > own)
    kept = kept[np.argsort(-squares[kept], kind="stable")]
    values, vectors, axes = np.zeros(k), np.empty((n_rows, k)), np.zeros((k, n_columns))
    values[: kept.size], axes[: kept.size] = squares[kept], found.components[kept]
    np.divide(scores[:, kept], np.sqrt(squares[kept]), out=vectors[:, : kept.size])
    if kept.size < k:  # any vectors that are orthogonal to the others belong to zero
        vectors[:, kept.size :] = np.random.default_rng(0).normal(size=(n_rows, k - kept.size))
        vectors[:, kept.size :] = np.linalg.qr(vectors)[0][:, kept.size :]
    signs = signs_of(vectors)
    return Spectrum(values, vectors * signs), axes * signs[:, None], mean


@single_threaded_blas()
def in_terms_of_rows(X: Any, normals: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return rows that span all the others, and their coefficients that add up to each normal."""
    peaks = abs(X).max(axis=0)
    peaks = peaks.toarray().ravel() if sparse.issparse(peaks) else peaks
    peaks = np.where(peaks > 0, peaks, 1).astype(np.float64)
    space = features(gram(Kernel("linear"), X := divided(X, peaks)))
    products, triangle = X[space.basis] @ (normals / peaks).T, space.coordinates[space.basis]
    if not triangle.any():
        return space.basis, np.zeros_like(products.T)
    return space.basis, linalg.cho_solve((triangle, True), products).T


def _is_lopsided(X: Any, origin: np.ndarray | None = None) -> bool:
    """Return whether most columns that vary are next to nothing beside the largest."""
    variances = column_variances(shifted(X, origin))
    n_varying = np.count_nonzero(variances > 0)
    n_large = np.count_nonzero(variances > variances.max() / (_DOMINANT * (n_varying + 1)))
    return bool(n_large < n_varying / 2)
