"""Classifiers whose scores are weighted sums of kernel values."""

from collections.abc import Callable
from typing import Any

import numpy as np

from fastml._algorithms.gram import Kernel, count_rows, expand, shifted
from fastml._algorithms.linear.scores import best_classes, linear_scores
from fastml._protocol.ecosystem import ClassifierMixin
from fastml._protocol.estimator import fitted
from fastml._protocol.kernels import KernelEstimator
from fastml._protocol.state import require, require_array, require_indices
from fastml._protocol.targets import check_labels, check_weights


class ExpansionClassifier(ClassifierMixin, KernelEstimator):
    """Has a score for each class, or just the second one's if there are two."""

    def _check_data(self, X: Any, y: Any, sample_weight: Any) -> tuple[Any, np.ndarray, np.ndarray]:
        """Set `classes_`, and return the rows, their class codes and their weights."""
        X = self._check_rows(X, reset=True)
        self.classes_, codes = check_labels(y, count_rows(X))
        weights = check_weights(sample_weight, codes.size)
        if np.count_nonzero(np.bincount(codes, weights)) < 2:
            raise ValueError(f"{type(self).__name__} needs two or more classes; got 1 class.")
        return X, codes, weights

    def _store(
        self, kernel: Kernel, X: Any, support: np.ndarray, coefficients: Any, intercepts: Any
    ) -> None:
        order = np.argsort(support)
        self._kernel_, self.support_ = kernel._asdict(), support[order].astype(np.int32)
        self.support_vectors_ = self._kept_rows(X, self.support_)
        self.dual_coef_, self.intercept_ = coefficients.take(order, axis=1), intercepts

    def _apply(self, function: Callable[..., np.ndarray], X: Any, **options: Any) -> np.ndarray:
        """Return `function(features, coef, intercept)`, for one of those of linear models."""
        kernel, X = Kernel(**self._kernel_), self._check_rows(X, reset=False)
        if self._normals_ is not None:
            return function(shifted(X, kernel.origin), self._normals_, self.intercept_, **options)
        if kernel.name == "precomputed":
            X = X.take(self.support_, axis=1)
        sums = expand(kernel, X, self.support_vectors_, self.dual_coef_.T)
        return function(sums, np.eye(sums.shape[1]), self.intercept_, **options)

    @fitted
    def decision_function(self, X: Any) -> np.ndarray:
        """Return each class's score; with two classes, one score that favours the second."""
        scores = self._apply(linear_scores, X)
        return scores[:, 0] if scores.shape[1] == 1 else scores

    @fitted
    def predict(self, X: Any) -> np.ndarray:
        """Return the class with the best score for each row."""
        return self.classes_[self._apply(best_classes, X)]

    def _check_state(self) -> None:
        require(self.classes_.ndim == 1 and self.classes_.size > 1, "there are several classes")
        n_scores = self.classes_.size if self.classes_.size > 2 else 1
        require_array("support_", self.support_, np.int32, None)
        require(self.dual_coef_.shape == (n_scores, self.support_.size), "dual_coef_ fits support_")
        require(self.intercept_.shape == (n_scores,), "each score has an intercept_")
        self._check_kernel("support_vectors_", self.support_vectors_, self.support_.size)
        self._check_normals(n_scores)
        if self._kernel_["name"] == "precomputed":
            require_indices("support_", self.support_, 0, self.n_features_in_)
