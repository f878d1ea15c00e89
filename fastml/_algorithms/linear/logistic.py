"""Logistic regression: the solver's start, and what an unpenalised fit has to report."""

from functools import partial
from typing import Any, NamedTuple

import numpy as np

from fastml._algorithms.linear.design import Design, centred_design, refuse_tiny_columns
from fastml._algorithms.linear.fits import Settings
from fastml._algorithms.linear.inference import Inference, likelihood_errors
from fastml._algorithms.linear.losses import named_loss, penalty_on
from fastml._algorithms.linear.newton import Point, Solution, cholesky_solver
from fastml._algorithms.linear.objectives import RowLoss
from fastml._algorithms.linear.softmax import Softmax
from fastml._algorithms.linear.spikes import LOST, fit_beside_spikes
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


class _Judged:
    """What an unpenalised fit asks of the rows, besides their loss."""

    design: Design
    weights: np.ndarray
    codes: np.ndarray

    def _scores(self, parameters: np.ndarray) -> np.ndarray:
        table = parameters.reshape(self.design.n_columns + 1, -1)
        return (self.design.times(table[:-1]) + table[-1])[self.weights > 0]

    def is_separated_by(self, parameters: np.ndarray) -> bool:
        """Return whether these parameters label every row of any weight rightly."""
        scores = self._scores(parameters)
        said = scores[:, 0] > 0 if scores.shape[1] == 1 else scores.argmax(axis=1)
        return bool((said == self.codes[self.weights > 0]).all())

    def greatest_score(self, parameters: np.ndarray) -> float:
        """Return the greatest size of a score of those rows, as if they had no spikes."""
        spikes = np.broadcast_to(self.design.row_spikes, len(self.weights))[self.weights > 0]
        return float((abs(self._scores(parameters)).max(axis=1) / spikes).max())


class _TwoClasses(_Judged, RowLoss):
    def __init__(self, design: Design, codes: Any, weights: Any, fit_intercept: bool) -> None:
        super().__init__(design, named_loss("log_loss"), 2.0 * codes - 1, weights, fit_intercept)
        self.codes = codes

    def bends(self, point: Point) -> np.ndarray:
        return point.state[1]

    def full_hessian_steps(self) -> float:
        return self.hessian_steps()

    def full_hessian(self, point: Point) -> np.ndarray:
        return self.weighted_gram(self.bends(point))


class _ManyClasses(_Judged, Softmax):
    def full_hessian(self, point: Point) -> np.ndarray:
        return self.hessian(point, self.design, np.arange(point.gradient.size), 0.0)


def log_loss_of(
    design: Design, codes: np.ndarray, n_classes: int, weights: np.ndarray, fit_intercept: bool
) -> _TwoClasses | _ManyClasses:
    """Return the weighted log loss of some rows, as an objective."""
    if n_classes == 2:
        return _TwoClasses(design, codes, weights, fit_intercept)
    return _ManyClasses(design, codes, n_classes, weights, fit_intercept)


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
    design = centred_design(X, weights, settings.fit_intercept).compressed()
    refuse_tiny_columns(design, weights, sum(strengths))
    under = partial(log_loss_of, fit_intercept=settings.fit_intercept)

    def fit(design: Design, kept: np.ndarray) -> Logistic:
        totals = np.bincount(codes, kept, n_classes)
        return solve_logistic(under(design, codes, n_classes, kept), totals, strengths, settings)

    def loss(own: np.ndarray, found: Logistic) -> float:
        objective = under(design, codes, n_classes, own)
        return objective.evaluate(objective.start((found.coef, found.intercept), 0.0)).value

    return fit_beside_spikes(design, weights, codes, sum(strengths), fit, loss)


def solve_logistic(
    objective: Any, totals: np.ndarray, strengths: tuple[float, float], settings: Settings
) -> Logistic:
    """Minimise a log loss whose classes have these total weights. Hold BLAS to one thread."""
    priors = np.log(np.maximum(totals, 1e-12 * totals.sum())) * settings.fit_intercept
    if len(totals) == 2:
        start = objective.start(settings.start, priors[1] - priors[0])
    else:
        table = objective.start(settings.start, priors).reshape(-1, len(totals))
        balanced = slice(-1 if strengths[0] else 0, None)
        table[balanced] -= table[balanced].mean(axis=1, keepdims=True)
        start = table.ravel()

    penalty = penalty_on(objective.design.n_columns, *strengths, objective.n_outputs)
    found = minimise(objective, penalty, start, settings.tol, settings.max_iter, settings.advance)
    coef, intercept = objective.unshifted(found.coef)
    if len(totals) > 2:
        intercept -= intercept.mean()
    findings = (False, None) if any(strengths) else _examine(objective, found)
    is_hidden = (
        len(totals) > 2
        and objective.design.spike > LOST
        and objective.full_hessian_steps() == np.inf
    )  # a spike can tie classes together, which only the Hessian of them all shows
    return Logistic(coef, intercept, found.n_iter, found.converged and not is_hidden, *findings)


def _examine(objective: Any, found: Solution) -> tuple[bool, Inference | None]:
    """Return whether the likelihood has no maximum, and the standard errors if it has one."""
    if objective.is_separated_by(found.coef):
        return True, None
    if objective.full_hessian_steps() > _INFERENCE_STEPS:
        return False, None

    estimates, gradient = np.column_stack(objective.unshifted(found.coef)), found.point.gradient
    hessian = objective.full_hessian(found.point)
    if objective.n_outputs > 1:
        others = np.flatnonzero(np.arange(found.coef.size) % objective.n_outputs)
        hessian, gradient = hessian[np.ix_(others, others)], gradient[others]
        estimates = estimates[1:] - estimates[0]
    # Where only some rows are separated, Newton's method still moves their scores by about one
    # at each step, although the loss has stopped falling.
    step = cholesky_solver(hessian.copy(), 0.0)(gradient)
    is_flat = gradient @ step < 1e-4 * found.point.value
    is_separable = bool(found.converged and is_flat and objective.greatest_score(step) > 0.5)
    errors = likelihood_errors(hessian, objective.design.origin)
    return is_separable, Inference(estimates, errors, np.inf)
