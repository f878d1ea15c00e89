"""The greatest eigenpairs of a symmetric operator, by block Lanczos (Golub and Underwood, 1977)."""

from collections.abc import Callable

import numpy as np
from scipy import linalg

from fastml._algorithms.latent.products import product
from fastml._runtime.memory import require_memory
from fastml._runtime.pool import checkpoint

Pairs = tuple[np.ndarray, np.ndarray]
"""Eigenvalues in falling order, and a row for each."""

_ROUNDING = 1e-14  # of the greatest eigenvalue
_BREAKDOWN = 1e-3  # a direction that shrinks this much is partly rounding


def top_eigenpairs(matrix: np.ndarray, k: int) -> Pairs:
    """Return the k greatest eigenpairs of a matrix given by its lower triangle."""
    n = len(matrix)
    values = np.empty(0)
    if 0 < 6 * k < n:
        values, vectors = linalg.eigh(matrix, subset_by_index=(n - k, n - 1), check_finite=False)
    if len(values) < max(k, 1):  # the subset can also come back short, among equal values
        values, vectors = np.linalg.eigh(matrix)
    return values[::-1][:k], np.ascontiguousarray(vectors.T[::-1][:k])


def lanczos(
    apply: Callable[[np.ndarray], np.ndarray],
    known: np.ndarray,
    k: int,
    tol: float,
    seed: int,
    width: int = 8,
) -> Pairs | None:
    """Return k pairs orthogonal to the `known` rows, or None if that takes half of the space.

    `apply` maps rows to rows. Each residual is at most `tol` times its own eigenvalue.
    """
    first, n = known.shape
    basis, size, next_test = known, first, 2 * k
    block = np.random.default_rng(seed).standard_normal((width, n))
    block, reduced = _orthonormalised(block, known)[0], np.empty((0, 0))
    while size + width < n / 2:
        checkpoint()
        if size + width > len(basis):
            room = 2 * size + 4 * k + 16 * width
            require_memory(8 * n * room, f"The search for {k:,} components", "Ask for fewer.")
            basis, filled = np.empty((room, n)), basis[:size]
            basis[:size], reduced = filled, np.pad(reduced, (0, room - len(reduced)))
        basis[size : size + width] = block
        image, size = apply(block), size + width
        recent = slice(max(size - 2 * width, first), size)
        reduced[size - width : size, recent] = overlaps = image @ basis[recent].T
        block, coupling = _orthonormalised(image - overlaps @ basis[recent], basis[:size])
        if size - first < next_test:
            continue
        values, mixing = top_eigenpairs(reduced[first:size, first:size], k)
        residuals = np.linalg.norm(mixing[:, -width:] @ coupling, axis=1)
        if (residuals <= tol * values + _ROUNDING * values[0]).all():
            # A block finds no more copies of one eigenvalue than it has rows.
            tied = values[: max(k - width, 0)] * (1 - 1e-6) < values[width - 1 : -1]
            if (tied & (values[width - 1 : -1] > _ROUNDING * values[0])).any():
                return lanczos(apply, known, k, tol, seed, k)
            return values, product(mixing, basis[first:size])
        next_test = int(1.15 * (size - first))
    return None


def _orthonormalised(block: np.ndarray, basis: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return orthonormal rows Q, and C such that C @ Q is the block's part outside the basis."""
    coupling = np.eye(len(block))
    for _ in range(3):
        length = np.linalg.norm(block)
        block = block - product(product(basis, block.T).T, basis)
        columns, factor = linalg.qr(block.T, mode="economic", overwrite_a=True, check_finite=False)
        block, coupling = columns.T, coupling @ factor.T
        if abs(factor.diagonal()).min() > _BREAKDOWN * length:
            break
    return block, coupling
