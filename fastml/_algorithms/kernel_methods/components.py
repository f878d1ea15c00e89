"""The leading eigenvectors of a centred kernel matrix."""

from collections.abc import Callable
from contextlib import nullcontext, suppress
from typing import NamedTuple

import numpy as np
from scipy import linalg
from scipy.sparse.linalg import ArpackError, eigsh

from fastml._algorithms.gram import Gram, for_many_products
from fastml._runtime.blas import single_threaded_blas
from fastml._runtime.memory import require_memory
from fastml._runtime.pool import available_threads, checkpoint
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
        product = for_many_products(gram).product
        if found := _block_lanczos(product, n, k, max(tol, _ROUNDING), max_iter, seed):
            return _tidied(found)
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


@single_threaded_blas()
def linear_spectrum(X: np.ndarray, k: int) -> Spectrum:
    """Return up to k eigenpairs for the linear kernel: no more than X has columns."""
    centred = X - X.mean(axis=0, dtype=np.float64)
    vectors, singular, _ = linalg.svd(centred, full_matrices=False, overwrite_a=True)
    return _tidied(Spectrum(singular[:k] ** 2, vectors[:, :k]))


def _tidied(found: Spectrum) -> Spectrum:
    """Set values that are mere rounding to zero, and make each vector's largest entry positive."""
    values, vectors, converged = found
    if values[-1] < -max(1e-5 * values[0], 1e-10):
        raise ValueError(
            f"The kernel has significant negative eigenvalues ({values[-1]:.3g}), so it is not "
            "positive semi-definite. Ask for fewer components, or use another kernel."
        )
    signs = np.sign(vectors[abs(vectors).argmax(axis=0), np.arange(values.size)])
    values = np.where(values > _ROUNDING * abs(values[0]), values, 0)
    return Spectrum(values, np.ascontiguousarray(vectors * signs), converged)


@single_threaded_blas()
def _block_lanczos(
    product: Callable[[np.ndarray], np.ndarray],
    n: int,
    k: int,
    tol: float,
    max_iter: int | None,
    seed: int,
) -> Spectrum | None:
    """Grow a Krylov space until k Ritz pairs converge; return None if it gets too large to pay.

    A block of vectors costs little more than one, since computing the kernel dominates. Vectors
    are rows here.
    """
    rng, width = np.random.default_rng(seed), k + _SPARE
    basis, images, reduced = np.empty((0, n)), np.empty((0, n)), np.empty((0, 0))
    block, noise, n_iter, next_test = rng.standard_normal((width, n)), 0.0, 0, 2.0
    while len(basis) + width < n / 2:
        checkpoint()
        for _ in range(2):  # the second round mends directions that the first made out of rounding
            block = block - (block @ basis.T) @ basis
            block -= block.mean(axis=1, keepdims=True)
            block = np.linalg.qr(block.T)[0].T
        image = product(block)
        noise = max(noise, 1e-15 * n**0.5 * abs(image).max())
        image = image - image.mean(axis=1, keepdims=True)
        basis, images = np.vstack([basis, block]), np.vstack([images, image])
        reduced = np.pad(reduced, (0, width))
        reduced[-width:] = image @ basis.T
        block, n_iter = image, n_iter + 1
        if n_iter < next_test and n_iter != max_iter:
            continue
        values, mixing = np.linalg.eigh(reduced)
        scale, values, mixing = abs(values).max(), values[: -k - 1 : -1], mixing[:, : -k - 1 : -1].T
        vectors = mixing @ basis
        residual = np.linalg.norm(mixing @ images - values[:, None] * vectors, axis=1).max()
        goal = tol * scale + 10 * noise
        if residual <= goal or n_iter == max_iter:
            return Spectrum(values, vectors.T, bool(residual <= goal))
        # A test is costly, and an iteration seldom gains more than a digit and a half.
        next_test = n_iter + np.log10(residual / goal) // 1.5
    return None
