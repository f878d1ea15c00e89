"""Nearest centroids, optionally shrunken (Tibshirani, Hastie, Narasimhan and Chu, 2002)."""

from typing import Any, ClassVar, Self

import numpy as np
from scipy.special import log_softmax

from fastml._algorithms.neighbors import Metric
from fastml._algorithms.neighbors.centroids import (
    center_distances,
    class_means,
    class_medians,
    nearest_centers,
    pooled_deviations,
)
from fastml._protocol.ecosystem import ClassifierMixin, Tags, available_if
from fastml._protocol.estimator import Estimator, fitted, fitting, warn
from fastml._protocol.inputs import FLOAT64, check_features, check_matrix, check_vector
from fastml._protocol.parameters import ARRAY, NONE, POSITIVE, one_of
from fastml._protocol.state import require
from fastml._protocol.targets import check_labels


def _is_euclidean(model: "NearestCentroid") -> bool:
    return model.metric == "euclidean"


class NearestCentroid(ClassifierMixin, Estimator):
    """Classify a row by the nearest of the classes' centres.

    Parameters
    ----------
    metric : {"euclidean", "manhattan"}, default="euclidean"
        The distance. The centres are means for the first and medians for the second.
    shrink_threshold : float, default=None
        Move each centre this many standard errors towards the overall mean, which drops features.
    priors : {"uniform", "empirical"} or array of shape (n_classes,), default="uniform"
        The classes' probabilities. Unless they are equal, `predict` follows `decision_function`.

    Attributes
    ----------
    classes_ : ndarray of shape (n_classes,)
        The labels.
    centroids_ : ndarray of shape (n_classes, n_features)
        Their centres.
    class_prior_ : ndarray of shape (n_classes,)
        Their probabilities.
    within_class_std_dev_ : ndarray of shape (n_features,)
        The pooled standard deviation about the centres.
    deviations_ : ndarray of shape (n_classes, n_features)
        Each centre's offset from the overall mean in standard errors, after shrinking.

    Examples
    --------
    >>> from fastml.neighbors import NearestCentroid
    >>> model = NearestCentroid().fit([[0], [2], [7], [9]], ["low", "low", "high", "high"])
    >>> model.predict([[4], [5]]).tolist()
    ['low', 'high']
    """

    _rules: ClassVar = {
        "metric": one_of("euclidean", "manhattan"),
        "shrink_threshold": POSITIVE | NONE,
        "priors": one_of("uniform", "empirical") | ARRAY,
    }

    def __init__(
        self,
        metric: str = "euclidean",
        *,
        shrink_threshold: float | None = None,
        priors: Any = "uniform",
    ) -> None:
        self.metric = metric
        self.shrink_threshold = shrink_threshold
        self.priors = priors

    @fitting
    def fit(self, X: Any, y: Any) -> Self:
        """Find the centre of each class."""
        X = check_features(self, X, reset=True, accept_sparse=True)
        self.classes_, codes = check_labels(y, n_rows := X.shape[0])
        if len(self.classes_) < 2:
            raise ValueError("The number of classes has to be greater than one; got 1 class.")
        sizes = np.bincount(codes)
        self.class_prior_ = self._check_priors(sizes)
        means = class_means(X, codes, sizes)
        centroids = means if self.metric == "euclidean" else class_medians(X, codes, sizes)
        spread = pooled_deviations(X, codes, centroids, means)
        if not spread.any() and not np.ptp(centroids, axis=0).any():
            raise ValueError(
                "All features have zero variance, so no class can be told from another."
            )

        overall = sizes @ means / n_rows
        errors = np.sqrt(1 / sizes - 1 / n_rows)[:, None] * (spread + np.median(spread))
        offsets = centroids - overall
        if self.shrink_threshold is not None:
            offsets = np.sign(offsets) * np.maximum(
                abs(offsets) - self.shrink_threshold * errors, 0
            )
            centroids = overall + offsets
        with np.errstate(divide="ignore"):
            self.deviations_ = np.divide(offsets, errors, out=offsets, where=offsets != 0)
        self.centroids_, self.within_class_std_dev_ = centroids, spread
        return self

    def _check_priors(self, sizes: np.ndarray) -> np.ndarray:
        if isinstance(self.priors, str):
            weights = sizes if self.priors == "empirical" else np.ones(len(sizes))
            return weights / weights.sum()
        priors = check_vector(self.priors, "priors", len(sizes))
        if priors.min() < 0 or not priors.any():
            raise ValueError("priors must be non-negative, and not all zero.")
        if not np.isclose(priors.sum(), 1):
            warn("The priors do not sum to 1, so they are normalised.")
        return priors / priors.sum()

    def _centers(self, scales: np.ndarray | None = None) -> tuple[np.ndarray, Metric]:
        self._rules["metric"].check("metric", self.metric)
        self._check_state()
        metric = Metric(p=2.0 if self.metric == "euclidean" else 1.0, scales=scales)
        return check_matrix(self.centroids_, "centroids_", dtypes=FLOAT64), metric

    def _log_odds(self, X: Any) -> np.ndarray:
        X = check_features(self, X, reset=False, accept_sparse=True)
        spread = self.within_class_std_dev_
        distances = center_distances(X, *self._centers(scales=1 / np.where(spread > 0, spread, 1)))
        with np.errstate(divide="ignore"):
            return 2 * np.log(self.class_prior_) - distances**2

    @fitted
    def predict(self, X: Any) -> np.ndarray:
        """Return each row's class."""
        if np.ptp(self.class_prior_) > 1e-8:
            return self.classes_[self._log_odds(X).argmax(axis=1)]
        X = check_features(self, X, reset=False, accept_sparse=True)
        return self.classes_[nearest_centers(X, *self._centers())]

    @available_if(_is_euclidean)
    @fitted
    def decision_function(self, X: Any) -> np.ndarray:
        """Return each class's score; for two classes, the second's lead over the first."""
        scores = self._log_odds(X)
        return scores[:, 1] - scores[:, 0] if len(self.classes_) == 2 else scores

    @available_if(_is_euclidean)
    @fitted
    def predict_log_proba(self, X: Any) -> np.ndarray:
        """Return the logarithm of each class's probability."""
        return log_softmax(self._log_odds(X), axis=1)

    @available_if(_is_euclidean)
    def predict_proba(self, X: Any) -> np.ndarray:
        """Return each class's probability."""
        return np.exp(self.predict_log_proba(X))

    def _check_state(self) -> None:
        n_classes, n_features = shape = len(self.classes_), self.n_features_in_
        require(np.shape(self.centroids_) == shape, f"centroids_ has the shape {shape}")
        require(np.shape(self.class_prior_) == (n_classes,), "each class has a prior")
        require(np.shape(self.within_class_std_dev_) == (n_features,), "each feature has a spread")

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        return tags
