"""The lasso and elastic net: minimise sum(weight * error**2) / 2 + l1 |coef| + l2 |coef|**2 / 2.

A fit ends when its duality gap is at most `tol` times its objective.
"""

from typing import Any, NamedTuple

import numpy as np

from fastml._algorithms.linear.design import (
    Design,
    add_up,
    centred_design,
    refuse_tiny_columns,
    require_squarable_targets,
)
from fastml._algorithms.linear.fits import Settings
from fastml._algorithms.linear.losses import named_loss, penalty_on
from fastml._algorithms.linear.newton import Point
from fastml._algorithms.linear.normal import normal_of
from fastml._algorithms.linear.objectives import LinearObjective, RowLoss
from fastml._algorithms.linear.quadratic import GramDescent
from fastml._algorithms.linear.spikes import is_lost_in_products, spiked_columns, with_spikes
from fastml._algorithms.linear.working_set import minimise_sparse
from fastml._kernels.linear.coordinate import lasso_gaps
from fastml._runtime.blas import single_threaded_blas
from fastml._runtime.pool import run_tasks

_MOST_HANDED_OVER = 2000  # columns
_STEPS_PER_FIT = 8  # about what working sets spend on one penalty, in passes


class Path(NamedTuple):
    """Arrays whose first axes are the penalty and the target."""

    coefs: np.ndarray
    intercepts: np.ndarray
    gaps: np.ndarray
    n_iters: np.ndarray
    converged: np.ndarray


def _duality_gaps(
    errors: Any, coefs: Any, slopes: Any, l1: float, l2: float, positive: bool
) -> tuple[Any, Any]:
    """Return the gaps and the objectives, as `lasso_gaps` finds them."""
    out = np.empty((2, len(coefs)))
    lasso_gaps(errors, coefs, slopes, float(l1), float(l2), bool(positive), out)
    return out[0], out[1]


class GramLasso:
    """Solves for any number of targets, given xx = X'X. Hold BLAS to one thread."""

    def __init__(self, xx: np.ndarray, l2: float = 0.0, positive: bool = False) -> None:
        self._descent = GramDescent(xx + l2 * np.eye(len(xx)))
        self._l2, self._positive = l2, positive

    def solve(
        self,
        xy: np.ndarray,
        yy: np.ndarray,
        l1: float,
        coefs: np.ndarray,
        tol: float,
        max_iter: int,
    ) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Improve `coefs` in place; it and xy = Y'X have a row, and yy an element, for each target.

        Return the duality gaps, the numbers of sweeps, and whether those were enough.
        """
        strengths, n_iters = np.full(coefs.shape[1], float(l1)), np.zeros(len(coefs), np.int64)
        enough, slopes = yy * (max(tol, 1e-10) ** 2 / 100), coefs @ self._descent.hessian - xy
        n_left = max_iter
        while True:
            sweeps, is_settled = self._descent.improve(
                strengths, self._positive, slopes, coefs, enough, n_left
            )
            n_iters += sweeps
            errors = yy + np.vecdot(coefs, slopes - xy)
            gaps, values = _duality_gaps(errors, coefs, slopes, l1, self._l2, self._positive)
            if np.count_nonzero(is_done := gaps <= tol * values) == len(gaps):
                return gaps, n_iters, is_done
            # Rounding can hide the gap of a tiny penalty; then a fit that no longer moves is done.
            is_done |= is_settled & (enough <= 1e-20 * yy)
            if is_done.all() or (n_left := max_iter - n_iters.max()) <= 0:
                return gaps, n_iters, is_done
            enough = np.where(is_done, enough, enough / 1000)


@single_threaded_blas()
def lasso_path(
    X: Any,
    Y: np.ndarray,
    weights: np.ndarray,
    strengths: np.ndarray,
    l1_ratio: float,
    positive: bool,
    settings: Settings,
) -> Path:
    """Fit each column of Y at each strength of the penalty, starting from the fit before."""
    design = centred_design(X, weights, settings.fit_intercept)
    require_squarable_targets(Y)
    refuse_tiny_columns(design, weights, strengths.min() / weights.sum() / (abs(Y).max() or 1))
    shape, penalties = (len(strengths), Y.shape[1]), np.outer(strengths, [l1_ratio, 1 - l1_ratio])
    path = Path(
        np.zeros((*shape, design.n_columns)),
        *(np.zeros(shape, kind) for kind in (float, float, int, bool)),
    )
    if settings.start is not None:
        path.coefs[0] = np.maximum(settings.start[0], 0) if positive else settings.start[0]
    gram_steps = LinearObjective(design, weights, True).hessian_steps()
    has_gram = gram_steps < np.inf and design.n_columns <= max(2 * design.n_rows, 500)
    given = design, Y, weights, penalties, positive, settings, path
    is_cheap = has_gram and gram_steps <= _STEPS_PER_FIT * min(path.gaps.size, 100)
    if is_cheap or not _follow_data(*given, has_gram and design.n_columns <= _MOST_HANDED_OVER):
        _follow_gram(*given)
    return path


def _follow_gram(
    design: Design,
    Y: Any,
    weights: Any,
    penalties: Any,
    positive: bool,
    settings: Settings,
    path: Path,
) -> None:
    normal = normal_of(design, Y, weights, settings.fit_intercept)
    xy = normal.xy.T.copy()
    for i, (l1, l2) in enumerate(penalties):
        if i == 0 or l2:
            solver = GramLasso(normal.xx, l2, positive)
        path.coefs[i] = path.coefs[max(i - 1, 0)]
        found = solver.solve(xy, normal.yy, l1, path.coefs[i], settings.tol, settings.max_iter)
        path.gaps[i], path.n_iters[i], path.converged[i] = found
        settings.advance(Y.shape[1])
    path.intercepts[:] = normal.y_mean - path.coefs @ normal.x_mean
    if is_lost_in_products(design, weights, normal.xx.diagonal().max() / weights.mean()):
        path.converged[:] = False


def _follow_data(
    design: Design,
    Y: Any,
    weights: Any,
    penalties: Any,
    positive: bool,
    settings: Settings,
    path: Path,
    may_give_up: bool,
) -> bool:
    """Fill the path by working sets, unless they would outgrow the whole Gram matrix's cost."""
    loss, fit_intercept, tol = named_loss("squared_error"), settings.fit_intercept, settings.tol
    design = with_spikes(design, spiked_columns(design, weights, 1.0), only_shared=True)

    def follow(target: int) -> bool:
        y_mean = np.average(Y[:, target], weights=weights) * fit_intercept
        objective = RowLoss(design, loss, Y[:, target] - y_mean, weights, fit_intercept)
        coef, point = np.append(path.coefs[0, target], 0), None

        def gap(coef: np.ndarray, point: Point) -> tuple[float, float]:
            coef, slopes = coef[:-1], point.gradient[:-1] + l2 * coef[:-1]
            errors = np.array([2 * point.value + l2 * coef @ coef])
            gaps, values = _duality_gaps(errors, coef[None], slopes[None], l1, l2, positive)
            return gaps[0], values[0]

        def is_optimal(coef: np.ndarray, point: Point) -> bool:
            found, value = gap(coef, point)
            return found <= tol * value or is_crowded(coef, point)

        def is_crowded(coef: np.ndarray, point: Point) -> bool:
            if not may_give_up or np.count_nonzero(coef) < coef.size / 5:
                return False
            return np.mean((coef != 0) | (abs(point.gradient) > l1)) > 0.5

        for i, (l1, l2) in enumerate(penalties):
            penalty = penalty_on(design.n_columns, l1, l2)._replace(positive=positive)
            coef, point, n_iter, converged = minimise_sparse(
                objective, penalty, coef, 0.0, settings.max_iter, is_optimal=is_optimal, point=point
            )
            intercept = y_mean + coef[-1] - design.origin @ coef[:-1]
            found = coef[:-1], intercept, gap(coef, point)[0], n_iter, converged
            for array, value in zip(path, found, strict=True):
                array[i, target] = value
            if is_crowded(coef, point):
                return False
            settings.advance(1)
        return True

    return all(run_tasks(follow, Y.shape[1]))


def least_zeroing_l1(X: Any, Y: Any, weights: Any, fit_intercept: bool, positive: bool) -> float:
    """Return the least L1 strength at which every coefficient is zero."""
    residuals = Y - np.average(Y, axis=0, weights=weights) if fit_intercept else Y
    design = centred_design(X, weights, fit_intercept)
    pulls = np.array([design.transposed_times(weights * column) for column in residuals.T])
    return float(max((pulls if positive else abs(pulls)).max(), 0))


@single_threaded_blas()
def validate_path(
    X: Any, y: np.ndarray, folds: list[Any], alphas: np.ndarray, positive: bool, settings: Settings
) -> tuple[np.ndarray, bool]:
    """Return the mean squared test error by penalty and fold, and whether all fits converged.

    A fold is the rows' weights in training and in testing.
    """

    def validate(number: int) -> tuple[np.ndarray, Any]:
        train, test = folds[number]
        path = lasso_path(X, y[:, None], train, alphas * train.sum(), 1.0, positive, settings)
        return _path_errors(X[test > 0], y[test > 0], test[test > 0], path), path.converged.all()

    # With few columns the time goes to Python, or to a Gram matrix, which has its own threads.
    found = run_tasks(validate, len(folds), total_ns=0 if X.shape[1] < 64 else None)
    return np.column_stack([errors for errors, _ in found]), all(done for _, done in found)


def _path_errors(X: Any, y: np.ndarray, weights: np.ndarray, path: Path) -> np.ndarray:
    """Return the mean squared error of each fit on the path of one target."""
    used = np.union1d(np.flatnonzero(path.coefs.any(axis=(0, 1))), [0])
    design, coefs = Design(X).take(used), path.coefs[:, 0, used].T
    multiply = design.multiplier(coefs, path.intercepts[:, 0])

    def add(start: int, stop: int) -> np.ndarray:
        errors = np.empty((stop - start, coefs.shape[1]))
        multiply(start, stop, errors)
        errors -= y[start:stop, None]
        return weights[start:stop] @ np.square(errors, out=errors)

    return add_up(design.over_blocks(add, coefs.shape[1] / 2)) / weights.sum()
