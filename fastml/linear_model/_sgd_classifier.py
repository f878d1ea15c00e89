"""Classification by gradient descent."""

from typing import Any, ClassVar, Self

import numpy as np

from fastml._algorithms.linear.scores import class_chances
from fastml._protocol.batches import check_batch_labels
from fastml._protocol.ecosystem import available_if
from fastml._protocol.estimator import fitted, fitting
from fastml._protocol.inputs import check_features
from fastml._protocol.parameters import CLASS_WEIGHT, N_JOBS, one_of
from fastml._protocol.targets import Labels, check_weights
from fastml.linear_model._base import LinearClassifier
from fastml.linear_model._sgd import (
    DESCENT_RULES,
    REGRESSION_LOSSES,
    SCHEDULE_RULES,
    GradientDescent,
)

_CLASSIFIER_RULES = DESCENT_RULES | {"class_weight": CLASS_WEIGHT, "n_jobs": N_JOBS}
_LOSSES = "hinge", "log_loss", "modified_huber", "squared_hinge", "perceptron", *REGRESSION_LOSSES


class _DescentClassifier(GradientDescent, LinearClassifier):
    """Trains each class against the rest, in parallel."""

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
        return self._train(*self._check_data(X, y, sample_weight), coef_init, intercept_init, False)

    @fitting
    def partial_fit(self, X: Any, y: Any, classes: Any = None, sample_weight: Any = None) -> Self:
        """Go on with one epoch over these rows. The first call must list all the `classes`."""
        if self.class_weight == "balanced":
            raise ValueError(
                "class_weight 'balanced' is not supported for partial_fit, which sees only some "
                "rows. Pass a dict, such as one from sklearn.utils.compute_class_weight."
            )
        known = vars(self).get("classes_")
        X = check_features(self, X, reset=known is None, accept_sparse=True)
        labels = check_batch_labels(y, X.shape[0], classes, known)
        if len(labels.classes) < 2:
            raise ValueError(f"classes must list at least 2 labels; got {labels.classes}.")
        self.classes_, weights = labels.classes, check_weights(sample_weight, X.shape[0])
        return self._train(X, labels, weights, None, None, True)

    def _train(
        self, X: Any, labels: Labels, weights: Any, coef: Any, intercept: Any, is_partial: bool
    ) -> Self:
        n_outputs, problem = self._one_against_rest(labels, weights)
        start = self._start(n_outputs, coef, intercept)
        table = self._descend(X, n_outputs, problem, labels.codes, start, is_partial)
        self.coef_, self.intercept_ = table[:, :-1].copy(), table[:, -1].copy()
        return self


def _has_probabilities(model: Any) -> bool:
    if model.loss not in ("log_loss", "modified_huber"):
        raise AttributeError(f'loss={model.loss!r} gives no probabilities. Use loss="log_loss".')
    return True


class SGDClassifier(_DescentClassifier):
    """A linear classifier trained by gradient descent, on data that may arrive in parts.

    It minimises ``mean(weight * loss) + alpha * penalty`` for each class against the rest. Scale
    the columns first.

    Parameters
    ----------
    loss : str, default="hinge"
        Or "log_loss", "modified_huber", "squared_hinge", "perceptron" or one of SGDRegressor's.
    learning_rate : str, default="optimal"
        As for SGDRegressor.
    power_t : float, default=0.5
    class_weight : dict or "balanced", default=None
        A factor on the weight of each class's rows.
    n_jobs : int, default=None
        The number of classes trained at once. None uses every core.
    penalty, alpha, l1_ratio, epsilon, fit_intercept, eta0, average : as for SGDRegressor
    max_iter, tol, n_iter_no_change, early_stopping, validation_fraction : as for SGDRegressor
    batch_size, shuffle, random_state, warm_start, verbose : as for SGDRegressor

    Attributes
    ----------
    coef_ : ndarray of shape (n_classes, n_features), or (1, n_features) for two classes
    intercept_ : ndarray of shape (n_classes,) or (1,)
    classes_ : ndarray of shape (n_classes,)
    n_iter_, t_ : as for SGDRegressor

    Examples
    --------
    >>> from fastml.linear_model import SGDClassifier
    >>> model = SGDClassifier(random_state=0)
    >>> model.partial_fit([[-1], [1]], [0, 1], classes=[0, 1]).predict([[-2], [2]])
    array([0, 1])
    """

    _rules: ClassVar = _CLASSIFIER_RULES | SCHEDULE_RULES | {"loss": one_of(*_LOSSES)}

    def __init__(
        self,
        loss: str = "hinge",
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
        n_jobs: int | None = None,
        random_state: Any = None,
        learning_rate: str = "optimal",
        eta0: float = 0.01,
        power_t: float = 0.5,
        early_stopping: bool = False,
        validation_fraction: float = 0.1,
        n_iter_no_change: int = 5,
        class_weight: Any = None,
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
        self.n_jobs = n_jobs
        self.random_state = random_state
        self.learning_rate = learning_rate
        self.eta0 = eta0
        self.power_t = power_t
        self.early_stopping = early_stopping
        self.validation_fraction = validation_fraction
        self.n_iter_no_change = n_iter_no_change
        self.class_weight = class_weight
        self.warm_start = warm_start
        self.average = average
        self.batch_size = batch_size

    @available_if(_has_probabilities)
    @fitted
    def predict_proba(self, X: Any) -> np.ndarray:
        """Return each class's probability against the rest, scaled so that a row sums to one."""
        if self.loss == "log_loss":
            return self._apply(class_chances, X, is_log=False, against_rest=True)
        scores = self.decision_function(X)
        if scores.ndim == 1:
            scores = np.column_stack([-scores, scores])
        shares = scores.clip(-1, 1) + 1
        shares[~shares.any(axis=1)] = 1
        return shares / shares.sum(axis=1, keepdims=True)

    @available_if(_has_probabilities)
    @fitted
    def predict_log_proba(self, X: Any) -> np.ndarray:
        """Return the logarithms of `predict_proba`."""
        if self.loss == "log_loss":
            return self._apply(class_chances, X, is_log=True, against_rest=True)
        with np.errstate(divide="ignore"):
            return np.log(self.predict_proba(X))


class Perceptron(_DescentClassifier):
    """Rosenblatt's perceptron: each misclassified row is added to the coefficients.

    Parameters
    ----------
    penalty : {"l2", "l1", "elasticnet", None}, default=None
    eta0 : float, default=1.0
        The factor on each update.
    random_state : int or generator, default=0
    alpha, l1_ratio, fit_intercept, batch_size, class_weight, n_jobs : as for SGDClassifier
    max_iter, tol, n_iter_no_change, early_stopping, validation_fraction : as for SGDClassifier
    shuffle, warm_start, verbose : as for SGDClassifier

    Attributes
    ----------
    coef_, intercept_, classes_, n_iter_, t_ : as for SGDClassifier

    Examples
    --------
    >>> from fastml.linear_model import Perceptron
    >>> X = [[0, 0], [0, 1], [1, 0], [1, 1]]
    >>> Perceptron(max_iter=20, tol=None).fit(X, [0, 0, 0, 1]).predict(X)
    array([0, 0, 0, 1])
    """

    _rules: ClassVar = _CLASSIFIER_RULES
    loss, learning_rate, epsilon, power_t, average = "perceptron", "constant", 0.0, 0.0, False

    def __init__(
        self,
        *,
        penalty: str | None = None,
        alpha: float = 1e-4,
        l1_ratio: float | None = 0.15,
        fit_intercept: bool = True,
        max_iter: int = 1000,
        tol: float | None = 1e-3,
        shuffle: bool = True,
        verbose: int = 0,
        eta0: float = 1.0,
        n_jobs: int | None = None,
        random_state: Any = 0,
        early_stopping: bool = False,
        validation_fraction: float = 0.1,
        n_iter_no_change: int = 5,
        class_weight: Any = None,
        warm_start: bool = False,
        batch_size: int | None = 1,
    ) -> None:
        self.penalty = penalty
        self.alpha = alpha
        self.l1_ratio = l1_ratio
        self.fit_intercept = fit_intercept
        self.max_iter = max_iter
        self.tol = tol
        self.shuffle = shuffle
        self.verbose = verbose
        self.eta0 = eta0
        self.n_jobs = n_jobs
        self.random_state = random_state
        self.early_stopping = early_stopping
        self.validation_fraction = validation_fraction
        self.n_iter_no_change = n_iter_no_change
        self.class_weight = class_weight
        self.warm_start = warm_start
        self.batch_size = batch_size
