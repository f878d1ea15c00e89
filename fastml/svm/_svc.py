"""Support vector classification."""

from typing import Any, Self

import numpy as np

from fastml._algorithms.gram import count_rows
from fastml._algorithms.svm import calibration
from fastml._algorithms.svm.committee import class_pairs
from fastml._algorithms.svm.pairs import store_if_small, train_pairs
from fastml._algorithms.svm.problems import Machines
from fastml._protocol.ecosystem import ClassifierMixin, NotFittedError, available_if
from fastml._protocol.estimator import fitted, fitting
from fastml._protocol.parameters import BOOLEAN, CLASS_WEIGHT, RANDOM_STATE, draw_seed, one_of
from fastml._protocol.state import require
from fastml._protocol.targets import check_labels, check_weights, class_weights
from fastml.svm._kernel_machine import COST, MACHINE_RULES, KernelMachine, row_costs

# A machine whose KKT violation is below this puts every row of a hard margin on its own side.
_SEPARATED = 2 - 1e-6


def _is_calibrated(model: "SVC") -> bool:
    return model.probability != "deprecated" and bool(model.probability)


class SVC(ClassifierMixin, KernelMachine):
    """Classify by the widest margin in a kernel's feature space, one class against another.

    Parameters
    ----------
    C : float, default=1.0
        The cost of a row inside the margin. `np.inf` allows none, and raises ValueError if the
        classes cannot be separated.
    kernel : {"linear", "poly", "rbf", "sigmoid", "precomputed"} or callable, default="rbf"
        With "precomputed", X holds kernel values against the training rows. A callable takes two
        sets of rows, or lists of any objects, and returns the matrix of their values.
    degree : int, default=3
        The degree of the polynomial kernel.
    gamma : {"scale", "auto"} or float, default="scale"
        The factor on distances or dot products in the RBF, polynomial and sigmoid kernels. "auto"
        is 1 / n_features, and "scale" divides that by the weighted variance of X.
    coef0 : float, default=0.0
        The constant term of the polynomial and sigmoid kernels.
    tol : float, default=1e-3
        The fit ends when the KKT conditions hold to this on every row.
    shrinking : bool, default=True
        Whether to set aside rows that look settled. They are checked again before the fit ends.
    cache_size : float, default=200
        The most megabytes of kernel values that the solver keeps.
    verbose : bool, default=False
        Whether to show a progress bar.
    max_iter : int, default=-1
        The most steps for a machine. With -1 the solver gives up only on a hopeless problem.
    probability : bool, default="deprecated"
        Whether to fit `predict_proba`, by five-fold cross-validation. `predict` then breaks ties
        as `break_ties` does. The default, which is scikit-learn's, means False.
    class_weight : dict, "balanced" or None, default=None
        A factor on C for each class. "balanced" gives all classes the same total.
    decision_function_shape : {"ovr", "ovo"}, default="ovr"
        Whether `decision_function` has a column for each class or for each pair of classes.
    break_ties : bool, default=False
        Whether a tied vote goes to the class with the best decision value, not to the first.
    random_state : int, generator or None, default=None
        Draws the folds for `probability`.

    Attributes
    ----------
    classes_ : ndarray of shape (n_classes,)
        The labels.
    class_weight_ : ndarray of shape (n_classes,)
        Each class's factor on C.
    support_ : ndarray of shape (n_vectors,)
        The training rows that are support vectors.
    support_vectors_ : ndarray or sparse matrix of shape (n_vectors, n_features)
        Those rows. Empty for a precomputed kernel.
    kkt_violation_ : float
        By how much the KKT conditions fail at worst, in float64.
    fit_status_ : int
        0 if that is at most `tol`, otherwise 1.
    n_support_ : ndarray of shape (n_classes,)
        The support vectors of each class, by which they are ordered.
    dual_coef_ : ndarray or sparse matrix of shape (n_classes - 1, n_vectors)
        Each support vector's coefficient in the machine against each other class.
    intercept_, n_iter_ : ndarray of shape (n_pairs,)
        Each machine's constant term, and the steps that it took.
    coef_ : ndarray or sparse matrix of shape (n_pairs, n_features)
        The features' weights, for a linear kernel.
    temperature_ : float or None
        With `probability`, probabilities are the softmax of the decision values over this.

    Examples
    --------
    >>> from fastml.svm import SVC
    >>> model = SVC().fit([[0, 0], [1, 1], [0, 1], [1, 0]], ["same", "same", "other", "other"])
    >>> model.predict([[0.9, 0.8], [0.1, 0.8]]).tolist()
    ['same', 'other']
    """

    _rules = MACHINE_RULES | {
        "C": COST,
        "probability": BOOLEAN | one_of("deprecated"),
        "class_weight": CLASS_WEIGHT,
        "decision_function_shape": one_of("ovr", "ovo"),
        "break_ties": BOOLEAN,
        "random_state": RANDOM_STATE,
    }

    def __init__(
        self,
        *,
        C: float = 1.0,
        kernel: Any = "rbf",
        degree: int = 3,
        gamma: float | str = "scale",
        coef0: float = 0.0,
        shrinking: bool = True,
        probability: bool | str = "deprecated",
        tol: float = 1e-3,
        cache_size: float = 200,
        class_weight: Any = None,
        verbose: int = False,
        max_iter: int = -1,
        decision_function_shape: str = "ovr",
        break_ties: bool = False,
        random_state: Any = None,
    ) -> None:
        self.C = C
        self.kernel = kernel
        self.degree = degree
        self.gamma = gamma
        self.coef0 = coef0
        self.shrinking = shrinking
        self.probability = probability
        self.tol = tol
        self.cache_size = cache_size
        self.class_weight = class_weight
        self.verbose = verbose
        self.max_iter = max_iter
        self.decision_function_shape = decision_function_shape
        self.break_ties = break_ties
        self.random_state = random_state

    @fitting
    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Fit a machine for each pair of classes. A row's weight multiplies its C."""
        X = self._check_rows(X, reset=True)
        self.classes_, codes = labels = check_labels(y, count_rows(X))
        weights = check_weights(sample_weight, codes.size)
        self.class_weight_ = class_weights(self.class_weight, labels, weights)
        costs = row_costs(self.C, weights * self.class_weight_[codes])
        members = [np.flatnonzero((codes == code) & (costs > 0)) for code in range(len(labels[0]))]
        if (n_present := sum(rows.size > 0 for rows in members)) < 2:
            raise ValueError(
                "The number of classes has to be greater than one; "
                f"got {n_present} class with a positive weight."
            )

        with self._training(X, weights, 1 / costs[costs > 0].mean()) as training:
            n_machines = len(class_pairs(len(members))) * (
                1 + calibration.FOLDS * _is_calibrated(self)
            )
            matrix, settings = store_if_small(training.matrix, n_machines, training.settings)
            machines = train_pairs(matrix, members, costs, settings, training.advance)
            self._refuse_inseparable(machines)
            self._store(training, machines, codes)
            self.temperature_ = None
            if _is_calibrated(self):
                seed = draw_seed(self.random_state)
                scores = calibration.held_out_scores(
                    matrix, members, codes, costs, settings, training.advance, seed
                )
                self.temperature_ = calibration.fit_temperature(scores, codes, weights)
        return self

    def _refuse_inseparable(self, machines: Machines) -> None:
        has_failed = (machines.violations > _SEPARATED) & (machines.n_steps != self.max_iter)
        if np.isinf(self.C) and has_failed.any():
            pair = self.classes_[np.sort(class_pairs(self.classes_.size)[has_failed.argmax()])]
            raise ValueError(
                "C=inf asks for a hard margin, but the classes {!r} and {!r} cannot be separated "
                "with this kernel. Use a finite C.".format(*pair.tolist())
            )

    def _scores(self, X: Any) -> np.ndarray:
        """Return a score for each checked row and each class."""
        return calibration.class_scores(self._committee(), self._sums(X))

    def _winners(self, X: Any) -> np.ndarray:
        if self._kernel_["name"] == "linear":
            return self._committee().elect(self._sums(X))
        return self._committee().winners(self._gram(X))

    @fitted
    def decision_function(self, X: Any) -> np.ndarray:
        """Return the machine's value for two classes, or as `decision_function_shape` says."""
        self._rules["decision_function_shape"].check(
            "decision_function_shape", self.decision_function_shape
        )
        if self.classes_.size == 2:
            return self._values(X)
        if self.decision_function_shape == "ovo":
            return self._in_batches(X, lambda rows: self._sums(rows).T + self.intercept_)
        return self._in_batches(X, self._scores)

    @fitted
    def predict(self, X: Any) -> np.ndarray:
        """Return the class that wins the most machines, for each row."""
        if self.break_ties and self.decision_function_shape == "ovo":
            raise ValueError("break_ties must be False when decision_function_shape is 'ovo'")
        if self.classes_.size > 2 and (self.break_ties or self.temperature_ is not None):
            return self.classes_[
                self._in_batches(X, lambda rows: self._scores(rows).argmax(axis=1))
            ]
        return self.classes_[self._in_batches(X, self._winners)]

    @available_if(_is_calibrated)
    @fitted
    def predict_log_proba(self, X: Any) -> np.ndarray:
        """Return the logarithm of `predict_proba`."""
        if self.temperature_ is None:
            raise NotFittedError("predict_proba needs a fit with probability=True.")
        return calibration.log_probabilities(self._in_batches(X, self._scores), self.temperature_)

    @available_if(_is_calibrated)
    def predict_proba(self, X: Any) -> np.ndarray:
        """Return each class's probability. The greatest is that of the predicted class."""
        return np.exp(self.predict_log_proba(X))

    def _n_groups(self) -> int:
        return self.classes_.size

    def _check_state(self) -> None:
        super()._check_state()
        require(self.classes_.ndim == 1 and self.classes_.size > 1, "there are several classes")
        require(self.temperature_ is None or self.temperature_ > 0, "temperature_ is positive")
