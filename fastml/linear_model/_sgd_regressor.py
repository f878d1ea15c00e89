"""Regression by gradient descent."""

from typing import Any, ClassVar, Self

from fastml._protocol.estimator import fitting
from fastml._protocol.parameters import one_of
from fastml.linear_model._base import LinearRegressor
from fastml.linear_model._sgd import (
    DESCENT_RULES,
    REGRESSION_LOSSES,
    SCHEDULE_RULES,
    GradientDescent,
)


class SGDRegressor(GradientDescent, LinearRegressor):
    """Linear regression by gradient descent, on data that may arrive in parts.

    It minimises ``mean(weight * loss) + alpha * penalty``. Scale the columns first.

    Parameters
    ----------
    loss : str, default="squared_error"
        Or "huber", "epsilon_insensitive" or "squared_epsilon_insensitive".
    penalty : {"l2", "l1", "elasticnet", None}, default="l2"
    alpha : float, default=1e-4
        The strength of the penalty.
    l1_ratio : float, default=0.15
        The share of an elastic net that is L1.
    fit_intercept : bool, default=True
    max_iter : int, default=1000
        The most epochs of `fit`.
    tol : float or None, default=1e-3
        `fit` ends after `n_iter_no_change` epochs in a row that improve by less than this.
    n_iter_no_change : int, default=5
    shuffle : bool, default=True
        Whether each epoch takes the rows in a new order.
    verbose : int, default=0
        Whether to show a progress bar.
    epsilon : float, default=0.1
        The error at which the Huber and epsilon-insensitive losses change form.
    random_state : int or generator, default=None
    learning_rate : str, default="invscaling"
        The step of update t: "constant" is eta0, "invscaling" eta0 / t**power_t, and "optimal"
        1 / (alpha (t + t0)). "adaptive" divides eta0 by 5 whenever progress stalls. "pa1" and
        "pa2" are the passive-aggressive steps, with eta0 as their C.
    eta0 : float, default=0.01
    power_t : float, default=0.25
    early_stopping : bool, default=False
        Whether to judge progress by the score on held-out rows instead of the objective.
    validation_fraction : float, default=0.1
        The share of rows held out.
    warm_start : bool, default=False
        Whether `fit` starts from the last coefficients.
    average : bool or int, default=False
        Whether `coef_` is the mean of the iterates, or from which update on.
    batch_size : int or None, default=1
        The rows whose mean gradient makes one update; None means all. With all the rows and a loss
        without kinks, backtracking finds each step instead of `learning_rate`. In `partial_fit`
        only None counts as all.

    Attributes
    ----------
    coef_ : ndarray of shape (n_features,)
    intercept_ : ndarray of shape (1,)
    n_iter_ : int
        The epochs of the last call.
    t_ : float
        One more than the number of updates so far.

    Examples
    --------
    >>> import numpy as np
    >>> from fastml.linear_model import SGDRegressor
    >>> X = np.random.default_rng(0).normal(size=(500, 2))
    >>> SGDRegressor(random_state=0).fit(X, X @ [3, -1]).coef_.round(1)
    array([ 3., -1.])
    """

    _rules: ClassVar = DESCENT_RULES | SCHEDULE_RULES | {"loss": one_of(*REGRESSION_LOSSES)}

    def __init__(
        self,
        loss: str = "squared_error",
        *,
        penalty: str | None = "l2",
        alpha: float = 1e-4,
        l1_ratio: float | None = 0.15,
        fit_intercept: bool = True,
        max_iter: int = 1000,
        tol: float | None = 1e-3,
        shuffle: bool = True,
        verbose: int = 0,
        epsilon: float = 0.1,
        random_state: Any = None,
        learning_rate: str = "invscaling",
        eta0: float = 0.01,
        power_t: float = 0.25,
        early_stopping: bool = False,
        validation_fraction: float = 0.1,
        n_iter_no_change: int = 5,
        warm_start: bool = False,
        average: bool | int = False,
        batch_size: int | None = 1,
    ) -> None:
        self.loss = loss
        self.penalty = penalty
        self.alpha = alpha
        self.l1_ratio = l1_ratio
        self.fit_intercept = fit_intercept
        self.max_iter = max_iter
        self.tol = tol
        self.shuffle = shuffle
        self.verbose = verbose
        self.epsilon = epsilon
        self.random_state = random_state
        self.learning_rate = learning_rate
        self.eta0 = eta0
        self.power_t = power_t
        self.early_stopping = early_stopping
        self.validation_fraction = validation_fraction
        self.n_iter_no_change = n_iter_no_change
        self.warm_start = warm_start
        self.average = average
        self.batch_size = batch_size

    @fitting
    def fit(
        self,
        X: Any,
        y: Any,
        coef_init: Any = None,
        intercept_init: Any = None,
        sample_weight: Any = None,
    ) -> Self:
        """Run epochs until progress stalls, from the given coefficients if any."""
        data = self._check_data(X, y, sample_weight)
        return self._train(*data, self._start(1, coef_init, intercept_init), False)

    @fitting
    def partial_fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Go on with one epoch over these rows."""
        data = self._check_data(X, y, sample_weight, reset="coef_" not in vars(self))
        return self._train(*data, self._warm_start(1), True)

    def _train(self, X: Any, y: Any, weights: Any, start: Any, is_partial: bool) -> Self:
        (row,) = self._descend(X, 1, lambda _: (y, weights), None, start, is_partial)
        self.coef_, self.intercept_ = row[:-1], row[-1:]
        return self
