"""Non-negative factors of X under squared error, by extrapolated coordinate descent.

X is fitted by W @ V.T, so both factors have a row for each row of their `Side`. NaN is missing.
"""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from fastml._algorithms.latent.products import (
    cached_spans,
    dense_rows,
    product,
    project,
    transposed,
)
from fastml._algorithms.linear.design import add_up
from fastml._algorithms.linear.lasso import GramLasso
from fastml._kernels.common.tile import PANEL_BYTES, empty_panels
from fastml._kernels.latent import nonnegative as kernels
from fastml._runtime.blas import single_threaded_blas
from fastml._runtime.pool import checkpoint, per_thread, run_blocks
from fastml._runtime.progress import Advance

_SWEEPS = 3  # for each product with X, which costs more
_QUICK_SWEEPS = 150  # before a row goes to the exact solver
_GAPPED_SWEEPS = 500  # likewise; with gaps it needs a solver of its own, which costs more
_SOLVING_SWEEPS = 2000


class Side(NamedTuple):
    """X or its transpose, and the penalties on the factor that has its rows."""

    X: Any
    has_gaps: bool
    l1: float
    l2: float

    def flipped(self, l1: float, l2: float) -> "Side":
        """Return the other side."""
        is_read_by_row = self.has_gaps and isinstance(self.X, np.ndarray)
        X = self.X.T.copy() if is_read_by_row else transposed(self.X)
        return Side(X, self.has_gaps, l1, l2)

    def penalty(self, total: float, squares: float) -> float:
        """Return twice the penalty on a factor with these sums, to go with squared errors."""
        return 2 * self.l1 * total + self.l2 * squares


class Factors(NamedTuple):
    """The two factors, and how the fit went."""

    W: np.ndarray
    V: np.ndarray
    n_iter: int
    converged: bool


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
    W_ahead, V_ahead, panels = W, V, _own_panels(len(order), W.dtype)
    share, ceiling, objective, first_violation = 0.5, 1.0, np.inf, 0.0
    for n_iter in range(1, max_iter + 1):
        if shuffler is not None:
            shuffler.shuffle(order)
        W_new, violation, _ = _sweep(rows, W_ahead, V_ahead, order, panels, measures=False)
        W_ahead, sums = _pushed(W, W_new, share * (n_iter > 1))
        V_new, more, cost = _sweep(columns, V_ahead, W_ahead, order, panels, measures=True)
        before, objective = objective, cost + rows.penalty(*sums)
        first_violation = first_violation or violation + more
        advance(1)
        if (converged := violation + more <= tol * first_violation) or n_iter == max_iter:
            break
        if objective > before:
            W_ahead, V_ahead, share, ceiling = W_new, V_new, share / 1.5, share
        else:
            V_ahead = _pushed(V, V_new, share * (n_iter > 1))[0]
            share, ceiling = min(ceiling, 1.05 * share), min(1.0, 1.01 * ceiling)
        W, V = W_new, V_new
    return Factors(W_ahead, V_new, n_iter, converged)


def _pushed(old: np.ndarray, new: np.ndarray, share: float) -> tuple[np.ndarray, Any]:
    ahead = np.empty_like(new)
    return ahead, kernels.push(old, new, share, ahead)


def _own_panels(k: int, dtype: np.dtype) -> Callable[[], np.ndarray]:
    return per_thread(lambda: empty_panels(2 * PANEL_BYTES // dtype.itemsize, k, dtype))


def _sweep(
    side: Side,
    factor: np.ndarray,
    other: np.ndarray,
    order: np.ndarray,
    panels: Callable[[], np.ndarray],
    *,
    measures: bool,
) -> tuple[np.ndarray, float, float]:
    """Return a better factor, the violation met, and perhaps its objective less a constant."""
    better, k = np.empty_like(factor), len(order)
    if side.has_gaps:
        better[:] = factor
        violation, error, _ = _sweep_observed(side, better, other, order, _SWEEPS)
        penalty = side.penalty(float(better.sum()), float(np.vdot(better, better)))
        return better, violation, error + penalty
    gram, cross = product(other.T, other), product(side.X, other)
    given = side.l1, side.l2, order, _SWEEPS, 0.0, measures
    is_moving = np.empty(len(factor), bool)

    def sweep(a: int, b: int) -> tuple[float, float]:
        parts = factor[a:b], better[a:b], is_moving[a:b]
        return kernels.sweep_complete(gram, cross[a:b], *given, panels(), *parts)

    blocks = run_blocks(sweep, len(factor), k + k * k / 100, multiple_of=256)
    violation, objective = map(sum, zip(*blocks, strict=True))
    return better, violation, objective


def _sweep_observed(
    side: Side, factor: np.ndarray, other: np.ndarray, order: np.ndarray, n_sweeps: int
) -> tuple[float, float, np.ndarray]:
    """Do the same where X has gaps. Return the violation, the error, and the moving rows."""
    given, n_columns = (other.T.copy(), side.l1, side.l2, order, n_sweeps), len(other)
    is_moving = np.empty(len(factor), bool)

    def sweep(start: int, stop: int) -> np.ndarray:
        scratch, sums = np.empty((2, n_columns), factor.dtype), np.zeros(2)
        for first, last in cached_spans(start, stop, n_columns):
            checkpoint()
            rows, results = dense_rows(side.X, first, last), (factor[first:last], is_moving[first:])
            sums += kernels.sweep_observed(rows, *given, scratch, *results)
        return sums

    row_ns = min(n_sweeps, 200) * len(order) * (10 + n_columns / 8)
    violation, error = add_up(run_blocks(sweep, len(factor), row_ns))
    return violation, error, is_moving


@single_threaded_blas()
def best_factor(side: Side, V: np.ndarray) -> tuple[np.ndarray, bool]:
    """Return the W that is best for a fixed V, and whether every row has converged.

    Sweeps over many rows at once settle most. Those that crawl go to the lasso's exact solver.
    """
    X, order, exact = side.X, np.arange(k := V.shape[1]), V.astype(np.float64, copy=False)
    W, ridge, converged = np.zeros((X.shape[0], k), V.dtype), side.l2 * np.eye(k), True
    if side.has_gaps:
        for i in np.flatnonzero(_sweep_observed(side, W, V, order, _GAPPED_SWEEPS)[2]).tolist():
            row = dense_rows(X, i, i + 1)[0]
            is_known = ~np.isnan(row)
            known, code = exact[is_known], W[i, None].astype(np.float64)
            solver = GramLasso(known.T @ known + ridge, positive=True)
            converged &= _finish(solver, row[None, is_known] @ known, side.l1, code)
            W[i] = code[0]
        return W, converged
    hessian, cross = product(exact.T, exact) + ridge, project(X, exact.T)
    solver, tol = GramLasso(hessian, positive=True), 1e-20 if V.dtype == np.float64 else 1e-15
    given, panels = (side.l1, 0.0, order, _QUICK_SWEEPS, tol, False), _own_panels(k, exact.dtype)

    def solve(start: int, stop: int) -> bool:
        pulls, codes = cross[start:stop], np.zeros((stop - start, k))
        is_moving = np.empty(len(codes), bool)
        kernels.sweep_complete(hessian, pulls, *given, panels(), codes, codes, is_moving)
        rest = codes[is_moving]
        converged = not len(rest) or _finish(solver, pulls[is_moving], side.l1, rest)
        codes[is_moving] = rest
        W[start:stop] = codes
        return converged

    return W, all(run_blocks(solve, len(W), 20 + k * k, multiple_of=64))


def _finish(solver: GramLasso, pulls: np.ndarray, l1: float, codes: np.ndarray) -> bool:
    """Make nearly right codes exact, in place. Return whether all converged."""
    # Twice the fit's squared length stands in for the row's, which only sets the scale.
    squares = 2 * (pulls * codes).sum(axis=1)
    return bool(solver.solve(pulls, squares, l1, codes, 0, _SOLVING_SWEEPS)[2].all())
