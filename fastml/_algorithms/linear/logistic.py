"""Logistic regression: the solver's start, and what an unpenalised fit has to report."""

from typing import Any, NamedTuple

import numpy as np

from fastml._algorithms.linear.design import centred_design
from fastml._algorithms.linear.fits import Settings
from fastml._algorithms.linear.inference import Inference, likelihood_errors
from fastml._algorithms.linear.losses import named_loss, penalty_on
from fastml._algorithms.linear.newton import Solution, cholesky_solver
from fastml._algorithms.linear.objectives import RowLoss
from fastml._algorithms.linear.softmax import Softmax
from fastml._algorithms.linear.working_set import minimise
from fastml._runtime.blas import single_threaded_blas

_INFERENCE_STEPS = 300  # the most that standard errors may cost


class Logistic(NamedTuple):
    """A fitted model. `inference` compares each class with the first, if there is no penalty."""

    coef: np.ndarray
    intercept: np.ndarray
    n_iter: int
    converged: bool
    is_separable: bool
    inference: Inference | None


@single_threaded_blas()
def fit_logistic(
    X: Any,
    codes: np.ndarray,
    n_classes: int,
    weights: np.ndarray,
    strengths: tuple[float, float],
    settings: Settings,
) -> Logistic:
    """Minimise the weighted log loss plus a penalty of the given L1 and L2 strengths."""
    fit_intercept = settings.fit_intercept
    design = centred_design(X, weights, fit_intercept).compressed()
    totals = np.bincount(codes, weights, n_classes)
    priors = np.log(np.maximum(totals, 1e-12 * totals.sum())) * fit_intercept
    objective: RowLoss | Softmax
    if n_classes == 2:
        objective = RowLoss(design, named_loss("log_loss"), 2.0 * codes - 1, weights, fit_intercept)
        start = objective.start(settings.start, priors[1] - priors[0])
    else:
        objective = Softmax(design, codes, n_classes, weights, fit_intercept)
        table = objective.start(settings.start, priors).reshape(-1, n_classes)
        balanced = slice(-1 if strengths[0] else 0, None)
        table[balanced] -= table[balanced].mean(axis=1, keepdims=True)
        start = table.ravel()

    penalty = penalty_on(design.n_columns, *strengths, objective.n_outputs)
    found = minimise(objective, penalty, start, settings.tol, settings.max_iter, settings.advance)
    coef, intercept = objective.unshifted(found.coef)
    if n_classes > 2:
        intercept -= intercept.mean()
    findings = (False, None) if any(strengths) else _examine(objective, found, codes)
    return Logistic(coef, intercept, found.n_iter, found.converged, *findings)


def _examine(objective: Any, found: Solution, codes: np.ndarray) -> tuple[bool, Inference | None]:
    """Return whether the likelihood has no maximum, and the standard errors if it has one."""
    design, k, is_counted = objective.design, objective.n_outputs, objective.weights > 0

    def scores(parameters: np.ndarray) -> np.ndarray:
        table = parameters.reshape(design.n_columns + 1, -1)
        return (design.times(table[:-1]) + table[-1])[is_counted]

    fitted = scores(found.coef)
    if ((fitted[:, 0] > 0 if k == 1 else fitted.argmax(axis=1)) == codes[is_counted]).all():
        return True, None
    if (objective.hessian_steps() if k == 1 else objective.full_hessian_steps()) > _INFERENCE_STEPS:
        return False, None

    estimates, gradient = np.column_stack(objective.unshifted(found.coef)), found.point.gradient
    if k == 1:
        hessian = objective.weighted_gram(found.point.state[1])
    else:
        others = np.flatnonzero(np.arange(found.coef.size) % k)
        hessian, gradient = objective.hessian(found.point, design, others, 0.0), gradient[others]
        estimates = estimates[1:] - estimates[0]
    # Where only some rows are separated, Newton's method still moves their scores by about one
    # at each step, although the loss has stopped falling.
    step = cholesky_solver(hessian.copy(), 0.0)(gradient)
    is_flat = gradient @ step < 1e-4 * found.point.value
    is_separable = bool(found.converged and is_flat and abs(scores(step)).max() > 0.5)
    return is_separable, Inference(estimates, likelihood_errors(hessian, design.origin), np.inf)
