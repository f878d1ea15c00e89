"""Least squares, with and without a ridge penalty."""

from typing import Any, ClassVar, Self

import numpy as np

from fastml._algorithms.linear.fits import LeastSquares, Settings
from fastml._algorithms.linear.least_squares import fit_least_squares
from fastml._protocol.ecosystem import MultiOutputMixin, Tags, compute_sample_weight
from fastml._protocol.estimator import fitted, fitting, warn_not_converged
from fastml._protocol.inputs import check_features
from fastml._protocol.parameters import (
    ARRAY,
    BOOLEAN,
    CLASS_WEIGHT,
    N_JOBS,
    NONE,
    RANDOM_STATE,
    integer,
    one_of,
    real,
)
from fastml._protocol.targets import check_label_columns, check_weights, class_weights
from fastml.linear_model._base import (
    SPIKE_ADVICE,
    LinearClassifier,
    LinearRegressor,
    warn_of_lost_columns,
)
from fastml.linear_model._summary import SummaryMixin

_SHARED_RULES = {"fit_intercept": BOOLEAN, "copy_X": BOOLEAN, "tol": real(0), "positive": BOOLEAN}
_RIDGE_RULES = _SHARED_RULES | {
    "alpha": real(0) | ARRAY,
    "max_iter": integer(1) | NONE,
    "solver": one_of("auto", "svd", "cholesky", "lsqr", "sparse_cg", "sag", "saga", "lbfgs"),
    "random_state": RANDOM_STATE,
}


def _solve(model: Any, X: Any, y: Any, weights: Any, l2: Any, max_iter: int | None) -> LeastSquares:
    settings = Settings(bool(model.fit_intercept), model.tol, max_iter or 10 * min(X.shape) + 1000)
    found = fit_least_squares(X, y.reshape(len(y), -1), weights, l2, model.positive, settings)
    if not found.fit.converged and found.method == "cholesky":
        warn_of_lost_columns(model)
    elif not found.fit.converged:
        warn_not_converged(
            model,
            f"it stopped short of tol={model.tol:g} after {found.fit.n_iter} iterations. Raise "
            f"tol, or use Ridge with a larger alpha or max_iter. {SPIKE_ADVICE}",
        )
    return found


class _RidgeMixin:
    """What ridge regression and classification share."""

    alpha: Any
    max_iter: int | None

    def _fit_ridge(self, X: Any, y: np.ndarray, weights: np.ndarray) -> None:
        l2 = self._penalties(y.size // len(y), X.shape[1])
        self._keep(_solve(self, X, y, weights, l2, self.max_iter), y.ndim == 1)

    def _penalties(self, n_targets: int, n_features: int) -> np.ndarray:
        alpha = np.asarray(self.alpha, float)
        l2 = alpha.reshape(-1, 1) if alpha.shape == (n_targets,) else np.atleast_2d(alpha)
        if l2.ndim > 2 or len(l2) not in (1, n_targets) or l2.shape[1] not in (1, n_features):
            raise ValueError(
                f"alpha must be one number, or one for each of {n_targets} targets, or for each of "
                f"{n_features} features, or a matrix of targets by features; got shape "
                f"{alpha.shape}."
            )
        if not (np.isfinite(l2).all() and l2.min() >= 0):
            raise ValueError("alpha must be finite and not negative.")
        return l2

    def _keep(self, found: LeastSquares, is_single: bool) -> None:
        coef, intercept, n_iter, _ = found.fit
        self.coef_ = coef[0] if len(coef) == 1 else coef
        self.intercept_ = intercept[0] if is_single else intercept
        self.n_iter_, self.solver_ = np.full(len(coef), n_iter), found.method


class LinearRegression(SummaryMixin, MultiOutputMixin, LinearRegressor):
    """Ordinary least squares, with standard errors from `summary`.

    Where columns are collinear, the coefficients are the shortest that fit best. No column counts
    as collinear for being small in scale.

    Parameters
    ----------
    fit_intercept : bool, default=True
        Whether to fit an intercept.
    copy_X : bool, default=True
        Accepted for compatibility: X is never changed.
    tol : float, default=1e-6
        The accuracy of the iterative solver, which only large sparse problems use.
    n_jobs : int, default=None
        The number of threads. None uses every core.
    positive : bool, default=False
        Whether to keep the coefficients from being negative.

    Attributes
    ----------
    coef_ : ndarray of shape (n_features,) or (n_targets, n_features)
    intercept_ : float or ndarray of shape (n_targets,)
    rank_ : int
        The rank of the centred X, after a direct solve.
    singular_ : ndarray of shape (min(X.shape),)
        Its singular values.

    Examples
    --------
    >>> from fastml.linear_model import LinearRegression
    >>> model = LinearRegression().fit([[0], [1], [2], [3]], [1, 3, 4, 8])
    >>> model.coef_.round(2), model.summary().p_value.round(3)
    (array([2.2]), array([0.035, 0.471]))
    """

    _rules: ClassVar = _SHARED_RULES | {"n_jobs": N_JOBS}
    _summary_needs = "more rows than columns, positive=False, and dense X if there are thousands"

    def __init__(
        self,
        *,
        fit_intercept: bool = True,
        copy_X: bool = True,
        tol: float = 1e-6,
        n_jobs: int | None = None,
        positive: bool = False,
    ) -> None:
        self.fit_intercept = fit_intercept
        self.copy_X = copy_X
        self.tol = tol
        self.n_jobs = n_jobs
        self.positive = positive

    @fitting
    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Minimise the weighted sum of squared errors."""
        X, y, weights = self._check_data(X, y, sample_weight, multi_output=True)
        self._keep(_solve(self, X, y, weights, np.zeros((1, 1)), None), y.ndim == 1)
        return self

    def _keep(self, found: LeastSquares, is_single: bool) -> None:
        self.coef_, self.intercept_ = (part[0] if is_single else part for part in found.fit[:2])
        if found.rank is not None:
            self.rank_, self.singular_ = found.rank, found.singular_values
        self._keep_inference(found.inference, is_single)


class Ridge(_RidgeMixin, MultiOutputMixin, LinearRegressor):
    """Least squares with an L2 penalty: ``sum(weight * error**2) + sum(alpha * coef**2)``.

    Parameters
    ----------
    alpha : float or array-like, default=1.0
        The penalty: one number, one for each target, or one for each feature. If there are as many
        targets as features, give those for features the shape (1, n_features).
    fit_intercept : bool, default=True
        Whether to fit an intercept, which is not penalised.
    copy_X : bool, default=True
        Accepted for compatibility: X is never changed.
    max_iter : int, default=None
        The most iterations of the iterative solver, which only large sparse problems use.
    tol : float, default=1e-4
        Its accuracy.
    solver : str, default="auto"
        Any of scikit-learn's. The answer is the same, and the fastest method is used.
    positive : bool, default=False
        Whether to keep the coefficients from being negative.
    random_state : int or generator, default=None
        Accepted for compatibility: no method is random.

    Attributes
    ----------
    coef_ : ndarray of shape (n_features,) or (n_targets, n_features)
    intercept_ : float or ndarray of shape (n_targets,)
    n_iter_ : ndarray of shape (n_targets,)
    solver_ : str
        The method that was used.

    Examples
    --------
    >>> from fastml.linear_model import Ridge
    >>> X, y = [[1, 0], [-1, 0], [0, 1], [0, -1]], [1, -1, 1, -1]
    >>> Ridge(alpha=[0, 2]).fit(X, y).coef_.round(2)
    array([1. , 0.5])
    """

    _rules: ClassVar = _RIDGE_RULES

    def __init__(
        self,
        alpha: Any = 1.0,
        *,
        fit_intercept: bool = True,
        copy_X: bool = True,
        max_iter: int | None = None,
        tol: float = 1e-4,
        solver: str = "auto",
        positive: bool = False,
        random_state: Any = None,
    ) -> None:
        self.alpha = alpha
        self.fit_intercept = fit_intercept
        self.copy_X = copy_X
        self.max_iter = max_iter
        self.tol = tol
        self.solver = solver
        self.positive = positive
        self.random_state = random_state

    @fitting
    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Fit each column of y."""
        self._fit_ridge(*self._check_data(X, y, sample_weight, multi_output=True))
        return self


class RidgeClassifier(_RidgeMixin, LinearClassifier):
    """Ridge regression on targets of 1 and -1, for each class or each label of a multilabel y.

    Parameters
    ----------
    alpha, fit_intercept, copy_X, max_iter, tol, solver, positive, random_state : as for Ridge
    class_weight : dict or "balanced", default=None
        A factor on the weight of each class's rows.

    Attributes
    ----------
    coef_ : ndarray of shape (n_classes, n_features), or (n_features,) for two classes
    intercept_ : ndarray of shape (n_classes,) or (1,)
    classes_ : ndarray of shape (n_classes,)
    n_iter_, solver_ : as for Ridge

    Examples
    --------
    >>> from fastml.linear_model import RidgeClassifier
    >>> RidgeClassifier().fit([[0], [1], [4], [5]], [0, 0, 1, 1]).predict([[3]])
    array([1])
    """

    _rules: ClassVar = _RIDGE_RULES | {"class_weight": CLASS_WEIGHT}

    def __init__(
        self,
        alpha: Any = 1.0,
        *,
        fit_intercept: bool = True,
        copy_X: bool = True,
        max_iter: int | None = None,
        tol: float = 1e-4,
        class_weight: Any = None,
        solver: str = "auto",
        positive: bool = False,
        random_state: Any = None,
    ) -> None:
        self.alpha = alpha
        self.fit_intercept = fit_intercept
        self.copy_X = copy_X
        self.max_iter = max_iter
        self.tol = tol
        self.class_weight = class_weight
        self.solver = solver
        self.positive = positive
        self.random_state = random_state

    @fitting
    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Fit class labels, or a matrix of zeros and ones with a column for each label."""
        shape = getattr(y, "shape", None) or np.asarray(y, object).shape
        is_multilabel = len(shape) == 2 and shape[1] > 1
        if is_multilabel:
            X = check_features(self, X, reset=True, accept_sparse=True)
            y = y.toarray() if hasattr(y, "toarray") else y
            columns, _ = check_label_columns(y, X.shape[0])
            y = np.column_stack([classes[codes] for classes, codes in columns])
            if not np.isin(y, (0, 1)).all():
                raise ValueError("A y of several columns must hold only zeros and ones.")
            weights = check_weights(sample_weight, len(y))
            if self.class_weight is not None:
                weights = weights * compute_sample_weight(self.class_weight, y)
            self.classes_, is_member = np.arange(y.shape[1]), y == 1
        else:
            X, labels, weights = self._check_data(X, y, sample_weight)
            weights = weights * class_weights(self.class_weight, labels, weights)[labels.codes]
            n_classes = len(labels.classes)
            is_member = labels.codes[:, None] == np.arange(int(n_classes == 2), n_classes)
        self._fit_ridge(X, 2.0 * is_member - 1, check_weights(weights, len(weights)))
        self._is_multilabel_ = is_multilabel
        return self

    @fitted
    def predict(self, X: Any) -> np.ndarray:
        """Return each row's class, or its zeros and ones for all the labels."""
        return (self._scores(X) > 0).astype(int) if self._is_multilabel_ else super().predict(X)

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.classifier_tags.multi_label = True
        return tags
