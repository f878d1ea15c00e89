"""Poisson regression."""

from typing import Any

import numpy as np
from scipy.special import xlogy

from fastml._algorithms.linear.design import centred_design, refuse_tiny_columns
from fastml._algorithms.linear.fits import Fit, Settings
from fastml._algorithms.linear.losses import named_loss, penalty_on
from fastml._algorithms.linear.newton import minimise_smooth
from fastml._algorithms.linear.objectives import RowLoss
from fastml._algorithms.linear.spikes import spiked_columns, with_spikes
from fastml._runtime.blas import single_threaded_blas


def deviance(y: np.ndarray, means: Any, weights: np.ndarray) -> float:
    """Return half the weighted sum of the Poisson deviances."""
    with np.errstate(divide="ignore", invalid="ignore"):
        terms = np.fmax(y / means, 1e-300)  # a count of zero has no logarithm in it
        np.log(terms, out=terms)
    terms -= 1
    terms *= y
    terms += means
    terms *= weights
    return float(terms.sum())


@single_threaded_blas()
def fit_poisson(
    X: Any, y: np.ndarray, weights: np.ndarray, alpha: float, settings: Settings
) -> Fit:
    """Minimise half the mean Poisson deviance plus alpha |coef|**2 / 2."""
    design, total = centred_design(X, weights, settings.fit_intercept).compressed(), weights.sum()
    refuse_tiny_columns(design, weights, alpha)
    design = with_spikes(design, spiked_columns(design, weights, alpha * total))
    saturated = xlogy(y, y) - y
    # The last term keeps the value, which tolerances are relative to, above its rounding error.
    constant = weights @ (saturated + 1e-4 * (abs(saturated) + y))
    objective = RowLoss(
        design, named_loss("poisson"), y, weights, settings.fit_intercept, constant=constant
    )
    start = objective.start(settings.start, np.log(weights @ y / total))
    l2 = penalty_on(design.n_columns, 0, alpha * total).l2
    found = minimise_smooth(objective, l2, start, settings.tol, settings.max_iter, settings.advance)
    (coef,), (intercept,) = objective.unshifted(found.coef)
    return Fit(coef, intercept, found.n_iter, found.converged)
