"""Naive Bayes for counts and for presence, dense or sparse."""

from typing import Any, ClassVar

import numpy as np

from fastml._algorithms.bayes.counts import LARGEST, binarised, class_counts, without_repeats
from fastml._algorithms.bayes.linear import LinearJoint
from fastml._protocol.ecosystem import Tags
from fastml._protocol.parameters import NONE, real
from fastml._runtime.memory import require_memory
from fastml.naive_bayes._base import ALMOST_ZERO, DiscreteNaiveBayes, log_shares


class _CountModel(DiscreteNaiveBayes):
    """A model of the sum of each feature in each class."""

    feature_log_prob_: np.ndarray
    _query_options: ClassVar = {"accept_sparse": True, "order": None, "sort": False}

    def _count(
        self, X: Any, codes: np.ndarray, weights: np.ndarray, refusal: ValueError, *rules: Any
    ) -> np.ndarray:
        """Add a batch to the counts and return them. `rules` are those of `class_counts`."""
        n_classes = len(self.classes_)
        require_memory(32 * n_classes * X.shape[1], "The table of counts", "Use fewer features.")
        if (counts := class_counts(X, codes, weights, n_classes, *rules)) is None:
            raise refusal
        if "feature_count_" in vars(self):
            counts += self.feature_count_
        self._count_classes(codes, weights)
        self.feature_count_: np.ndarray = counts
        return counts

    def _linear(self, coef: Any, intercept: Any) -> LinearJoint:
        return LinearJoint(coef, intercept, len(self.classes_), self.n_features_in_)

    def _check_state(self) -> None:
        k, d = len(self.classes_), self.n_features_in_
        self._require_shapes(
            feature_count_=(k, d),
            feature_log_prob_=(k, d),
            class_count_=(k,),
            class_log_prior_=(k,),
        )

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        return tags


class MultinomialNB(_CountModel):
    """Classify rows of counts, such as the words of documents.

    Parameters
    ----------
    alpha : float or array of shape (n_features,), default=1.0
        Added to every count.
    force_alpha : bool, default=True
        If False, an `alpha` below 1e-10 is raised to that.
    fit_prior : bool, default=True
        Whether to learn the classes' probabilities, or take them to be equal.
    class_prior : array of shape (n_classes,), default=None
        The classes' probabilities, if known.

    Attributes
    ----------
    feature_count_, feature_log_prob_ : ndarray of shape (n_classes, n_features)
        The weighted count of each feature in each class, and its smoothed log-probability.
    class_count_, class_log_prior_, classes_ : ndarray of shape (n_classes,)
        The training weight, log-probability and label of each class.

    Examples
    --------
    >>> from fastml.naive_bayes import MultinomialNB
    >>> MultinomialNB().fit([[3, 0], [0, 3]], [0, 1]).predict_proba([[1, 0]])
    array([[0.8, 0.2]])
    """

    def __init__(
        self,
        *,
        alpha: Any = 1.0,
        force_alpha: bool = True,
        fit_prior: bool = True,
        class_prior: Any = None,
    ) -> None:
        self.alpha = alpha
        self.force_alpha = force_alpha
        self.fit_prior = fit_prior
        self.class_prior = class_prior

    def _learn(self, X: Any, codes: np.ndarray, weights: np.ndarray) -> None:
        smoothed = self._count(X, codes, weights, self._negative_values()) + self._smoothing()
        self.feature_log_prob_ = log_shares(smoothed, smoothed.sum(axis=1, keepdims=True))

    def _joint(self) -> LinearJoint:
        return self._linear(self.feature_log_prob_, self.class_log_prior_)

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.positive_only = True
        return tags


class BernoulliNB(_CountModel):
    """Classify by which features are present and which are absent.

    Parameters
    ----------
    binarize : float or None, default=0.0
        A feature is present where it exceeds this. With None, X must lie between 0 and 1.
    alpha, force_alpha, fit_prior, class_prior : as for MultinomialNB

    Attributes
    ----------
    feature_count_, feature_log_prob_ : ndarray of shape (n_classes, n_features)
        The weight of each class's rows that have a feature, and its smoothed log-probability.
    class_count_, class_log_prior_, classes_ : as for MultinomialNB

    Examples
    --------
    >>> from fastml.naive_bayes import BernoulliNB
    >>> BernoulliNB().fit([[3, 0], [0, 3]], [0, 1]).predict_proba([[1, 0]])
    array([[0.8, 0.2]])
    """

    _rules: ClassVar = DiscreteNaiveBayes._rules | {"binarize": real(0) | NONE}

    def __init__(
        self,
        *,
        alpha: Any = 1.0,
        force_alpha: bool = True,
        binarize: float | None = 0.0,
        fit_prior: bool = True,
        class_prior: Any = None,
    ) -> None:
        self.alpha = alpha
        self.force_alpha = force_alpha
        self.binarize = binarize
        self.fit_prior = fit_prior
        self.class_prior = class_prior

    def _learn(self, X: Any, codes: np.ndarray, weights: np.ndarray) -> None:
        alpha, threshold = self._smoothing(), self._threshold()
        allowed = (0.0, 1.0) if threshold is None else (-LARGEST, LARGEST)
        refusal = ValueError("With binarize=None, X must lie between 0 and 1. Give a threshold.")
        counts = self._count(without_repeats(X), codes, weights, refusal, allowed, threshold)
        self.feature_log_prob_ = log_shares(counts + alpha, self.class_count_[:, None] + 2 * alpha)

    def _threshold(self) -> float | None:
        self._rules["binarize"].check("BernoulliNB's binarize", self.binarize)
        return None if self.binarize is None else float(self.binarize)

    def _joint(self) -> LinearJoint:
        present = np.asarray(self.feature_log_prob_)
        absent = np.exp(present)  # then in place: for a few sparse rows, this is most of the work
        np.log(np.maximum(np.subtract(1, absent, absent), ALMOST_ZERO, out=absent), absent)
        intercept = self.class_log_prior_ + np.einsum("ij->i", absent)
        return self._linear(np.subtract(present, absent, absent), intercept)

    def _coded(self, X: Any) -> Any:
        threshold = self._threshold()
        return X if threshold is None else binarised(without_repeats(X), threshold)
