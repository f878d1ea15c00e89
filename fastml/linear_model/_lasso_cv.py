"""The lasso that chooses its own penalty."""

from typing import Any, ClassVar, Self

from fastml._algorithms.linear import lasso
from fastml._algorithms.linear.fits import Settings
from fastml._protocol.cross_validation import SPLITTER, fold_weights
from fastml._protocol.estimator import fitting
from fastml._protocol.parameters import BOOLEAN, N_JOBS
from fastml._runtime.progress import progress_bar
from fastml.linear_model._base import LinearRegressor, warn_if_short
from fastml.linear_model._lasso import Lasso
from fastml.linear_model._lasso_path import GRID_RULES, SOLVER_RULES, alpha_grid, lasso_path


class LassoCV(LinearRegressor):
    """The lasso, with the penalty chosen by cross-validation along a path.

    Parameters
    ----------
    eps : float, default=1e-3
        The smallest penalty as a share of the largest, at which all coefficients are zero.
    alphas : int or array-like, default=100
        How many penalties to try, or which.
    cv : int, splitter or iterable of splits, default=None
        The folds. None means five.
    verbose : bool, default=False
        Whether to show a progress bar.
    n_jobs : int, default=None
        The number of threads. None uses every core.
    fit_intercept, max_iter, tol, positive : as for Lasso
    precompute, copy_X, random_state, selection : as for Lasso

    Attributes
    ----------
    alpha_ : float
        The penalty of least mean error over the folds.
    alphas_ : ndarray of shape (n_alphas,)
    mse_path_ : ndarray of shape (n_alphas, n_folds)
    coef_, intercept_, dual_gap_, n_iter_ : as for Lasso

    Examples
    --------
    >>> import numpy as np
    >>> from fastml.linear_model import LassoCV
    >>> X = np.random.default_rng(0).normal(size=(50, 4))
    >>> LassoCV().fit(X, 3 * X[:, 2]).coef_.round(1)
    array([0., 0., 3., 0.])
    """

    _rules: ClassVar = (
        SOLVER_RULES | GRID_RULES | {"fit_intercept": BOOLEAN, "cv": SPLITTER, "n_jobs": N_JOBS}
    )
    path = staticmethod(lasso_path)

    def __init__(
        self,
        *,
        eps: float = 1e-3,
        alphas: Any = 100,
        fit_intercept: bool = True,
        precompute: Any = "auto",
        max_iter: int = 1000,
        tol: float = 1e-4,
        copy_X: bool = True,
        cv: Any = None,
        verbose: int = False,
        n_jobs: int | None = None,
        positive: bool = False,
        random_state: Any = None,
        selection: str = "cyclic",
    ) -> None:
        self.eps = eps
        self.alphas = alphas
        self.fit_intercept = fit_intercept
        self.precompute = precompute
        self.max_iter = max_iter
        self.tol = tol
        self.copy_X = copy_X
        self.cv = cv
        self.verbose = verbose
        self.n_jobs = n_jobs
        self.positive = positive
        self.random_state = random_state
        self.selection = selection

    @fitting
    def fit(self, X: Any, y: Any, sample_weight: Any = None, groups: Any = None) -> Self:
        """Choose the penalty, and fit all the rows with it. `groups` goes to the splitter."""
        X, y, weights = self._check_data(X, y, sample_weight)
        intercept, folds = bool(self.fit_intercept), fold_weights(self.cv, X, y, weights, groups)
        alphas = alpha_grid(self.alphas, self.eps, X, y[:, None], weights, intercept, self.positive)
        with progress_bar(
            self.verbose, type(self).__name__, len(folds) * len(alphas), "fit"
        ) as bar:
            settings = Settings(intercept, self.tol, self.max_iter, None, bar)
            errors, converged = lasso.validate_path(X, y, folds, alphas, self.positive, settings)
        warn_if_short(self, converged)
        self.alphas_, self.mse_path_ = alphas, errors
        self.alpha_ = float(alphas[errors.mean(axis=1).argmin()])
        shared = "fit_intercept", "max_iter", "tol", "positive"
        model = Lasso(self.alpha_, **{name: getattr(self, name) for name in shared}).fit(
            X, y, weights
        )
        self.coef_, self.intercept_ = model.coef_, model.intercept_
        self.dual_gap_, self.n_iter_ = model.dual_gap_, model.n_iter_
        return self
