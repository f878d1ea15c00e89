"""The greatest eigenpairs of a symmetric operator, by block Lanczos (Golub and Underwood, 1977)."""

import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from scipy import linalg

from fastml._algorithms.latent.products import product
from fastml._runtime.memory import require_memory
from fastml._runtime.pool import checkpoint

Pairs = tuple[np.ndarray, np.ndarray]
"""Eigenvalues in falling order, and a row for each."""

Operator = Callable[[np.ndarray], np.ndarray]
"""Multiplies each row of a block by a symmetric matrix."""

_BREAKDOWN = 1e-3  # a direction that shrinks this much is partly rounding
_LARGEST_FILTERED = 500
_SWAMPING = 23  # the logarithm of the growth of one direction that leaves the others six digits


class Search(NamedTuple):
    """Eigenvalues in falling order, a row for each, and whether they reached the tolerance."""

    values: np.ndarray
    rows: np.ndarray
    converged: bool


def top_eigenpairs(matrix: np.ndarray, k: int) -> Pairs:
    """Return the k greatest eigenpairs of a matrix given by its lower triangle."""
    n = len(matrix)
    values = np.empty(0)
    if 0 < 6 * k < n:
        values, vectors = linalg.eigh(matrix, subset_by_index=(n - k, n - 1), check_finite=False)
    if len(values) < max(k, 1):  # the subset can also come back short, among equal values
        values, vectors = np.linalg.eigh(matrix)
    return values[::-1][:k], np.ascontiguousarray(vectors.T[::-1][:k])


def leading_eigenpairs(matrix: np.ndarray, k: int, tol: float) -> Pairs:
    """Return what `top_eigenpairs` does for a whole matrix, by iteration if that is quicker."""

    def apply(rows: np.ndarray) -> np.ndarray:
        return product(matrix, rows.T.astype(matrix.dtype)).T.astype(np.float64, copy=False)

    n = len(matrix)
    if k and 8 * k + 60 < n <= _LARGEST_FILTERED and (pairs := _by_filtering(matrix, k, tol)):
        return pairs
    if k and n > 8 * k + (300 if tol < 1e-4 else 200):
        width = 16 if n > 1000 else 8  # a matrix beyond the cache is best read seldom
        if found := lanczos(apply, np.empty((0, n)), k, width=width, tol=tol):
            return found.values, found.rows
    return top_eigenpairs(matrix.astype(np.float64, copy=False), k)


def _by_filtering(matrix: np.ndarray, k: int, tol: float) -> Pairs | None:
    """Return k positive pairs by Chebyshev subspace iteration, or None if that would be slow.

    For a small matrix its products cost less than the upkeep of a Krylov space (Rutishauser, 1970).
    """
    if not 1e-250 < (scale := float(matrix.diagonal().max())) < 1e250:
        return None
    n, width = len(matrix), k + 8 + -k % 8
    matrix, budget = matrix.astype(np.float64, copy=False), 2 * n / width  # products
    block = np.random.default_rng(0).uniform(-1, 1, (n, width))
    for _ in range(3):
        block = product(matrix, block / scale)
    while True:
        basis = _orthonormal(block)
        images = product(matrix, basis / scale)
        values, mixing = top_eigenpairs(images.T @ basis, width)
        if values[k - 1] <= 1e-6 * values[0] or values[-1] < -1e-6 * values[k - 1]:
            return None  # rounding would outweigh a residual, or the filter would favour these
        block, images = basis @ mixing.T, images @ mixing.T
        residual = np.linalg.norm(images[:, :k] / values[:k] - block[:, :k], axis=0).max()
        if residual <= tol:
            return values[:k] * scale, block[:, :k].T.copy()
        # The filter is at most 1 from zero to the cut, and grows by these rates in each degree.
        cut = max(values[-1], 1e-6 * values[k - 1])
        first_rate, rate = (math.acosh(max(2 * values[i] / cut - 1, 1)) for i in (0, k - 1))
        if not (needed := math.log(10 * residual / tol)) < budget * rate:
            return None
        degree = math.ceil(min(1.25 * needed / rate, _SWAMPING / first_rate))
        before, block, budget = block, images * (2 / cut) - block, budget - degree / 2 - 2
        for _ in range(degree - 1):
            before, block = block, product(matrix, block * (4 / cut / scale)) - 2 * block - before


def _orthonormal(block: np.ndarray) -> np.ndarray:
    """Return an orthonormal basis of the columns. SciPy's `qr` spends longer on its checks."""
    factored, reflections = linalg.lapack.dgeqrf(block)[:2]
    return linalg.lapack.dorgqr(factored, reflections, overwrite_a=True)[0]


def lanczos(
    apply: Operator,
    known: np.ndarray,
    k: int,
    *,
    width: int,
    tol: float = 0.0,
    floor: float = 1e-14,
    noise: float = 0.0,
    max_iter: int | None = None,
    seed: int = 0,
) -> Search | None:
    """Return k pairs orthogonal to the `known` rows, or None if that takes half of the space.

    A pair has converged when its residual is at most `tol` times its own eigenvalue, plus `floor`
    times the operator's norm, plus `noise`. Blocks have `width` rows, at least two. Hold BLAS to
    one thread.
    """
    space, next_test = Krylov(apply, known, width, seed), 2.0 * k
    while len(known) + space.size + width < known.shape[1] / 2:
        space.grow()
        is_last = max_iter is not None and space.size >= max(max_iter * width, k)
        if space.size < next_test and not is_last:
            continue
        values, mixing, residuals = space.ritz_pairs(k)
        least = noise + floor * max(abs(values).max(), space.longest_image)
        allowed = tol * abs(values) + least
        converged = bool((residuals <= allowed).all())
        if converged and width < k:  # a block finds no more copies of an eigenvalue than its rows
            lasts = values[width - 1 : -1]
            if ((values[: k - width] * (1 - 1e-6) < lasts) & (lasts > least)).any():
                space, width = Krylov(apply, known, k, seed), k
                next_test = 2 * k
                continue
        if converged or is_last:
            return Search(values, space.combine(mixing), converged)
        # A step seldom gains more than a digit and a half, and a test costs the size's cube.
        digits = np.log10(max((residuals / np.maximum(allowed, 1e-300)).max(), 1))
        share = min(0.1 + digits / 15, 0.4) * min(space.size / 200, 1)
        next_test = space.size + max(width * min(digits // 1.5, 8), share * space.size)
    return None


class Krylov:
    """An orthonormal basis of a random block's images, all orthogonal to the `known` rows.

    The known rows are orthonormal. They need not be eigenvectors: the operator is taken to be
    projected off them.
    """

    def __init__(self, apply: Operator, known: np.ndarray, width: int, seed: int) -> None:
        self.size, self.longest_image = 0, 0.0
        self._apply, self._first, self._basis = apply, len(known), known
        self._reduced = np.empty((0, 0))  # the operator in this basis: block tridiagonal
        start = np.random.default_rng(seed).standard_normal((width, known.shape[1]))
        self._block, self._coupling = orthonormalised(start, known)

    def grow(self) -> None:
        """Add one block, with one call of the operator."""
        checkpoint()
        (width, n), first, old = self._block.shape, self._first, self.size
        self.size = new = old + width
        if new > len(self._reduced):
            room = 2 * old + 24 * width
            require_memory(8 * n * room, "The search for eigenvectors", "Ask for fewer components.")
            self._basis, filled = np.empty((first + room, n)), self._basis[: first + old]
            self._basis[: first + old] = filled
            self._reduced, reduced = np.zeros((room, room)), self._reduced[:old, :old]
            self._reduced[:old, :old] = reduced
        self._basis[first + old : first + new] = self._block
        image, recent = self._apply(self._block), slice(max(old - width, 0), new)
        self.longest_image = max(self.longest_image, linalg.norm(image[0], check_finite=False))
        rows = self._basis[first:][recent]
        self._reduced[old:new, recent] = overlaps = image @ rows.T
        rest = image - overlaps @ rows
        self._block, self._coupling = orthonormalised(rest, self._basis[: first + new])

    def ritz_pairs(self, k: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Return the k greatest Ritz values, their weights on the basis, and their residuals."""
        values, mixing = top_eigenpairs(self._reduced[: self.size, : self.size], k)
        gaps = mixing[:, -len(self._block) :] @ self._coupling
        return values, mixing, np.hypot.reduce(gaps, axis=1)

    def combine(self, mixing: np.ndarray) -> np.ndarray:
        """Return the vectors that have these rows of weights on the basis."""
        return product(mixing, self._basis[self._first :][: self.size])


def orthonormalised(block: np.ndarray, basis: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return orthonormal rows Q, and C such that C @ Q is the block's part outside the basis."""
    coupling = np.eye(len(block))
    for _ in range(4):
        length = linalg.norm(block.ravel("K"), check_finite=False)
        block = block - product(product(basis, block.T).T, basis)
        columns, factor = linalg.qr(block.T, mode="economic", overwrite_a=True, check_finite=False)
        block, coupling = columns.T, coupling @ factor.T
        if abs(factor.diagonal()).min() > _BREAKDOWN * length:
            break
        # For a row of zeros QR makes up a unit vector, which may lie wholly within the basis.
        block = block + np.random.default_rng(len(basis)).uniform(-1e-17, 1e-17, block.shape)
    return block, coupling
