"""Non-negative factors of X under squared error, by extrapolated coordinate descent.

X is fitted by W @ V.T, so both factors have a row for each row of their `Side`. NaN is missing.
"""

from typing import Any, NamedTuple

import numpy as np

from fastml._algorithms.latent.products import (
    cached_spans,
    dense_rows,
    product,
    thin_product,
    transposed,
)
from fastml._algorithms.linear.design import add_up
from fastml._algorithms.linear.lasso import GramLasso
from fastml._kernels.common.tile import PANEL_BYTES, empty_panels
from fastml._kernels.latent import nonnegative as kernels
from fastml._runtime.blas import single_threaded_blas
from fastml._runtime.pool import run_blocks
from fastml._runtime.progress import Advance

_SWEEPS = 3  # for each product with X, which costs more
_SOLVING_SWEEPS = 2000


def stored_values(X: Any) -> np.ndarray:
    """Return an array itself, or the stored entries of a sparse matrix."""
    return X if isinstance(X, np.ndarray) else X.data


class Side(NamedTuple):
    """X or its transpose, and the penalties on the factor that has its rows."""

    X: Any
    has_gaps: bool
    l1: float
    l2: float

    def flipped(self, l1: float, l2: float) -> "Side":
        """Return the other side."""
        is_read_by_row = self.has_gaps and isinstance(self.X, np.ndarray)
        return Side(
            self.X.T.copy() if is_read_by_row else transposed(self.X), self.has_gaps, l1, l2
        )

    def penalty(self, factor: np.ndarray) -> float:
        """Return twice the penalty, to go with a sum of squared errors."""
        return (
            2 * self.l1 * float(factor.sum()) + self.l2 * _dot(factor, factor)
            if self.l1 or self.l2
            else 0.0
        )


class Factors(NamedTuple):
    """The two factors, and how the fit went."""

    W: np.ndarray
    V: np.ndarray
    n_iter: int
    converged: bool


def _dot(a: np.ndarray, b: np.ndarray) -> float:
    return float(np.einsum("ij,ij->i", a, b).sum(dtype=np.float64))


@single_threaded_blas()
def descend(
    sides: tuple[Side, Side],
    start: tuple[np.ndarray, np.ndarray],
    tol: float,
    max_iter: int,
    shuffler: np.random.RandomState | None,
    advance: Advance,
) -> Factors:
    """Alternate until the violation of optimality is `tol` times the first.

    Each factor is pushed on past its update, by a share that grows while the objective falls and
    shrinks when it rises (Ang and Gillis, 2019).
    """
    (rows, columns), (W, V), order = sides, start, np.arange(start[0].shape[1])
    W_ahead, V_ahead = W, V
    share, ceiling, objective, first_violation = 0.5, 1.0, np.inf, 0.0
    for n_iter in range(1, max_iter + 1):
        if shuffler is not None:
            shuffler.shuffle(order)
        W_new, violation, _ = _sweep(rows, W_ahead, V_ahead, order, _SWEEPS)
        W_ahead = _pushed(W, W_new, share) if n_iter > 1 else W_new
        V_new, more, error = _sweep(columns, V_ahead, W_ahead, order, _SWEEPS)
        before, objective = objective, error + rows.penalty(W_ahead) + columns.penalty(V_new)
        first_violation = first_violation or violation + more
        advance(1)
        if (converged := violation + more <= tol * first_violation) or n_iter == max_iter:
            break
        if objective > before:
            W_ahead, V_ahead, share, ceiling = W_new, V_new, share / 1.5, share
        else:
            V_ahead = _pushed(V, V_new, share) if n_iter > 1 else V_new
            share, ceiling = min(ceiling, 1.05 * share), min(1.0, 1.01 * ceiling)
        W, V = W_new, V_new
    return Factors(W_ahead, V_new, n_iter, converged)


def _pushed(old: np.ndarray, new: np.ndarray, share: float) -> np.ndarray:
    ahead = new - old
    ahead *= share
    ahead += new
    return np.maximum(ahead, 0, out=ahead)


def _sweep(
    side: Side, factor: np.ndarray, other: np.ndarray, order: np.ndarray, n_sweeps: int
) -> tuple[np.ndarray, float, float]:
    """Return a better factor, the violation met, and the squared error less some constant."""
    factor, (n_rows, n_columns), k = factor.copy(), side.X.shape, len(order)
    if side.has_gaps:
        given = np.ascontiguousarray(other.T), side.l1, side.l2, order, n_sweeps

        def sweep_observed(start: int, stop: int) -> np.ndarray:
            scratch, spans = (
                np.empty((2, n_columns), factor.dtype),
                cached_spans(start, stop, n_columns),
            )
            return np.sum(
                [
                    kernels.sweep_observed(dense_rows(side.X, a, b), *given, scratch, factor[a:b])
                    for a, b in spans
                ],
                axis=0,
            )

        row_ns = min(n_sweeps, 100) * k * (10 + n_columns / 8)
        violation, error = add_up(run_blocks(sweep_observed, n_rows, row_ns))
        return factor, violation, error

    gram, cross = product(other.T, other), thin_product(side.X, other)
    hessian = gram + side.l2 * np.eye(k, dtype=gram.dtype)
    pull, width = cross - side.l1 if side.l1 else cross, PANEL_BYTES // factor.itemsize

    def sweep_complete(start: int, stop: int) -> np.ndarray:
        panels, part = empty_panels(2 * width, k, factor.dtype), factor[start:stop]
        violation = kernels.sweep_complete(hessian, pull[start:stop], order, n_sweeps, panels, part)
        return np.array([violation, _dot(part @ gram - 2 * cross[start:stop], part)])

    violation, error = add_up(run_blocks(sweep_complete, n_rows, k + k * k / 100, multiple_of=256))
    return factor, violation, error


@single_threaded_blas()
def best_factor(side: Side, V: np.ndarray) -> np.ndarray:
    """Return the W that is best for a fixed V. Each row is solved on its own."""
    X, k = side.X, V.shape[1]
    if side.has_gaps:
        return _sweep(side, np.zeros((X.shape[0], k), V.dtype), V, np.arange(k), _SOLVING_SWEEPS)[0]
    W, exact = np.empty((X.shape[0], k), V.dtype), V.astype(np.float64)
    solver = GramLasso(product(exact.T, exact), side.l2, positive=True)

    def solve(start: int, stop: int) -> None:
        for first, last in cached_spans(
            start, stop, X.shape[1] if isinstance(X, np.ndarray) else k
        ):
            rows, codes = X[first:last].astype(np.float64, copy=False), np.zeros((last - first, k))
            lengths = np.asarray(
                (rows * rows if isinstance(rows, np.ndarray) else rows.power(2)).sum(axis=1)
            ).ravel()
            solver.solve(product(rows, exact), lengths, side.l1, codes, 1e-8, _SOLVING_SWEEPS)
            W[first:last] = codes

    run_blocks(solve, len(W), 200 + k * k, multiple_of=64)
    return W
