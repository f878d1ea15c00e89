"""Linear support vector machines."""

from typing import Any, ClassVar, Self

import numpy as np

from fastml._algorithms.linear.losses import Loss, named_loss
from fastml._algorithms.linear.svm import Recipe, fit_machines
from fastml._protocol.estimator import fitting, warn_not_converged
from fastml._protocol.parameters import (
    BOOLEAN,
    CLASS_WEIGHT,
    POSITIVE,
    RANDOM_STATE,
    VERBOSE,
    draw_seed,
    integer,
    one_of,
    real,
)
from fastml._runtime.progress import progress_bar
from fastml.linear_model import SPIKE_ADVICE, LinearClassifier, LinearRegressor, SparseCoefMixin

_SHARED_RULES = {
    "dual": BOOLEAN | one_of("auto"),
    "tol": POSITIVE,
    "C": POSITIVE.advising({np.inf: 'SVC(kernel="linear") has the hard margin.'}),
    "fit_intercept": BOOLEAN,
    "intercept_scaling": POSITIVE,
    "verbose": VERBOSE,
    "random_state": RANDOM_STATE,
    "max_iter": integer(0),
}


def _fit(model: Any, X: Any, n_machines: int, problem: Any, loss: Loss, is_l1: bool) -> np.ndarray:
    """Return a row for each machine: its coefficients, then its intercept. Sets `n_iter_`."""
    bias = float(model.intercept_scaling) if model.fit_intercept else 0.0
    recipe = Recipe(loss, is_l1, bias, model.tol, model.max_iter, draw_seed(model.random_state))
    with progress_bar(model.verbose, type(model).__name__, n_machines, "machine") as advance:
        machines = fit_machines(X, n_machines, problem, recipe, advance)
    model.n_iter_ = max(machine.n_iter for machine in machines)
    if not all(machine.converged for machine in machines):
        warn_not_converged(
            model,
            f"it stopped short of tol={model.tol:g} after {model.n_iter_} iterations. Raise "
            f"max_iter, lower C, or scale the columns with StandardScaler. {SPIKE_ADVICE}",
        )
    return np.array([machine.coef for machine in machines])


class LinearSVC(SparseCoefMixin, LinearClassifier):
    """A linear support vector classifier, for many rows or many sparse columns.

    It minimises ``penalty + C * sum(weight * loss)``, for each class against the rest.

    Parameters
    ----------
    penalty : {"l2", "l1"}, default="l2"
        Half the squared length of the coefficients, or the sum of their sizes.
    loss : {"squared_hinge", "hinge"}, default="squared_hinge"
        Either goes with either penalty.
    dual : "auto" or bool, default="auto"
        Accepted for compatibility: the answer is the same, and the faster form is used.
    tol : float, default=1e-4
        The relative accuracy at which to stop.
    C : float, default=1.0
        The cost of the loss. Smaller values regularise more.
    multi_class : {"ovr"}, default="ovr"
        One machine for each class.
    fit_intercept : bool, default=True
        Whether to fit an intercept.
    intercept_scaling : float, default=1
        The intercept is penalised like the coefficient of a column that holds this value.
    class_weight : dict or "balanced", default=None
        A factor on C for each class.
    verbose : int, default=0
        Whether to show a progress bar.
    random_state : int or generator, default=None
        Seeds the order in which the dual solver visits rows.
    max_iter : int, default=1000
        The most iterations of a solver.

    Attributes
    ----------
    coef_ : ndarray of shape (n_classes, n_features), or (1, n_features) for two classes
    intercept_ : ndarray of shape (n_classes,) or (1,)
    classes_ : ndarray of shape (n_classes,)
    n_iter_ : int
        The most iterations that any machine took.

    Examples
    --------
    >>> from fastml.svm import LinearSVC
    >>> LinearSVC().fit([[-2], [-1], [1], [2]], ["no", "no", "yes", "yes"]).predict([[3]]).tolist()
    ['yes']
    """

    _rules: ClassVar = _SHARED_RULES | {
        "penalty": one_of("l1", "l2"),
        "loss": one_of("hinge", "squared_hinge"),
        "multi_class": one_of("ovr").advising(
            {"crammer_singer": "LogisticRegression fits all classes jointly."}
        ),
        "class_weight": CLASS_WEIGHT,
    }

    def __init__(
        self,
        penalty: str = "l2",
        loss: str = "squared_hinge",
        *,
        dual: bool | str = "auto",
        tol: float = 1e-4,
        C: float = 1.0,
        multi_class: str = "ovr",
        fit_intercept: bool = True,
        intercept_scaling: float = 1,
        class_weight: Any = None,
        verbose: int = 0,
        random_state: Any = None,
        max_iter: int = 1000,
    ) -> None:
        self.penalty = penalty
        self.loss = loss
        self.dual = dual
        self.tol = tol
        self.C = C
        self.multi_class = multi_class
        self.fit_intercept = fit_intercept
        self.intercept_scaling = intercept_scaling
        self.class_weight = class_weight
        self.verbose = verbose
        self.random_state = random_state
        self.max_iter = max_iter

    @fitting
    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Fit a machine for each class, or one for two classes."""
        X, labels, weights = self._check_data(X, y, sample_weight)
        problems = self._one_against_rest(labels, self.C * weights)
        table = _fit(self, X, *problems, named_loss(self.loss), self.penalty == "l1")
        self.coef_, self.intercept_ = table[:, :-1].copy(), table[:, -1].copy()
        return self


class LinearSVR(LinearRegressor):
    """A linear support vector regressor, for many rows or many sparse columns.

    It minimises ``penalty + C * sum(weight * loss)``.

    Parameters
    ----------
    epsilon : float, default=0.0
        Errors smaller than this cost nothing.
    tol : float, default=1e-4
        The relative accuracy at which to stop.
    C : float, default=1.0
        The cost of the loss. Smaller values regularise more.
    loss : {"epsilon_insensitive", "squared_epsilon_insensitive"}, default="epsilon_insensitive"
        The part of an error beyond `epsilon`, or its square.
    fit_intercept : bool, default=True
        Whether to fit an intercept.
    intercept_scaling : float, default=1.0
        The intercept is penalised like the coefficient of a column that holds this value.
    dual : "auto" or bool, default="auto"
        Accepted for compatibility: the answer is the same, and the faster form is used.
    verbose : int, default=0
        Whether to show a progress bar.
    random_state : int or generator, default=None
        Seeds the order in which the dual solver visits rows.
    max_iter : int, default=1000
        The most iterations of a solver.
    penalty : {"l2", "l1"}, default="l2"
        Half the squared length of the coefficients, or the sum of their sizes.

    Attributes
    ----------
    coef_ : ndarray of shape (n_features,)
    intercept_ : ndarray of shape (1,)
    n_iter_ : int

    Examples
    --------
    >>> from fastml.svm import LinearSVR
    >>> LinearSVR(C=10).fit([[0], [1], [2], [3], [4]], [0, 2, 4, 50, 8]).coef_.round(2)
    array([2.])
    """

    _rules: ClassVar = _SHARED_RULES | {
        "epsilon": real(0),
        "loss": one_of("epsilon_insensitive", "squared_epsilon_insensitive"),
        "penalty": one_of("l1", "l2"),
    }

    def __init__(
        self,
        *,
        epsilon: float = 0.0,
        tol: float = 1e-4,
        C: float = 1.0,
        loss: str = "epsilon_insensitive",
        fit_intercept: bool = True,
        intercept_scaling: float = 1.0,
        dual: bool | str = "auto",
        verbose: int = 0,
        random_state: Any = None,
        max_iter: int = 1000,
        penalty: str = "l2",
    ) -> None:
        self.epsilon = epsilon
        self.tol = tol
        self.C = C
        self.loss = loss
        self.fit_intercept = fit_intercept
        self.intercept_scaling = intercept_scaling
        self.dual = dual
        self.verbose = verbose
        self.random_state = random_state
        self.max_iter = max_iter
        self.penalty = penalty

    @fitting
    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Fit the machine."""
        X, y, weights = self._check_data(X, y, sample_weight)
        loss, is_l1 = named_loss(self.loss, self.epsilon), self.penalty == "l1"
        (row,) = _fit(self, X, 1, lambda _: (y, self.C * weights), loss, is_l1)
        self.coef_, self.intercept_ = row[:-1].copy(), row[-1:].copy()
        return self
