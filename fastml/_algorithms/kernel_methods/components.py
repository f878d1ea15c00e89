"""The leading eigenvectors of a centred kernel matrix."""

from contextlib import nullcontext
from typing import NamedTuple

import numpy as np
from scipy import linalg

from fastml._algorithms.gram import Gram, Strips, is_worth_storing
from fastml._algorithms.latent.lanczos import Operator, Search, lanczos
from fastml._runtime.blas import single_threaded_blas
from fastml._runtime.memory import require_memory
from fastml._runtime.pool import available_threads
from fastml._runtime.threads import usable_cores

_ROUNDING = 1e-12  # of the largest eigenvalue
_FEW_ROWS = 6000  # half of their matrix takes 144 MB
_SPARE = 4  # further vectors in a block, which widen the gap that sets the rate


class Spectrum(NamedTuple):
    """Eigenvalues in falling order, and a column for each."""

    values: np.ndarray
    vectors: np.ndarray
    converged: bool = True


def kernel_spectrum(gram: Gram, k: int, tol: float, max_iter: int | None, seed: int) -> Spectrum:
    """Return the k greatest eigenpairs of the centred matrix."""
    n = gram.shape[0]
    if 10 * (k + _SPARE) < n and (found := _by_lanczos(gram, k, tol, max_iter, seed)):
        return _tidied(Spectrum(found.values, found.rows.T, found.converged))
    require_memory(24 * n * n, f"A full decomposition of {n:,} rows", "Set a small n_components.")
    matrix = gram.matrix()
    means = matrix.mean(axis=1)
    matrix -= means[:, None]
    matrix -= means - means.mean()
    options = {"driver": "evd"} if 6 * k > n else {"subset_by_index": (n - k, n - 1)}
    # This one LAPACK call may use its own threads, unless the user has capped ours.
    with single_threaded_blas() if available_threads() < usable_cores() else nullcontext():
        values, vectors = linalg.eigh(matrix.T, overwrite_a=True, check_finite=False, **options)
    return _tidied(Spectrum(values[::-1][:k], vectors[:, ::-1][:, :k]))


@single_threaded_blas()
def _by_lanczos(gram: Gram, k: int, tol: float, max_iter: int | None, seed: int) -> Search | None:
    """Narrow blocks need the fewest vectors, but a wide one shares the kernel's evaluation."""
    n, width = gram.shape[0], k + _SPARE
    apply: Operator = gram.product
    if n <= _FEW_ROWS or is_worth_storing(gram):
        width, apply = _SPARE, Strips(gram, np.arange(n), gram.diagonal()).product
    # An iteration stands for about as many vectors as one of ARPACK's restarts.
    steps = max_iter and max_iter * -(-max(k + _SPARE, 20) // width)
    constant, floor = np.full((1, n), n**-0.5), max(tol, _ROUNDING / 100)
    return lanczos(
        apply, constant, k, width=width, tol=_ROUNDING, floor=floor, max_iter=steps, seed=seed
    )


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
