"""Labels and probabilities, for any hidden layers."""

from typing import Any, Self

import numpy as np
from scipy import sparse

from fastml._algorithms.neural.network import Layer
from fastml._algorithms.neural.trainer import Data
from fastml._protocol.batches import check_batch_labels
from fastml._protocol.ecosystem import ClassifierMixin, Tags, available_if
from fastml._protocol.estimator import fitted, fitting
from fastml._protocol.state import require
from fastml._protocol.targets import check_label_columns, check_labels, check_weights
from fastml._runtime.memory import require_memory
from fastml.neural_network._training import TrainedNetwork, is_stochastic


def has_columns(y: Any) -> bool:
    """Return whether y has several columns."""
    shape = y.shape if hasattr(y, "shape") else np.asarray(y).shape
    return len(shape) == 2 and shape[1] > 1


def _indicators(y: Any, n_rows: int) -> np.ndarray:
    columns, _ = check_label_columns(y.toarray() if sparse.issparse(y) else y, n_rows)
    if not all(set(column.classes.tolist()) <= {0, 1} for column in columns):
        raise ValueError(
            "A y with several columns must hold only 0 and 1. For several multiclass targets, "
            "use scikit-learn's MultiOutputClassifier."
        )
    return np.column_stack([column.classes[column.codes] for column in columns])


class NetworkClassifier(ClassifierMixin, TrainedNetwork):
    """Ends in a softmax, or in a logistic unit for two classes or for each of several labels."""

    label_smoothing: float
    classes_: np.ndarray
    _is_multilabel_: bool

    def _hidden_layers(self) -> tuple[Layer, ...]:
        raise NotImplementedError

    def _inputs(self, X: Any, weights: np.ndarray | None = None) -> Any:
        """Return checked rows as the first layer takes them. Only a fit passes `weights`."""
        return X

    def _outputs(self, X: Any) -> np.ndarray:
        return super()._outputs(self._inputs(X))

    @fitting
    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Learn the labels y: a class for each row, or a matrix of 0 and 1 for several labels."""
        return self._fit(X, y, sample_weight, None, partial=False)

    @available_if(is_stochastic)
    @fitting
    def partial_fit(self, X: Any, y: Any, sample_weight: Any = None, classes: Any = None) -> Self:
        """Train for one epoch on these rows. The first call must list all `classes`."""
        return self._fit(X, y, sample_weight, classes, partial=True)

    def _fit(self, X: Any, y: Any, sample_weight: Any, classes: Any, partial: bool) -> Self:
        X = self._check_rows(X, reset=self._is_new())
        n_rows, is_multilabel = X.shape[0], has_columns(y)
        weights = check_weights(sample_weight, n_rows)
        X = self._inputs(X, weights)
        if is_multilabel:
            targets, codes = _indicators(y, n_rows), np.arange(n_rows)
            self._settle_classes(np.arange(targets.shape[1]), is_multilabel)
        else:
            if partial:
                classes, codes = check_batch_labels(y, n_rows, classes, vars(self).get("classes_"))
            else:
                classes, codes = check_labels(y, n_rows)
            self._settle_classes(classes, is_multilabel)
            targets = self._one_hot(X.dtype)
        activation = "logistic" if is_multilabel or len(self.classes_) == 2 else "softmax"
        width, smoothing = targets.shape[1], float(self.label_smoothing)
        targets = targets.astype(X.dtype, copy=False)
        targets *= 1 - smoothing
        targets += smoothing / (2 if activation == "logistic" else width)
        data = Data(X, targets, codes.astype(np.int32), weights)
        layers = *self._hidden_layers(), ("dense", width, activation)
        self._learn(data, layers, partial, stratify=not is_multilabel)
        return self

    def _settle_classes(self, classes: np.ndarray, is_multilabel: bool) -> None:
        if self._is_new():
            self.classes_, self._is_multilabel_ = classes, is_multilabel
        elif self._is_multilabel_ != is_multilabel or not np.array_equal(classes, self.classes_):
            raise ValueError(
                "warm_start and partial_fit need the same classes and form of y as before: "
                f"classes_ has {self.classes_}, but now there are {classes}. Fit a new model."
            )

    def _one_hot(self, dtype: np.dtype) -> np.ndarray:
        n = len(self.classes_)
        require_memory(
            n * n * dtype.itemsize, f"Learning {n:,} classes", "Is y a number to regress?"
        )
        return np.array([[0], [1]], dtype) if n == 2 else np.eye(n, dtype=dtype)

    def _decide(self, outputs: np.ndarray) -> np.ndarray:
        """Return positions in `classes_`, or indicators of several labels."""
        if self._is_multilabel_:
            return (outputs > 0.5).astype(int)
        return (outputs[:, 0] > 0.5).astype(int) if len(self.classes_) == 2 else outputs.argmax(1)

    def _validation_score(self, outputs: np.ndarray, targets: np.ndarray, weights: Any) -> float:
        agrees = (self._decide(outputs) == self._decide(targets)).reshape(len(outputs), -1)
        return np.average(agrees.all(axis=1), weights=weights)

    @fitted
    def predict(self, X: Any) -> np.ndarray:
        """Return each row's likeliest class, or its indicators of several labels."""
        decisions = self._decide(self._outputs(self._check_rows(X, reset=False)))
        return decisions if self._is_multilabel_ else self.classes_[decisions]

    @fitted
    def predict_proba(self, X: Any) -> np.ndarray:
        """Return each row's probability of each class in `classes_`."""
        outputs = self._outputs(self._check_rows(X, reset=False))
        is_binary = outputs.shape[1] < len(self.classes_)
        return np.concatenate([1 - outputs, outputs], axis=1) if is_binary else outputs

    def predict_log_proba(self, X: Any) -> np.ndarray:
        """Return the logarithm of `predict_proba`."""
        with np.errstate(divide="ignore"):
            return np.log(self.predict_proba(X))

    def _check_state(self) -> None:
        super()._check_state()
        is_binary = len(self.classes_) == 2 and not self._is_multilabel_
        wanted = self._network().n_outputs + is_binary
        require(np.shape(self.classes_) == (wanted,), "classes_ matches the last layer")

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.classifier_tags.multi_label = True
        return tags
