"""Columns far from zero, in models whose intercept is penalised and so cannot absorb a shift.

Two such columns are so nearly parallel that a Hessian rounds their difference away. A Householder
reflection leaves only one of them distant, and changes neither the scores nor an L2 penalty.
"""

from typing import Any

import numpy as np
from scipy import sparse

from fastml._algorithms.linear.design import distant_origin

FAR = 10.0  # nearer to zero, the penalty keeps the columns apart
_SLOW = 1e-4  # a spread, over the size, that costs a Hessian half of its digits
_SAMPLED_ROWS = 32


class DistantColumns:
    """The distant columns of X. The intercept's, which holds `bias` and comes last, may be one.

    A fit that `is_wide` has only the diagonal of its Hessian, so milder ones stall it too.
    """

    def __init__(self, X: Any, weights: np.ndarray, bias: float, is_wide: bool) -> None:
        weights = weights if weights.any() else np.ones(len(weights))
        origin, rows = distant_origin(X, weights), np.flatnonzero(weights)
        far, spreads = np.flatnonzero(abs(origin) > FAR), np.empty(0)
        if far.size:
            sample = _dense(X[rows[:: max(len(rows) // _SAMPLED_ROWS, 1)]][:, far])
            spreads = abs(sample / origin[far] - 1).max(axis=0)
        is_taken = (spreads < _SLOW) | is_wide
        self.columns = far[is_taken]
        self.others = np.delete(np.arange(X.shape[1]), self.columns)
        self.bias, self.bias_left = bias, 0.0 if bias > FAR else bias
        self.origin = np.append(origin[self.columns], [bias] * (bias > FAR))
        self.are_parallel = len(self.origin) > 1
        self.weights, self.shifts = weights, np.zeros(X.shape[1])
        self.shifts[self.columns] = origin[self.columns]
        self.do_vary = spreads[is_taken].any()

    def reflected(self, X: Any) -> Any:
        """Return the other columns, then the reflection of these. Fit that with `bias_left`."""
        block, n = np.zeros((X.shape[0], len(self.origin))), len(self.columns)
        block[:, :n] = _dense(X[:, self.columns]) - self.origin[:n]
        self._reflect(block)
        # The origin's image is known exactly. Computing it would leave rounding in every column.
        pivot = abs(self.origin).argmax()
        block[:, pivot] -= np.copysign(np.linalg.norm(self.origin), self.origin[pivot])
        if isinstance(X, np.ndarray):
            return np.ascontiguousarray(np.hstack([X[:, self.others], block]))
        return sparse.hstack([X[:, self.others], sparse.csr_array(block)], "csr", float)

    def restored(self, coef: np.ndarray) -> np.ndarray:
        """Return the coefficients and intercept for X, given those for `reflected(X)`."""
        whole, own = np.empty(len(self.others) + len(self.columns) + 1), coef[len(self.others) : -1]
        own = self._reflect(own.copy())
        whole[self.others], whole[self.columns] = coef[: len(self.others)], own[: len(self.columns)]
        whole[-1] = own[-1] * self.bias if self.bias > FAR else coef[-1]
        return whole

    def _reflect(self, vectors: np.ndarray) -> np.ndarray:
        """Apply, in place, the reflection that takes the origin to the axis it is nearest to."""
        normal, pivot = self.origin / np.linalg.norm(self.origin), abs(self.origin).argmax()
        normal[pivot] += np.sign(normal[pivot])
        vectors -= np.multiply.outer(vectors @ normal, normal / abs(normal[pivot]))
        return vectors


def _dense(X: Any) -> np.ndarray:
    return X if isinstance(X, np.ndarray) else X.toarray()
