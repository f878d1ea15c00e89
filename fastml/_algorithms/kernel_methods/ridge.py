"""Kernel ridge regression: the solution c of (K + alpha / weights) c = y.

A large system is factorised in float32, and its solution refined against float64 kernel values
until it is as good as a float64 factor's. If it is too ill-conditioned for that, float64 is used.
"""

import numpy as np
from scipy import linalg

from fastml._algorithms.cholesky import factorise, solved
from fastml._algorithms.gram import Gram
from fastml._runtime.blas import single_threaded_blas
from fastml._runtime.pool import run_blocks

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
            solution = system.least_squares(sides) if factor is None else solved(factor, sides)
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
        return matrix if factorise(matrix) else None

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
            step = scales * solved(factor, (residuals / scales).astype(np.float32))
            solution += step
            size = (abs(step).max(axis=0) / (abs(solution).max(axis=0) + 1e-300)).max()
            if not size < last / 8:
                return solution if size < 1000 * _REFINED else None
            if size * min(size / last, 1) < _REFINED and last < np.inf:  # the next step's size
                return solution
            fitted = roots[:, None] * gram.product(solution.T * roots).T
            residuals, last = sides - fitted - self._alpha * solution, size
