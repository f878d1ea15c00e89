"""Kernel ridge regression: the solution c of (K + alpha / weights) c = y.

A large system is factorised in float32, and its solution refined against float64 kernel values
until it is as good as a float64 factor's. If it is too ill-conditioned for that, float64 is used.
"""

from functools import partial

import numpy as np
from scipy import linalg

from fastml._algorithms.gram import Gram
from fastml._runtime.blas import single_threaded_blas
from fastml._runtime.pool import run_blocks, run_tasks

_TILE = 256
_REFINING_ROWS = 1500  # with fewer, a factor costs no more than the products that refine it
_REFINED = 1e-12


@single_threaded_blas()
def solve_ridge(
    gram: Gram, targets: np.ndarray, alphas: np.ndarray, weights: np.ndarray
) -> tuple[np.ndarray, bool]:
    """Return a column of coefficients for each of targets and alphas, and if K was definite."""
    gram.diagonal()  # raises if the values overflow
    roots, coefficients, is_definite = np.sqrt(weights), np.empty_like(targets), True
    for alpha in np.unique(alphas):
        system = _System(gram, roots, float(alpha))
        sides = roots[:, None] * targets[:, alphas == alpha]
        solution = system.refined(sides)
        if solution is None:
            factor = system.factor(np.float64)
            is_definite &= factor is not None
            solution = system.least_squares(sides) if factor is None else _solved(factor, sides)
        coefficients[:, alphas == alpha] = roots[:, None] * solution
    return coefficients, is_definite


class _System:
    """The matrix R K R + alpha I, where R holds the square roots of the weights."""

    def __init__(self, gram: Gram, roots: np.ndarray, alpha: float) -> None:
        self._gram, self._roots, self._alpha = gram, roots, alpha

    def _matrix(self, dtype: type) -> np.ndarray:
        matrix: np.ndarray = self._gram.matrix(dtype)
        roots: np.ndarray = self._roots.astype(dtype)

        def weigh(start: int, stop: int) -> None:
            matrix[start:stop] *= roots
            matrix[start:stop] *= roots[start:stop, None]

        if (roots != 1).any():
            run_blocks(weigh, len(matrix), len(matrix))
        matrix.flat[:: len(matrix) + 1] += np.where(roots > 0, self._alpha, 1)
        return matrix

    def factor(self, dtype: type) -> np.ndarray | None:
        matrix = self._matrix(dtype)
        return matrix if _factorise(matrix) else None

    def least_squares(self, sides: np.ndarray) -> np.ndarray:
        return linalg.lstsq(self._matrix(np.float64), sides, overwrite_a=True)[0]

    @np.errstate(all="ignore")  # any trouble in float32 shows as a step that fails to shrink
    def refined(self, sides: np.ndarray) -> np.ndarray | None:
        n, gram, roots = len(sides), self._gram, self._roots
        # Each round computes the kernel again, which must be cheap beside the factor.
        round_ns = gram.entry_ns + sides.shape[1] / 20
        if n < _REFINING_ROWS * max(4 * round_ns, 1) or gram.single_errors() is None:
            return None
        if (factor := self.factor(np.float32)) is None:
            return None
        solution, residuals, last = np.zeros_like(sides), sides, np.inf
        while True:
            scales = abs(residuals).max(axis=0) + 1e-300
            step = scales * _solved(factor, (residuals / scales).astype(np.float32))
            solution += step
            size = (abs(step).max(axis=0) / (abs(solution).max(axis=0) + 1e-300)).max()
            if not size < last / 8:
                return solution if size < 1000 * _REFINED else None
            if size * min(size / last, 1) < _REFINED and last < np.inf:  # the next step's size
                return solution
            fitted = roots[:, None] * gram.product(solution.T * roots).T
            residuals, last = sides - fitted - self._alpha * solution, size


def _solved(factor: np.ndarray, sides: np.ndarray) -> np.ndarray:
    return linalg.get_lapack_funcs("potrs", [factor])(factor.T, sides)[0]


def _factorise(matrix: np.ndarray) -> bool:
    """Overwrite the lower triangle with its Cholesky factor; return False if there is none.

    Unlike one LAPACK call, tiles on the pool give the same bits on any number of threads, and can
    be interrupted.
    """
    n = len(matrix)
    potrf, trsm = (
        linalg.get_lapack_funcs("potrf", [matrix]),
        linalg.get_blas_funcs("trsm", [matrix]),
    )

    def remainder(rows: slice, columns: slice) -> np.ndarray:
        done = slice(columns.start)
        return matrix[rows, columns] - matrix[rows, done] @ matrix[columns, done].T

    def eliminate(columns: slice, corner: np.ndarray, tile: int) -> None:
        rows = slice(columns.stop + tile * _TILE, columns.stop + (tile + 1) * _TILE)
        part = remainder(rows, columns).T
        matrix[rows, columns] = trsm(1, corner, part, lower=True, overwrite_b=True).T

    for start in range(0, n, _TILE):
        columns = slice(start, start + _TILE)
        corner, failed = potrf(remainder(columns, columns), lower=True)
        if failed:
            return False
        matrix[columns, columns] = corner
        run_tasks(partial(eliminate, columns, corner), (n - start - 1) // _TILE)
    return True
