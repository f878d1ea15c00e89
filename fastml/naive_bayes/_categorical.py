"""Naive Bayes for categories, which are counts of one-hot features."""

from typing import Any, ClassVar

import numpy as np

from fastml._algorithms.bayes.counts import class_counts, one_hot
from fastml._algorithms.bayes.linear import LinearJoint
from fastml._protocol.ecosystem import Tags
from fastml._protocol.generative import require_numbers
from fastml._protocol.parameters import ARRAY, NONE, integer, real
from fastml._protocol.state import require
from fastml._runtime.memory import require_memory
from fastml.naive_bayes._base import DiscreteNaiveBayes, log_shares


class CategoricalNB(DiscreteNaiveBayes):
    """Classify rows whose features are category codes 0, 1, 2, ..., as `OrdinalEncoder` gives.

    Parameters
    ----------
    alpha : float, default=1.0
        Added to every count.
    min_categories : int or array of shape (n_features,), default=None
        The least number of categories of each feature, for those that training does not show.
    force_alpha, fit_prior, class_prior : as for MultinomialNB

    Attributes
    ----------
    category_count_, feature_log_prob_ : list of ndarray of shape (n_classes, n_categories)
        For each feature, the weight of each category in each class and its log-probability.
    n_categories_ : ndarray of shape (n_features,)
    class_count_, class_log_prior_, classes_ : as for MultinomialNB

    Examples
    --------
    >>> from fastml.naive_bayes import CategoricalNB
    >>> CategoricalNB().fit([[0, 2], [0, 1], [1, 0]], [7, 7, 9]).predict([[0, 2], [1, 0]])
    array([7, 9])
    """

    _rules: ClassVar = DiscreteNaiveBayes._rules | {
        "alpha": real(0),
        "min_categories": integer(1) | ARRAY | NONE,
    }
    _query_options: ClassVar = {"dtypes": (np.float64, np.float32, np.int64, np.int32)}

    def __init__(
        self,
        *,
        alpha: float = 1.0,
        force_alpha: bool = True,
        fit_prior: bool = True,
        class_prior: Any = None,
        min_categories: Any = None,
    ) -> None:
        self.alpha = alpha
        self.force_alpha = force_alpha
        self.fit_prior = fit_prior
        self.class_prior = class_prior
        self.min_categories = min_categories

    def _require_non_negative(self, X: np.ndarray) -> None:
        if not X.min() >= 0:
            raise self._negative_values()

    def _learn(self, X: np.ndarray, codes: np.ndarray, weights: np.ndarray) -> None:
        self._require_non_negative(X)
        n_classes, earlier = len(self.classes_), vars(self).get("category_count_", [])
        least = self._least_sizes()
        known = np.maximum(least, vars(self).get("n_categories_", 1))
        sizes = np.maximum(np.floor(X.max(axis=0), dtype=float) + 1, known)
        advice = "Number each feature's categories from 0, as OrdinalEncoder does."
        require_memory(48 * n_classes * sizes.sum(), "The table of categories", advice)
        sizes = sizes.astype(np.int64)
        starts = sizes.cumsum() - sizes
        counts: Any = class_counts(one_hot(X, sizes), codes, weights, n_classes)
        for start, table in zip(starts, earlier, strict=False):
            counts[:, start : start + table.shape[1]] += table
        # Categories that only rows of zero weight show can be predicted, as bagging needs, but
        # they change no other probability.
        ranks = np.arange(1, counts.shape[1] + 1) - starts.repeat(sizes)
        n_smoothed = np.maximum(np.maximum.reduceat(ranks * counts.any(axis=0), starts), least)
        alpha = self._smoothing()
        totals = (np.add.reduceat(counts, starts, axis=1) + alpha * n_smoothed).repeat(sizes, 1)
        self._count_classes(codes, weights)
        self.n_categories_: np.ndarray = sizes
        self.category_count_ = np.split(counts, starts[1:], axis=1)
        self.feature_log_prob_ = np.split(log_shares(counts + alpha, totals), starts[1:], axis=1)

    def _least_sizes(self) -> np.ndarray:
        least = np.asarray(1 if self.min_categories is None else self.min_categories)
        if least.dtype.kind not in "iu" or least.shape not in ((), (self.n_features_in_,)):
            raise ValueError(
                f"min_categories must be one integer, or {self.n_features_in_}: one for each "
                f"feature. Got {least.dtype} in the shape {least.shape}."
            )
        return least

    def _coded(self, X: np.ndarray) -> Any:
        self._require_non_negative(X)
        sizes = np.array([np.shape(table)[1] for table in self.feature_log_prob_])
        if (is_unknown := sizes <= X).any():
            row, column = np.argwhere(is_unknown)[0]
            raise ValueError(
                f"Column {column} of X has the category {X[row, column]:g}, but the model knows "
                f"only 0 to {sizes[column] - 1}. Fit with min_categories to allow for more."
            )
        return one_hot(X, sizes)

    def _joint(self) -> LinearJoint:
        coef = np.concatenate(self.feature_log_prob_, axis=1)
        return LinearJoint(coef, self.class_log_prior_, len(self.classes_), coef.shape[1])

    def _check_state(self) -> None:
        k, d = len(self.classes_), self.n_features_in_
        self._require_shapes(n_categories_=(d,), class_count_=(k,), class_log_prior_=(k,))
        for name in "category_count_", "feature_log_prob_":
            require(len(getattr(self, name)) == d, f"{name} has a table for each feature")
            for table, size in zip(getattr(self, name), self.n_categories_, strict=True):
                require_numbers(name, table, (k, size))

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.categorical = tags.input_tags.positive_only = True
        return tags
