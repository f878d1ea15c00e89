"""Minimising a quadratic plus an L1 penalty, given its Hessian or the columns behind it."""

from typing import Any

import numpy as np
from scipy import sparse

from fastml._algorithms.linear.design import Design, shift_columns
from fastml._kernels.linear.coordinate import Coordinates, Support, descend_gram, sweep_columns
from fastml._runtime.pool import checkpoint, per_thread, run_blocks

_LARGEST_SUPPORT = 1200  # factorising more would keep Ctrl-C waiting
_CALL_OPERATIONS = 200_000_000
_EXTRAPOLATED = 5


class GramDescent:
    """Coordinate descent, with exact solves, for any number of problems that share a Hessian."""

    def __init__(self, hessian: np.ndarray) -> None:
        self.hessian, size = np.ascontiguousarray(hessian), len(hessian)
        room = (min(size, _LARGEST_SUPPORT),) * 2
        self._support = per_thread(
            lambda: Support(np.empty(size + 1, np.int64), np.empty(room), np.empty(size))
        )

    def improve(
        self,
        l1: np.ndarray,
        positive: bool,
        slopes: np.ndarray,
        coefs: np.ndarray,
        enough: np.ndarray,
        max_sweeps: int,
    ) -> tuple[np.ndarray, np.ndarray]:
        """Improve each row of `coefs` until a sweep gains no more than `enough`.

        `slopes` are the quadratics' gradients at `coefs`, and both are updated in place. Return
        each problem's number of sweeps, and whether they were enough.
        """
        sweeps, gains = np.zeros(len(coefs), np.int64), np.full(len(coefs), np.inf)
        per_call = max(_CALL_OPERATIONS // max(self.hessian.size, 1), 2)

        def descend(start: int, stop: int) -> None:
            problems, given = np.arange(start, stop), (self.hessian, l1, bool(positive))
            for done in range(0, max_sweeps, per_call):
                checkpoint()
                limits = enough, min(per_call, max_sweeps - done), self._support()
                descend_gram(*given, problems, *limits, slopes, coefs, sweeps, gains)
                problems = start + (gains[start:stop] > enough[start:stop]).nonzero()[0]
                if not problems.size:
                    break

        run_blocks(descend, len(coefs), 500 + 4 * self.hessian.size)
        return sweeps, gains <= enough


def descend_columns(
    part: Design,
    chosen: np.ndarray,
    couplings: tuple[np.ndarray, Any],
    slopes: np.ndarray,
    penalty: tuple[np.ndarray, np.ndarray, bool],
    coef: np.ndarray,
    enough: float,
    max_sweeps: int,
) -> np.ndarray:
    """Return the `chosen` parameters that minimise a quadratic model, never forming its Hessian.

    The model has the gradient `slopes` at `coef`, and the rows' curvatures in `couplings`.
    """
    (bends, chances), (l1, l2, positive) = couplings, penalty
    n_outputs = len(bends)
    features, outputs = np.divmod(chosen, n_outputs)
    is_intercept = features == part.n_columns
    can_centre = is_intercept.sum() == n_outputs and not (l1 + l2)[is_intercept].any()
    columns, means = _transposed(part, bends.sum(axis=0), can_centre)
    if can_centre:  # the intercepts come last
        slopes = slopes - means[features] * slopes[-n_outputs:][outputs]
    own_bends = bends if chances is None else bends * np.maximum(1 - chances, 1e-9)
    squares = columns.matrix.power(2) if columns.is_sparse else columns.matrix**2
    curvatures = (squares @ own_bends.T)[features, outputs]
    coordinates = Coordinates(
        features, outputs, slopes, curvatures, l1, l2, positive & ~is_intercept
    )

    # One vector holds all that a sweep changes, so that iterates can be extrapolated.
    state = np.concatenate([coef, np.zeros(bends.size + part.n_rows)])

    def parts(state: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        moves = state[coef.size : -part.n_rows].reshape(bends.shape)
        return moves, state[-part.n_rows :], state[: coef.size]

    def model(state: np.ndarray) -> float:
        moves, mean_moves, new = parts(state)
        if (new[coordinates.positive] < 0).any():
            return np.inf
        rise = np.vdot(bends, (moves - mean_moves) ** 2) + (l2 * new) @ new
        return slopes @ (new - coef) + rise / 2 + l1 @ abs(new)

    def sweep(visits: np.ndarray) -> float:
        gain, size = 0.0, max(int(_CALL_OPERATIONS / 4 / (columns.row_size + 1)), 1)
        for first in range(0, len(visits), size):
            checkpoint()
            some = visits[first : first + size]
            gain += sweep_columns(columns.rows, coordinates, some, bends, chances, *parts(state))
        return gain

    for _ in range(0, max_sweeps, _EXTRAPOLATED + 1):
        if sweep(np.arange(coef.size)) <= enough:
            break
        active, iterates = np.flatnonzero(state[: coef.size]), [state.copy()]
        while len(iterates) <= _EXTRAPOLATED and sweep(active) > enough:
            iterates.append(state.copy())
        if len(iterates) > _EXTRAPOLATED:
            guess = _extrapolated(np.array(iterates), np.sqrt(curvatures))
            state = guess if model(guess) < model(state) else state
    new = state[: coef.size].copy()
    if can_centre:
        new[-n_outputs:] -= np.bincount(outputs, means[features] * (new - coef), n_outputs)
    return new


def _transposed(part: Design, weights: np.ndarray, centre: bool) -> tuple[Design, np.ndarray]:
    """Return the columns and a last one of ones as rows, and the means taken from them.

    A sparse column is centred only if its mean matters, and then it is mostly non-zero anyway.
    """
    means = np.zeros(part.n_columns + 1)
    if centre:
        sums, squares = part.column_moments(weights) / weights.sum()
        means[:-1] = sums * (2 * sums**2 > squares) if part.is_sparse else sums
    if part.is_sparse:
        shifted = shift_columns(part.as_scipy(), means[:-1]).T.tocsr()
        ones = sparse.csr_array(np.ones((1, part.n_rows)))
        return Design(sparse.vstack([shifted, ones], "csr", np.float64)), means
    columns = np.ones((part.n_columns + 1, part.n_rows))
    np.subtract(part.matrix.T, (part.origin + means[:-1])[:, None], out=columns[:-1])
    return Design(columns), means


def _extrapolated(iterates: np.ndarray, scales: np.ndarray) -> np.ndarray:
    """Return Anderson's guess of where the iterates lead (Bertrand and Massias, 2021)."""
    steps = np.diff(iterates[:, : len(scales)], axis=0) * scales
    products = steps @ steps.T
    products.flat[:: len(steps) + 1] += 1e-12 * products.trace() + 1e-300
    shares = np.linalg.solve(products / products.trace(), np.ones(len(steps)))
    return shares / shares.sum() @ iterates[1:]
