"""The lowest non-zero eigenpairs of a connected graph that is small or nearly complete.

The methods work on u = sqrt(M) v, and return None where they cannot vouch for the residuals.
"""

import numpy as np
from scipy import linalg

from fastml._algorithms.cholesky import factorise, solved
from fastml._algorithms.gram import StoredGram, Strips
from fastml._algorithms.graph.multilevel import weight_matrix
from fastml._algorithms.graph.spectrum import Eigenpairs, spectrum_of
from fastml._algorithms.latent.lanczos import Krylov, Operator
from fastml._kernels.graph.levels import BATCH, Level
from fastml._runtime.memory import require_memory

_MOST_FACTORED = 15_000  # vertices; beyond, a Cholesky factor costs more than block iteration
_MOST_REDUCED = 2_000  # the same for LAPACK's reduction to tridiagonal form
_CHECKED_STEPS = 5, 8, 12, 17, 23, 30, 40, 55, 75, 100, 135, 180


def dense_pairs(level: Level, n_wanted: int, tol: float) -> Eigenpairs | None:
    """Return the pairs, if dense algebra suits the graph and reaches the tolerance."""
    n = len(level.masses)
    # A sharp kernel's weights are mostly as good as zero, and multigrid suits it better.
    weights, quarter = level.weights[:-BATCH], n * n / 4
    is_dense = len(weights) > quarter and np.count_nonzero(weights > 1e-30) > quarter
    if n <= max(600 if is_dense else 200, 8 * n_wanted):
        return _by_lapack(level, n_wanted, tol)
    if not is_dense:
        return None
    matrix, roots = _negated_laplacian(level), np.sqrt(level.masses)
    strips = Strips(StoredGram(matrix), np.arange(n), -level.degrees)

    def multiply(block: np.ndarray) -> np.ndarray:
        return strips.product(block / roots) / roots

    # Smooth affinities need only a few products, so try as many as cost less than a factor.
    pairs = _by_lanczos(level, n_wanted, tol, multiply, multiply, patience=n // 25)
    if pairs is None and n <= _MOST_FACTORED and (inverse := _inverse(level, matrix)):
        pairs = _by_lanczos(level, n_wanted, tol, multiply, inverse, patience=40)
    return _by_lapack(level, n_wanted, tol) if pairs is None and n <= _MOST_REDUCED else pairs


def _inverse(level: Level, negated_laplacian: np.ndarray) -> Operator | None:
    """Return the inverse of the Laplacian, slightly shifted. The matrix is overwritten."""
    shifted, roots = np.negative(negated_laplacian, out=negated_laplacian), np.sqrt(level.masses)
    shifts = 1e-7 * spectrum_of(level).typical * level.masses + 1e-10 * level.degrees
    np.fill_diagonal(shifted, level.degrees + shifts)
    return (
        (lambda block: solved(shifted, (block * roots).T).T * roots) if factorise(shifted) else None
    )


def _negated_laplacian(level: Level) -> np.ndarray:
    matrix = weight_matrix(level).toarray()
    np.fill_diagonal(matrix, -level.degrees)
    return matrix


def _by_lapack(level: Level, n_wanted: int, tol: float) -> Eigenpairs | None:
    roots, spectrum = np.sqrt(level.masses), spectrum_of(level)
    require_memory(32 * len(roots) ** 2, f"Finding {n_wanted:,} eigenvectors", "Ask for fewer.")
    matrix = _negated_laplacian(level)
    matrix /= -roots
    matrix /= roots[:, None]
    # Lift the constant vector clear of the others, so that none is mixed with it.
    matrix += np.outer(roots, roots * (1.5 * spectrum.bound / level.masses.sum()))
    values, vectors = linalg.eigh(matrix.T, subset_by_index=(0, n_wanted - 1), overwrite_a=True)
    # The residuals are within rounding of the highest eigenvalue of all, not of those wanted.
    is_resolved = spectrum.allowed_residual(values[-1], tol) > 0
    return Eigenpairs(values, vectors / roots[:, None], True) if is_resolved else None


def _by_lanczos(
    level: Level, n_wanted: int, tol: float, multiply: Operator, operator: Operator, patience: int
) -> Eigenpairs | None:
    """Block Lanczos on `operator`, checked by `multiply`, which applies the negated Laplacian.

    The operator's highest eigenvectors are the graph's lowest. After `patience` steps the search
    goes on only for eigenvalues that are too large for an inverse to set them apart.
    """
    roots, spectrum = np.sqrt(level.masses), spectrum_of(level)
    width = n_wanted + 1
    n_steps = min(_CHECKED_STEPS[-1], len(roots) // (2 * width))
    space = Krylov(operator, roots[None] / np.linalg.norm(roots), width, seed=0)
    for step in range(1, n_steps + 1):
        space.grow()
        if step in _CHECKED_STEPS or step == n_steps:
            vectors = space.combine(space.ritz_pairs(n_wanted)[1])
            images = -multiply(vectors)
            values = np.einsum("ij,ij->i", vectors, images)
            residual = np.linalg.norm(images - values[:, None] * vectors, axis=1).max()
            allowed = spectrum.allowed_residual(values[-1], tol)
            if residual < allowed:
                return Eigenpairs(values, (vectors / roots).T, True)
            share = values[-1] / spectrum.typical
            # Plain products need about 10 / sqrt(share) steps.
            is_slow = operator is multiply and share * patience**2 < 100
            if not allowed or (share < 0.5 and (is_slow or step >= patience)):
                break
    return None
