"""Coordinates for rows in a kernel's feature space, in which any linear method can work."""

from typing import NamedTuple

import numpy as np
from scipy import linalg

from fastml._algorithms.gram import Gram
from fastml._runtime.blas import single_threaded_blas
from fastml._runtime.memory import require_memory
from fastml._runtime.pool import checkpoint, run_blocks

_BLOCK = 128
_NEGLIGIBLE = 1e-13  # of the diagonal's greatest value, which rounding blurs about as much


class Features(NamedTuple):
    """K is coordinates @ coordinates.T. The rows `basis` span all, and are lower triangular.

    Parts of K below `resolution` are left out.
    """

    coordinates: np.ndarray
    basis: np.ndarray
    resolution: float

    @single_threaded_blas()
    def dual(self, normals: np.ndarray) -> np.ndarray:
        """Return the coefficients of the basis rows that add up to each normal."""
        triangle = self.coordinates[self.basis]
        if not triangle.any():
            return np.zeros_like(normals)
        return linalg.solve_triangular(triangle, normals.T, trans="T", lower=True).T


@single_threaded_blas()
def features(gram: Gram) -> Features:
    """Factorise K by Cholesky's method, pivoting on blocks of the rows that are least explained.

    It stops at the numerical rank, and computes only the kernel rows that it pivots on.
    """
    left = gram.diagonal().copy()
    n, floor = left.size, _NEGLIGIBLE * abs(left).max()
    write_rows = gram.row_writer(np.arange(n), np.float64)
    factor, basis = np.empty((0, n)), np.empty(0, np.intp)  # a row for each coordinate
    if not left.any():  # every row is the origin, which any one of them spans
        return Features(np.zeros((n, 1)), np.zeros(1, np.intp), floor)
    while (worst := left.max()) > floor:
        checkpoint()
        rank, tried = basis.size, np.argsort(-left, kind="stable")[:_BLOCK]
        if rank + _BLOCK > len(factor):
            size = min(4 * (rank + _BLOCK), n + _BLOCK)
            require_memory(24 * size * n, f"The kernel's factor for {n:,} rows", "Use SVC.")
            factor, before = np.empty((size, n)), factor
            factor[:rank] = before[:rank]
        write_rows(tried, values := np.empty((tried.size, n)))
        known = factor[:rank, tried].T.copy()
        # Pivots far smaller than what is left elsewhere would magnify rounding, so they wait.
        rest, least = values[:, tried] - known @ known.T, max(floor, 1e-3 * worst)
        corner, order, count, _ = linalg.lapack.dpstrf(rest, tol=least, lower=True)
        if count == 0:  # rounding had overstated what was left
            left[tried] = np.minimum(rest.diagonal(), least / 2)
            continue
        kept = order[:count] - 1
        inverse = linalg.lapack.dtrtri(np.tril(corner[:count, :count]), lower=True)[0]
        new = factor[rank : rank + count]
        _project(values[kept], known[kept], factor[:rank], inverse, new)
        left -= np.einsum("ij,ij->j", new, new)
        left[tried[kept]], basis = 0, np.concatenate([basis, tried[kept]])
    if left.min() < -1e8 * floor:
        raise ValueError(
            "The kernel is not positive semi-definite, so it has no feature space. "
            "Use another kernel, or SVC."
        )
    return Features(np.ascontiguousarray(factor[: basis.size].T), basis, floor)


def _project(
    values: np.ndarray, known: np.ndarray, factor: np.ndarray, inverse: np.ndarray, out: np.ndarray
) -> None:
    """Set `out` to inverse @ (values - known @ factor)."""

    def fill(start: int, stop: int) -> None:
        out[:, start:stop] = inverse @ (values[:, start:stop] - known @ factor[:, start:stop])

    run_blocks(fill, out.shape[1], (known.size + inverse.size) / 30, multiple_of=256)
