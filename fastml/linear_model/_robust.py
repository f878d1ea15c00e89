"""Regression with other measures of error than the square."""

from typing import Any, ClassVar, Self

from fastml._algorithms.linear.fits import Settings
from fastml._algorithms.linear.huber import fit_huber
from fastml._algorithms.linear.programs import fit_chebyshev, fit_quantile
from fastml._protocol.estimator import fitting, warn_not_converged
from fastml._protocol.parameters import BOOLEAN, NONE, instance, integer, one_of, real
from fastml.linear_model._base import SPIKE_ADVICE, LinearRegressor, warn_if_short


class HuberRegressor(LinearRegressor):
    """Regression that squares small errors but not large ones, so outliers in y pull little.

    The scale that tells them apart is fitted with the coefficients (Owen, 2007).

    Parameters
    ----------
    epsilon : float, default=1.35
        The error, in units of `scale_`, beyond which a row is an outlier.
    alpha : float, default=1e-4
        The penalty is ``alpha * coef**2``.
    max_iter, warm_start, fit_intercept, tol : as for LogisticRegression

    Attributes
    ----------
    coef_ : ndarray of shape (n_features,)
    intercept_, scale_ : float
    outliers_ : ndarray of shape (n_samples,)
        Whether each training row is an outlier.
    n_iter_ : int

    Examples
    --------
    >>> from fastml.linear_model import HuberRegressor
    >>> X, y = [[0], [1], [2], [3], [4], [5], [6]], [0.1, 0.9, 2.1, 40, 4.1, 4.9, 6.1]
    >>> HuberRegressor().fit(X, y).coef_.round(1)
    array([1.])
    """

    _rules: ClassVar = {
        "epsilon": real(1),
        "max_iter": integer(0),
        "alpha": real(0),
        "warm_start": BOOLEAN,
        "fit_intercept": BOOLEAN,
        "tol": real(0),
    }

    def __init__(
        self,
        *,
        epsilon: float = 1.35,
        max_iter: int = 100,
        alpha: float = 1e-4,
        warm_start: bool = False,
        fit_intercept: bool = True,
        tol: float = 1e-5,
    ) -> None:
        self.epsilon = epsilon
        self.max_iter = max_iter
        self.alpha = alpha
        self.warm_start = warm_start
        self.fit_intercept = fit_intercept
        self.tol = tol

    @fitting
    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Fit the coefficients and the scale."""
        X, y, weights = self._check_data(X, y, sample_weight)
        settings = Settings(bool(self.fit_intercept), self.tol, self.max_iter, self._warm_start(1))
        fit, self.scale_, self.outliers_ = fit_huber(
            X, y, weights, self.epsilon, self.alpha, settings
        )
        warn_if_short(self, fit.converged)
        self.coef_, self.intercept_, self.n_iter_ = fit[:3]
        return self


class QuantileRegressor(LinearRegressor):
    """Regression of a quantile of y: ``mean(pinball loss) + alpha * |coef|``, solved exactly.

    At the median with alpha=0 this is least absolute deviations.

    Parameters
    ----------
    quantile : float, default=0.5
        The quantile to predict.
    alpha : float, default=1.0
        The strength of the L1 penalty.
    fit_intercept : bool, default=True
        Whether to fit an intercept.
    solver : str, default="highs"
        Any of scikit-learn's. HiGHS solves the linear program in each case.
    solver_options : dict, default=None
        HiGHS's options, as `scipy.optimize.linprog` takes them, for each of a few programs.

    Attributes
    ----------
    coef_ : ndarray of shape (n_features,)
    intercept_ : float
    n_iter_ : int

    Examples
    --------
    >>> from fastml.linear_model import QuantileRegressor
    >>> QuantileRegressor(alpha=0).fit([[0], [1], [2], [3], [4]], [0, 2, 90, 6, 8]).coef_.round(2)
    array([2.])
    """

    _rules: ClassVar = {
        "quantile": real(0, 1, "()"),
        "alpha": real(0),
        "fit_intercept": BOOLEAN,
        "solver": one_of("highs", "highs-ds", "highs-ipm", "interior-point", "revised simplex"),
        "solver_options": instance("a dict", dict) | NONE,
    }

    def __init__(
        self,
        *,
        quantile: float = 0.5,
        alpha: float = 1.0,
        fit_intercept: bool = True,
        solver: str = "highs",
        solver_options: dict[str, Any] | None = None,
    ) -> None:
        self.quantile = quantile
        self.alpha = alpha
        self.fit_intercept = fit_intercept
        self.solver = solver
        self.solver_options = solver_options

    @fitting
    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Solve the linear program."""
        data, options = self._check_data(X, y, sample_weight), self.solver_options or {}
        fit = fit_quantile(*data, self.quantile, self.alpha, bool(self.fit_intercept), options)
        if not fit.converged:
            warn_not_converged(
                self, f"HiGHS stopped early. Raise the limits in solver_options. {SPIKE_ADVICE}"
            )
        self.coef_, self.intercept_, self.n_iter_ = fit[:3]
        return self


class ChebyshevRegressor(LinearRegressor):
    """Regression that minimises the largest absolute error, solved exactly.

    Parameters
    ----------
    fit_intercept : bool, default=True
        Whether to fit an intercept.

    Attributes
    ----------
    coef_ : ndarray of shape (n_features,)
    intercept_ : float
    max_error_ : float
        The largest absolute error on the training rows.
    n_iter_ : int

    Examples
    --------
    >>> from fastml.linear_model import ChebyshevRegressor
    >>> round(ChebyshevRegressor().fit([[-1], [0], [1]], [1, 0, 1]).max_error_, 2)
    0.5
    """

    _rules: ClassVar = {"fit_intercept": BOOLEAN}

    def __init__(self, *, fit_intercept: bool = True) -> None:
        self.fit_intercept = fit_intercept

    @fitting
    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Solve the linear program. Only zero weights matter, as repeats change nothing."""
        X, y, weights = self._check_data(X, y, sample_weight)
        fit, self.max_error_ = fit_chebyshev(X, y, weights, bool(self.fit_intercept))
        if not fit.converged:
            warn_not_converged(
                self, f"HiGHS stopped early. Remove nearly collinear columns. {SPIKE_ADVICE}"
            )
        self.coef_, self.intercept_, self.n_iter_ = fit[:3]
        return self
