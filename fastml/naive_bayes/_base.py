"""What naive Bayes models share: learning in one or many batches, and smoothing counts."""

from collections.abc import Callable
from typing import Any, ClassVar, Self

import numpy as np

from fastml._algorithms.bayes.posterior import log_of
from fastml._protocol.batches import check_batch_labels
from fastml._protocol.ecosystem import Tags
from fastml._protocol.estimator import fitted, fitting, warn
from fastml._protocol.generative import BayesClassifier, check_priors
from fastml._protocol.inputs import check_vector, in_one_pass
from fastml._protocol.parameters import ARRAY, BOOLEAN, NONE, real
from fastml._protocol.targets import Labels, check_labels, check_weights

# Stands for a count or probability of zero, so that no score is 0 * -inf.
ALMOST_ZERO = 1e-300
_LEAST_ALPHA = 1e-10


class NaiveBayes(BayesClassifier):
    """A model made of sums over the rows of each class."""

    class_count_: np.ndarray

    def _learn(self, X: Any, codes: np.ndarray, weights: np.ndarray) -> None:
        """Add a batch to what was learnt. Before the first, there is no `class_count_`.

        X has not been scanned for NaN and infinity, which must raise ValueError.
        """
        raise NotImplementedError

    @fitting
    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Learn from these rows alone."""
        self._add(X, lambda n_rows: check_labels(y, n_rows), sample_weight)
        self._check_usable()
        return self

    @fitting
    def partial_fit(self, X: Any, y: Any, classes: Any = None, sample_weight: Any = None) -> Self:
        """Add these rows to those seen so far. The first call must list all the `classes`."""
        known = vars(self).get("classes_")
        if known is not None:
            self._check_state()
        self._add(X, lambda n_rows: check_batch_labels(y, n_rows, classes, known), sample_weight)
        return self

    def _add(self, X: Any, labels_of: Callable[[int], Labels], sample_weight: Any) -> None:
        def learn(X: Any) -> None:
            self.classes_, codes = labels_of(X.shape[0])
            self._learn(X, codes, check_weights(sample_weight, X.shape[0]))

        options = self._query_options | {"order": "C", "reset": "classes_" not in vars(self)}
        in_one_pass(learn, self, X, **options)

    def _check_usable(self) -> None:
        """Raise ValueError if the model cannot predict until it has seen more rows."""

    @fitted
    def predict_joint_log_proba(self, X: Any) -> np.ndarray:
        """Return log p(row, class) for each row and class."""
        return self._answer(self._joint().scores, X)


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
            priors = check_priors(self.class_prior, "class_prior", n_classes)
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

    def _negative_values(self) -> ValueError:
        name = type(self).__name__
        return ValueError(
            f"Negative values in data passed to {name}. Use GaussianNB for measurements."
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
