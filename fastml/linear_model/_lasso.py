"""Least squares with an L1 penalty."""

from functools import partial
from typing import Any, ClassVar, Self

import numpy as np
from scipy import sparse

from fastml._algorithms.linear import lasso
from fastml._algorithms.linear.fits import Settings
from fastml._protocol.ecosystem import MultiOutputMixin
from fastml._protocol.estimator import fitted, fitting
from fastml._protocol.parameters import BOOLEAN, real
from fastml.linear_model._base import LinearRegressor, warn_if_short
from fastml.linear_model._lasso_path import SOLVER_RULES, lasso_path

_LASSO_RULES = SOLVER_RULES | {"alpha": real(0), "fit_intercept": BOOLEAN, "warm_start": BOOLEAN}


class ElasticNet(MultiOutputMixin, LinearRegressor):
    """Least squares with both an L1 and an L2 penalty.

    It minimises
    ``mean(error**2) / 2 + alpha * (l1_ratio * |coef| + (1 - l1_ratio) * coef**2 / 2)``.

    Parameters
    ----------
    alpha : float, default=1.0
        The strength of the penalty.
    l1_ratio : float, default=0.5
        The share of it that is L1.
    fit_intercept : bool, default=True
        Whether to fit an intercept, which is not penalised.
    max_iter : int, default=1000
        The most sweeps over the columns, or working sets for wide data.
    tol : float, default=1e-4
        The fit ends when its duality gap is at most this share of the objective.
    warm_start : bool, default=False
        Whether to start from the last fit.
    positive : bool, default=False
        Whether to keep the coefficients from being negative.
    precompute, copy_X, random_state, selection : any
        Accepted for compatibility: the answer is the same, and the fastest method is used.

    Attributes
    ----------
    coef_ : ndarray of shape (n_features,) or (n_targets, n_features)
    intercept_ : float or ndarray of shape (n_targets,)
    dual_gap_ : float or ndarray of shape (n_targets,)
        A bound on how far the objective is above its minimum.
    n_iter_ : int or list of int

    Examples
    --------
    >>> from fastml.linear_model import ElasticNet
    >>> ElasticNet(alpha=1).fit([[-1], [1]], [-2, 2]).coef_.round(2)
    array([1.])
    """

    _rules: ClassVar = _LASSO_RULES | {"l1_ratio": real(0, 1)}
    path: Any = staticmethod(partial(lasso_path, l1_ratio=0.5))

    def __init__(
        self,
        alpha: float = 1.0,
        *,
        l1_ratio: float = 0.5,
        fit_intercept: bool = True,
        precompute: Any = False,
        max_iter: int = 1000,
        copy_X: bool = True,
        tol: float = 1e-4,
        warm_start: bool = False,
        positive: bool = False,
        random_state: Any = None,
        selection: str = "cyclic",
    ) -> None:
        self.alpha = alpha
        self.l1_ratio = l1_ratio
        self.fit_intercept = fit_intercept
        self.precompute = precompute
        self.max_iter = max_iter
        self.copy_X = copy_X
        self.tol = tol
        self.warm_start = warm_start
        self.positive = positive
        self.random_state = random_state
        self.selection = selection

    @fitting
    def fit(self, X: Any, y: Any, sample_weight: Any = None, check_input: bool = True) -> Self:
        """Fit each column of y. The input is checked whatever `check_input` says."""
        X, y, weights = self._check_data(X, y, sample_weight, multi_output=True)
        Y, total = y.reshape(len(y), -1), weights.sum()
        start, strengths = self._warm_start(Y.shape[1]), np.array([self.alpha * total])
        settings = Settings(bool(self.fit_intercept), self.tol, self.max_iter, start)
        path = lasso.lasso_path(X, Y, weights, strengths, self.l1_ratio, self.positive, settings)
        warn_if_short(self, path.converged.all())
        kept = (0, 0) if Y.shape[1] == 1 else 0
        self.coef_, self.dual_gap_ = path.coefs[kept], path.gaps[kept] / total
        self.intercept_ = path.intercepts[(0, 0) if y.ndim == 1 else 0]
        self.n_iter_ = path.n_iters[kept].tolist()
        return self

    @property
    @fitted
    def sparse_coef_(self) -> Any:
        """`coef_` as a sparse matrix."""
        return sparse.csr_array(np.atleast_2d(self.coef_))


class Lasso(ElasticNet):
    """Least squares with an L1 penalty: ``mean(error**2) / 2 + alpha * |coef|``.

    Parameters
    ----------
    alpha : float, default=1.0
        The strength of the penalty.
    fit_intercept, max_iter, tol, warm_start, positive : as for ElasticNet
    precompute, copy_X, random_state, selection : as for ElasticNet

    Attributes
    ----------
    coef_, intercept_, dual_gap_, n_iter_ : as for ElasticNet

    Examples
    --------
    >>> from fastml.linear_model import Lasso
    >>> Lasso(alpha=0.5).fit([[-1, 0.1], [1, -0.1]], [-2, 2]).coef_.round(2)
    array([1.5, 0. ])
    """

    _rules: ClassVar = _LASSO_RULES
    l1_ratio = 1.0
    path = staticmethod(lasso_path)

    def __init__(
        self,
        alpha: float = 1.0,
        *,
        fit_intercept: bool = True,
        precompute: Any = False,
        copy_X: bool = True,
        max_iter: int = 1000,
        tol: float = 1e-4,
        warm_start: bool = False,
        positive: bool = False,
        random_state: Any = None,
        selection: str = "cyclic",
    ) -> None:
        self.alpha = alpha
        self.fit_intercept = fit_intercept
        self.precompute = precompute
        self.copy_X = copy_X
        self.max_iter = max_iter
        self.tol = tol
        self.warm_start = warm_start
        self.positive = positive
        self.random_state = random_state
        self.selection = selection
