"""The leading eigenvectors of a centred kernel matrix."""

from contextlib import nullcontext, suppress
from typing import NamedTuple

import numpy as np
from scipy import linalg
from scipy.sparse.linalg import ArpackError, eigsh

from fastml._algorithms.gram import Gram, for_many_products
from fastml._algorithms.latent.lanczos import lanczos
from fastml._runtime.blas import single_threaded_blas
from fastml._runtime.memory import require_memory
from fastml._runtime.pool import available_threads
from fastml._runtime.threads import usable_cores

_ROUNDING = 1e-12  # of the largest eigenvalue
_FEW_ROWS = 2000  # their matrix stays in the cache, so single vectors are quick to multiply
_SPARE = 4  # further vectors in a block, which widen the gap that sets the rate


class Spectrum(NamedTuple):
    """Eigenvalues in falling order, and a column for each."""

    values: np.ndarray
    vectors: np.ndarray
    converged: bool = True


def kernel_spectrum(gram: Gram, k: int, tol: float, max_iter: int | None, seed: int) -> Spectrum:
    """Return the k greatest eigenpairs of the centred matrix."""
    n = gram.shape[0]
    if n > _FEW_ROWS and 24 * (k + _SPARE) < n:
        product, constant = for_many_products(gram).product, np.full((1, n), n**-0.5)
        width, floor = k + _SPARE, max(tol, _ROUNDING)
        with single_threaded_blas():
            found = lanczos(
                product, constant, k, width=width, floor=floor, max_iter=max_iter, seed=seed
            )
        if found:
            return _tidied(Spectrum(found.values, found.rows.T, found.converged))
    require_memory(24 * n * n, f"A full decomposition of {n:,} rows", "Set a small n_components.")
    matrix = gram.matrix()
    means = matrix.mean(axis=1)
    matrix -= means[:, None]
    matrix -= means - means.mean()
    if 30 * k < n <= _FEW_ROWS:
        start = np.random.default_rng(seed).standard_normal(n)
        with suppress(ArpackError), single_threaded_blas():
            values, vectors = eigsh(
                matrix, k, which="LA", v0=start, tol=tol, maxiter=max_iter or 50
            )
            return _tidied(Spectrum(values[::-1], vectors[:, ::-1]))
    options = {"driver": "evd"} if 6 * k > n else {"subset_by_index": (n - k, n - 1)}
    # This one LAPACK call may use its own threads, unless the user has capped ours.
    with single_threaded_blas() if available_threads() < usable_cores() else nullcontext():
        values, vectors = linalg.eigh(matrix.T, overwrite_a=True, check_finite=False, **options)
    return _tidied(Spectrum(values[::-1][:k], vectors[:, ::-1][:, :k]))


def signs_of(vectors: np.ndarray) -> np.ndarray:
    """Return the sign of each column's largest entry."""
    return np.sign(vectors[abs(vectors).argmax(axis=0), np.arange(vectors.shape[1])])


def _tidied(found: Spectrum) -> Spectrum:
    """Set values that are mere rounding to zero, and make each vector's largest entry positive."""
    values, vectors, converged = found
    if values[-1] < -max(1e-5 * values[0], 1e-10):
        raise ValueError(
            f"The kernel has significant negative eigenvalues ({values[-1]:.3g}), so it is not "
            "positive semi-definite. Ask for fewer components, or use another kernel."
        )
    values = np.where(values > _ROUNDING * abs(values[0]), values, 0)
    return Spectrum(values, np.ascontiguousarray(vectors * signs_of(vectors)), converged)
