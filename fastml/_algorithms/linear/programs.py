"""Regressions that are linear programs, solved by HiGHS on standardised data."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from scipy import sparse

from fastml._algorithms.linear.design import Design, centred_design
from fastml._algorithms.linear.fits import Fit


class _Standardised:
    """The rows that count, with a column for the intercept, and all of about unit size.

    HiGHS's tolerances are absolute.
    """

    def __init__(self, X: Any, y: np.ndarray, weights: np.ndarray, fit_intercept: bool) -> None:
        X, y, self.weights = (X[weights > 0], y[weights > 0], weights[weights > 0])
        design: Design = centred_design(X, self.weights, fit_intercept)
        self.origin, self.middle = design.origin, float(np.median(y)) * fit_intercept
        gaps = abs(y - self.middle)
        self.size = float(np.median(gaps) or gaps.max() or 1)
        self.targets = (y - self.middle) / self.size
        sizes = np.sqrt(design.column_moments(np.ones(len(y)))[1] / len(y))
        self.scales = np.append(np.where(sizes > 0, sizes, 1), 1)
        rows = design.as_scipy() if design.is_sparse else design.dense_block(0, len(y))
        constant = sparse.csr_array(np.full((len(y), 1), float(fit_intercept)))
        self.rows = sparse.hstack([sparse.csr_array(rows), constant], "csr", np.float64)
        self.rows.data /= self.scales[self.rows.indices]

    def fit(self, parameters: np.ndarray, n_iter: int, converged: bool) -> Fit:
        coef = parameters * self.size / self.scales + 0.0  # no negative zeros
        return Fit(coef[:-1], coef[-1] + self.middle - self.origin @ coef[:-1], n_iter, converged)


def _solve(costs: np.ndarray, options: Mapping[str, Any], **program: Any) -> Any:
    from scipy.optimize import linprog  # slow to import

    # Presolving takes longer than solving a program with few constraints or few variables.
    result = linprog(costs, options={"presolve": False, **options}, **program)
    if result.x is None:
        raise ValueError(f"HiGHS found no solution: {result.message}")
    return result


def fit_quantile(
    X: Any,
    y: np.ndarray,
    weights: np.ndarray,
    quantile: float,
    alpha: float,
    fit_intercept: bool,
    options: Mapping[str, Any],
) -> Fit:
    """Minimise the mean pinball loss plus alpha |coef|, through the dual program.

    That has a constraint for each column instead of each row, whose multipliers are the answer.
    """
    data = _Standardised(X, y, weights, fit_intercept)
    shares, n_parameters = data.weights / data.weights.mean(), len(data.scales)
    slack = np.append(alpha * len(shares) / data.scales[:-1], 0)
    result = _solve(
        np.append(-data.targets, np.zeros(n_parameters)),
        options,
        A_eq=sparse.hstack([data.rows.T, sparse.eye_array(n_parameters)]),
        b_eq=np.zeros(n_parameters),
        bounds=np.vstack([np.outer(shares, [quantile - 1, quantile]), np.outer(slack, [-1, 1])]),
    )
    return data.fit(-result.eqlin.marginals, result.nit, result.success)


def fit_chebyshev(
    X: Any, y: np.ndarray, weights: np.ndarray, fit_intercept: bool
) -> tuple[Fit, float]:
    """Minimise the largest error, which is returned, on a growing set of the worst rows."""
    data = _Standardised(X, y, weights, fit_intercept)
    n_parameters, n_iter = len(data.scales), 0
    errors, bound, is_taken = abs(data.targets), -1.0, np.zeros(len(data.targets), bool)
    while (waiting := np.flatnonzero((errors > bound + 1e-9) & ~is_taken)).size:
        room = max(4 * n_parameters, int(is_taken.sum()) // 2)
        is_taken[waiting[np.argsort(-errors[waiting], kind="stable")[:room]]] = True
        rows, targets = data.rows[is_taken], data.targets[is_taken]
        level = sparse.csr_array(-np.ones((len(targets), 1)))
        result = _solve(
            np.append(np.zeros(n_parameters), 1),
            {},
            A_ub=sparse.block_array([[rows, level], [-rows, level]]),
            b_ub=np.append(targets, -targets),
            bounds=(None, None),
        )
        parameters, bound, n_iter = result.x[:-1], result.x[-1], n_iter + result.nit
        errors = abs(data.targets - data.rows @ parameters)
    parameters[-1] *= fit_intercept
    return data.fit(parameters, n_iter, result.success), float(errors.max() * data.size)
