"""What naive Bayes models share: learning in one or many batches, and smoothing counts."""

from typing import Any, ClassVar, Self

import numpy as np

from fastml._algorithms.bayes.posterior import log_of
from fastml._protocol.batches import check_batch_labels
from fastml._protocol.ecosystem import Tags
from fastml._protocol.estimator import fitted, fitting, warn
from fastml._protocol.generative import BayesClassifier
from fastml._protocol.inputs import check_features, check_vector
from fastml._protocol.parameters import ARRAY, BOOLEAN, NONE, real
from fastml._protocol.targets import Labels, check_labels, check_weights

# Stands for a count or probability of zero, so that no score is 0 * -inf.
ALMOST_ZERO = 1e-300
_LEAST_ALPHA = 1e-10


class NaiveBayes(BayesClassifier):
    """A model made of sums over the rows of each class."""

    class_count_: np.ndarray

    def _checked(self, X: Any, reset: bool) -> Any:
        return check_features(self, X, reset=reset)

    def _rows(self, X: Any) -> Any:
        return self._checked(X, reset=False)

    def _learn(self, X: Any, codes: np.ndarray, weights: np.ndarray) -> None:
        """Add a batch to what was learnt. Before the first, there is no `class_count_`."""
        raise NotImplementedError

    @fitting
    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Learn from these rows alone."""
        X = self._checked(X, reset=True)
        self._add(X, check_labels(y, X.shape[0]), sample_weight)
        self._check_usable()
        return self

    @fitting
    def partial_fit(self, X: Any, y: Any, classes: Any = None, sample_weight: Any = None) -> Self:
        """Add these rows to those seen so far. The first call must list all the `classes`."""
        known = vars(self).get("classes_")
        X = self._checked(X, reset=known is None)
        if known is not None:
            self._check_state()
        self._add(X, check_batch_labels(y, X.shape[0], classes, known), sample_weight)
        return self

    def _add(self, X: Any, labels: Labels, sample_weight: Any) -> None:
        self.classes_ = labels.classes
        self._learn(X, labels.codes, check_weights(sample_weight, X.shape[0]))

    def _check_usable(self) -> None:
        """Raise ValueError if the model cannot predict until it has seen more rows."""

    @fitted
    def predict_joint_log_proba(self, X: Any) -> np.ndarray:
        """Return log p(row, class) for each row and class."""
        return self._joint().scores(self._rows(X))

    def _check_priors(self, priors: Any, name: str) -> np.ndarray:
        if np.shape(priors) != self.classes_.shape:
            raise ValueError(
                f"Number of priors must match number of classes: {name} has the shape "
                f"{np.shape(priors)}, for {len(self.classes_)} classes."
            )
        priors = check_vector(priors, name, len(self.classes_))
        if priors.min() < 0 or not priors.any():
            raise ValueError(f"Priors must be non-negative, and not all zero; {name} is {priors}.")
        return priors.copy()


class DiscreteNaiveBayes(NaiveBayes):
    """A model whose probabilities are smoothed counts."""

    alpha: Any
    force_alpha: bool
    fit_prior: bool
    class_prior: Any

    _rules: ClassVar = {
        "alpha": real(0) | ARRAY,
        "force_alpha": BOOLEAN,
        "fit_prior": BOOLEAN,
        "class_prior": ARRAY | NONE,
    }

    def _count_classes(self, codes: np.ndarray, weights: np.ndarray) -> None:
        n_classes = len(self.classes_)
        counts = vars(self).get("class_count_", 0) + np.bincount(codes, weights, n_classes)
        if self.class_prior is not None:
            priors = self._check_priors(self.class_prior, "class_prior")
        else:
            priors = counts / counts.sum() if self.fit_prior else np.full(n_classes, 1 / n_classes)
        self.class_count_, self.class_log_prior_ = counts, log_of(priors)

    def _smoothing(self) -> Any:
        alpha = self.alpha
        if np.ndim(alpha):
            alpha = check_vector(alpha, "alpha", self.n_features_in_)
        if np.min(alpha) < 0:
            raise ValueError("All values in alpha must be at least 0.")
        if np.min(alpha) < _LEAST_ALPHA and not self.force_alpha:
            warn(f"alpha too small, setting alpha = {_LEAST_ALPHA}. force_alpha=True keeps it.")
            return np.maximum(alpha, _LEAST_ALPHA)
        return np.maximum(alpha, ALMOST_ZERO)

    def _require_non_negative(self, values: np.ndarray) -> None:
        if values.size and values.min() < 0:
            raise ValueError(
                f"Negative values in data passed to {type(self).__name__}. "
                "Use GaussianNB for measurements."
            )

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.classifier_tags.poor_score = True
        return tags


def log_shares(counts: np.ndarray, totals: np.ndarray) -> np.ndarray:
    """Return log(counts / totals) in Fortran order, which is the order that prediction reads."""
    logs = np.log(counts)
    logs -= np.log(totals)
    return np.asfortranarray(logs)
