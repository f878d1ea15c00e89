"""Regressions that are linear programs, which HiGHS solves on the rows and columns that matter.

Most are solved as duals, which have a constraint for each column: the answer is its multiplier.
"""

from collections.abc import Mapping
from typing import Any

import numpy as np
from scipy import sparse

from fastml._algorithms.linear.design import centred_design, refuse_tiny_columns
from fastml._algorithms.linear.fits import Fit
from fastml._algorithms.linear.losses import penalty_on, pinball_loss
from fastml._algorithms.linear.multipliers import minimise_kinked
from fastml._algorithms.linear.objectives import RowLoss
from fastml._algorithms.linear.spikes import is_lost_in_products
from fastml._runtime.blas import single_threaded_blas
from fastml._runtime.pool import checkpoint

_ROUNDING = 1e-9
_FEW_ROWS = 1500  # which HiGHS solves sooner than a start is found
_FIRST_ROWS, _FIRST_COLUMNS = 300, 64
# Presolving takes longer than solving a program with few constraints or few variables.
_OPTIONS = {"presolve": False, "dual_feasibility_tolerance": _ROUNDING}


class _Standardised:
    """The rows that count, with a column for the intercept, and all of about unit size.

    HiGHS's tolerances are absolute.
    """

    def __init__(
        self, X: Any, y: np.ndarray, weights: np.ndarray, fit_intercept: bool, alpha: float = 0.0
    ) -> None:
        if not weights.all():
            X, y, weights = X[weights > 0], y[weights > 0], weights[weights > 0]
        self.shares, ones = weights / weights.mean(), np.ones(len(y))
        self.design = design = centred_design(X, ones, fit_intercept)
        refuse_tiny_columns(design, ones, alpha)
        self.fit_intercept, self.middle = fit_intercept, float(np.median(y)) * fit_intercept
        gaps = abs(y - self.middle)
        self.size = float(np.median(gaps[gaps > 0])) if gaps.any() else 1.0
        self.targets = (y - self.middle) / self.size
        sizes = np.sqrt(design.column_moments(ones)[1] / len(y))
        self.scales = np.append(np.where(sizes > 0, sizes, 1), 1)
        # HiGHS takes what is left of such columns for zeros.
        self.is_lost = is_lost_in_products(design, ones, len(y) * sizes.max() ** 2)
        constant = ones[:, None] * fit_intercept
        if design.is_sparse:
            self.rows = sparse.hstack([design.as_scipy(), sparse.csr_array(constant)], "csr", float)
            self.rows.data /= self.scales[self.rows.indices]
        else:
            self.rows = np.hstack([design.dense_block(0, len(y)), constant])
            self.rows /= self.scales

    def fit(self, parameters: np.ndarray, n_iter: int, converged: bool) -> Fit:
        coef = parameters * self.size / self.scales + 0.0  # no negative zeros
        intercept = coef[-1] * self.fit_intercept + self.middle - self.design.origin @ coef[:-1]
        return Fit(coef[:-1], intercept, n_iter, converged and not self.is_lost)


def _maximise(gains: Any, columns: Any, totals: Any, bounds: Any, options: Any) -> Any:
    """Maximise gains @ x within the bounds, subject to x @ columns == totals."""
    from scipy.optimize import linprog  # slow to import

    checkpoint()
    result = linprog(-gains, None, None, columns.T, totals, bounds, options=_OPTIONS | options)
    if result.x is None:
        raise ValueError(f"HiGHS found no solution: {result.message}")
    return result


def _greatest(values: np.ndarray, count: int) -> np.ndarray:
    """Return the positions of at most `count` of the greatest values."""
    return np.argpartition(-values, min(count, len(values) - 1))[:count]


@single_threaded_blas()
def fit_quantile(
    X: Any,
    y: np.ndarray,
    weights: np.ndarray,
    quantile: float,
    alpha: float,
    fit_intercept: bool,
    options: Mapping[str, Any],
) -> Fit:
    """Minimise the mean pinball loss plus alpha |coef|.

    Rows on one side of the fit lose as much as their mean does. So groups of rows stand in for
    them, and are split until none has rows on both sides (Park and Klabjan, 2016). Columns join
    until none that is left out wants to.
    """
    data, n_iter = _Standardised(X, y, weights, fit_intercept, alpha), 0
    slack = np.append(alpha * len(data.shares) / data.scales[:-1], 0)
    if len(data.shares) > _FEW_ROWS:
        groups, is_used = _quantile_start(data, quantile, alpha, slack)
    else:  # each row by itself, and each column that any duals could make pull hard enough
        groups = np.arange(len(data.shares))
        is_used = max(quantile, 1 - quantile) * data.shares @ abs(data.rows) > slack
    is_used[-1] = True
    while True:
        masses = np.bincount(groups, data.shares)
        rows = data.rows if is_used.all() else data.rows[:, is_used]
        within = data.shares / masses[groups]
        means = sparse.csc_array((within, groups, np.arange(len(groups) + 1))).tocsr()
        program = sparse.csr_array(means @ rows), means @ data.targets, masses, slack[is_used]
        coef, duals, result = _solve_quantile(*program, quantile, dict(options))
        residuals, n_iter = data.targets - rows @ coef, n_iter + result.nit
        excess = abs(duals[groups] * within @ data.rows) - slack
        is_above, is_below = residuals > _ROUNDING, residuals < -_ROUNDING
        is_mixed = (np.bincount(groups, is_above) > 0) & (np.bincount(groups, is_below) > 0)
        if not result.success or not (is_mixed.any() or (excess[~is_used] > 1e-7).any()):
            parameters = np.zeros(len(slack))
            parameters[is_used] = coef
            return data.fit(parameters, n_iter, result.success)
        _admit(is_used, excess, slack)
        if is_mixed.any():
            gaps = np.where(is_mixed[groups], abs(residuals), np.inf)
            groups = _regrouped(2 * groups + (is_above & is_mixed[groups]), gaps, len(masses) // 2)


def _solve_quantile(
    rows: Any, targets: Any, masses: Any, slack: Any, quantile: float, options: Any
) -> tuple[np.ndarray, np.ndarray, Any]:
    """Return the coefficients and the rows' duals, from the program with fewer constraints."""
    (n, d), limits = rows.shape, np.outer(masses, [quantile - 1, quantile])
    if d <= n:
        columns = sparse.vstack([rows, sparse.eye_array(d, format="csr")])
        bounds = np.vstack([limits, np.outer(slack, [-1, 1])])
        result = _maximise(np.append(targets, np.zeros(d)), columns, np.zeros(d), bounds, options)
        return -result.eqlin.marginals, result.x[:n], result
    # Coefficients and residuals are each the difference of two positive parts.
    parts = sparse.hstack([rows, sparse.eye_array(n, format="csr")]).T
    costs = np.concatenate([slack, limits[:, 1], slack, -limits[:, 0]])
    options = {"presolve": True} | options  # it drops the many columns that others dominate
    result = _maximise(-costs, sparse.vstack([parts, -parts]), targets, (0, None), options)
    return result.x[:d] - result.x[d + n :][:d], result.eqlin.marginals, result


def _quantile_start(
    data: _Standardised, quantile: float, alpha: float, slack: Any
) -> tuple[Any, Any]:
    """Return each row's group and the mask of the columns to try, from an approximate fit."""
    n, d = data.design.n_rows, data.design.n_columns
    # A far outlier pulls no harder than a near one, but would swamp the tolerance.
    targets, loss = data.targets.clip(-1e3, 1e3), pinball_loss(quantile)
    objective = RowLoss(data.design, loss, targets, data.shares, data.fit_intercept)
    found = minimise_kinked(objective, penalty_on(d, alpha * n, 0), np.zeros(d + 1), 1e-3, 50)
    residuals, is_used = objective.residuals(found.coef), np.append(found.coef[:-1] != 0, True)
    groups = _regrouped(1 * (residuals > 0), abs(residuals), 3 * is_used.sum() + 100)
    _admit(is_used, abs(found.point.state[0] @ data.rows) - slack, slack)
    return groups, is_used


def _admit(is_used: np.ndarray, excess: np.ndarray, slack: np.ndarray) -> None:
    """Mark the columns whose pull nearly exceeds their penalty, at most doubling those in use."""
    is_near = ~is_used & (excess > -0.2 * slack)
    room = min(is_near.sum(), max(is_used.sum(), _FIRST_COLUMNS))
    is_used[_greatest(np.where(is_near, excess, -np.inf), room)] = True


def _regrouped(groups: np.ndarray, gaps: np.ndarray, count: int) -> np.ndarray:
    """Give the `count` rows of the least gaps each a group, and number all the groups from zero."""
    near = _greatest(-gaps, count)
    groups[near] = groups.max() + 1 + np.arange(len(near))
    return (np.cumsum(np.bincount(groups) > 0) - 1)[groups]


@single_threaded_blas()
def fit_chebyshev(
    X: Any, y: np.ndarray, weights: np.ndarray, fit_intercept: bool
) -> tuple[Fit, float]:
    """Minimise the largest error, which is returned, on a growing set of the worst rows.

    Each round corrects the last fit in units of its errors, so tiny errors are minimised too.
    """
    data = _Standardised(X, y, weights, fit_intercept)
    parameters, errors, n_iter = np.zeros(len(data.scales)), data.targets, 0
    is_taken, least_unit = np.zeros(len(errors), bool), 1e-13 * abs(errors).max() + 1e-300
    while True:
        room = max(4 * len(parameters), int(is_taken.sum()) // 2, _FIRST_ROWS)
        is_taken[_greatest(np.where(is_taken, -1, abs(errors)), room)] = True
        rows, unit = data.rows[is_taken], max(abs(errors).max(), least_unit)
        level, join = (
            np.ones((rows.shape[0], 1)),
            sparse.bmat if sparse.issparse(rows) else np.block,
        )
        result = _maximise(
            np.append(errors[is_taken], -errors[is_taken]) / unit,
            join([[rows, level], [-rows, level]]),
            np.arange(len(parameters) + 1) == len(parameters),
            (0, None),
            {},
        )
        parameters -= unit * result.eqlin.marginals[:-1]
        errors, n_iter = data.targets - data.rows @ parameters, n_iter + result.nit
        worst, bound = abs(errors).max(), abs(errors[is_taken]).max()
        is_sharp = worst > 1e-3 * unit or unit == least_unit
        if not result.success or (is_sharp and worst <= bound + _ROUNDING * unit):
            return data.fit(parameters, n_iter, result.success), float(worst * data.size)
