"""Regression for counts."""

from typing import Any, ClassVar, Self

import numpy as np

from fastml._algorithms.linear.fits import Settings
from fastml._algorithms.linear.poisson import deviance, fit_poisson
from fastml._protocol.ecosystem import Tags
from fastml._protocol.estimator import fitted, fitting
from fastml._protocol.parameters import BOOLEAN, POSITIVE, VERBOSE, integer, one_of, real
from fastml._protocol.targets import check_targets, check_weights
from fastml._runtime.progress import progress_bar
from fastml.linear_model._base import LinearRegressor, warn_if_short


def _check_counts(y: np.ndarray, weights: np.ndarray) -> None:
    if y.min() < 0 or not y[weights > 0].any():
        raise ValueError("y must hold counts or rates: none negative, and not all zero.")


class PoissonRegressor(LinearRegressor):
    """Regression of counts or rates, whose mean is ``exp(X @ coef_ + intercept_)``.

    It minimises ``mean(deviance) / 2 + alpha * coef**2 / 2``. For counts over different exposures,
    fit counts / exposure with the exposure as `sample_weight`.

    Parameters
    ----------
    alpha : float, default=1.0
        The strength of the penalty.
    solver : {"lbfgs", "newton-cholesky"}, default="lbfgs"
        Accepted for compatibility: the answer is the same, and the fastest method is used.
    fit_intercept, max_iter, tol, warm_start, verbose : as for LogisticRegression

    Attributes
    ----------
    coef_ : ndarray of shape (n_features,)
    intercept_ : float
    n_iter_ : int

    Examples
    --------
    >>> from fastml.linear_model import PoissonRegressor
    >>> PoissonRegressor(alpha=0).fit([[0], [1], [2]], [1, 2, 4]).predict([[3]]).round(2)
    array([8.])
    """

    _rules: ClassVar = {
        "alpha": real(0),
        "fit_intercept": BOOLEAN,
        "solver": one_of("lbfgs", "newton-cholesky"),
        "max_iter": integer(1),
        "tol": POSITIVE,
        "warm_start": BOOLEAN,
        "verbose": VERBOSE,
    }

    def __init__(
        self,
        *,
        alpha: float = 1.0,
        fit_intercept: bool = True,
        solver: str = "lbfgs",
        max_iter: int = 100,
        tol: float = 1e-4,
        warm_start: bool = False,
        verbose: int = 0,
    ) -> None:
        self.alpha = alpha
        self.fit_intercept = fit_intercept
        self.solver = solver
        self.max_iter = max_iter
        self.tol = tol
        self.warm_start = warm_start
        self.verbose = verbose

    @fitting
    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Minimise the penalised deviance."""
        X, y, weights = self._check_data(X, y, sample_weight)
        _check_counts(y, weights)
        with progress_bar(self.verbose, type(self).__name__, None, "iteration") as advance:
            start = self._warm_start(1)
            settings = Settings(bool(self.fit_intercept), self.tol, self.max_iter, start, advance)
            fit = fit_poisson(X, y, weights, self.alpha, settings)
        warn_if_short(self, fit.converged)
        self.coef_, self.intercept_, self.n_iter_ = fit[:3]
        return self

    @fitted
    def predict(self, X: Any) -> np.ndarray:
        """Return each row's expected count."""
        return np.exp(self._scores(X))

    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """Return D squared: the share of the deviance from the mean that the model explains."""
        predicted = self.predict(X)
        y, weights = check_targets(y, len(predicted)), check_weights(sample_weight, len(predicted))
        _check_counts(y, weights)
        left, total = (
            deviance(y, mean, weights) for mean in (predicted, np.average(y, weights=weights))
        )
        return float(1 - left / total) if total > 0 else float(left <= 0)

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.target_tags.positive_only = True
        return tags
