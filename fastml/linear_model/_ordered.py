"""Linear models of ordered labels and of preferences."""

from typing import Any, ClassVar, Self

import numpy as np

from fastml._algorithms.linear.fits import Settings
from fastml._algorithms.linear.ordinal import fit_ordinal
from fastml._algorithms.linear.ranking import concordance, fit_ranker
from fastml._algorithms.linear.scores import grade_chances
from fastml._protocol.ecosystem import ClassifierMixin, ConvergenceWarning, Tags
from fastml._protocol.estimator import fitted, fitting, warn
from fastml._protocol.inputs import check_features
from fastml._protocol.parameters import ARRAY, NONE, VERBOSE, integer, real
from fastml._protocol.state import require, require_array
from fastml._protocol.targets import Labels, check_labels, check_targets, check_weights, is_missing
from fastml._runtime.progress import progress_bar
from fastml.linear_model._base import LinearModel, require_two_classes, warn_if_short

_SEPARATED = 1e-8  # the mean loss below which nothing is out of order
_SHARED_RULES = {
    "C": real(0, ends="(]"),
    "tol": real(0),
    "max_iter": integer(1),
    "verbose": VERBOSE,
}


def _warn_of(model: Any, converged: Any, mean_loss: float) -> None:
    if mean_loss < _SEPARATED and np.isinf(model.C):
        warn(
            "The rows are separable: one score puts them all in order, so without a penalty the "
            "coefficients grow without bound. Use a finite C.",
            ConvergenceWarning,
        )
    else:
        warn_if_short(model, converged)


class OrdinalRegression(ClassifierMixin, LinearModel):
    """Proportional odds, for classes that have an order, such as grades or ratings.

    The model is ``P(y <= order_[k]) = sigmoid(thresholds_[k] - X @ coef_)``. It minimises
    ``C * sum(weight * log_loss) + coef**2 / 2``.

    Parameters
    ----------
    C : float, default=1.0
        The inverse strength of the penalty. Infinity means none.
    order : array-like, default=None
        The classes from lowest to highest. None takes the order of an ordered pandas categorical
        or a polars Enum, and otherwise sorts them.
    tol, max_iter, verbose : as for LogisticRegression

    Attributes
    ----------
    classes_ : ndarray of shape (n_classes,)
        The classes in sorted order, which is that of the columns of `predict_proba`.
    order_ : ndarray of shape (n_classes,)
        The classes from lowest to highest.
    coef_ : ndarray of shape (n_features,)
    thresholds_ : ndarray of shape (n_classes - 1,)
    n_iter_ : int

    Examples
    --------
    >>> from fastml.linear_model import OrdinalRegression
    >>> X, y = [[0], [1], [4], [5], [8], [9]], ["low", "low", "mid", "mid", "high", "high"]
    >>> OrdinalRegression(order=["low", "mid", "high"]).fit(X, y).predict([[4], [20]]).tolist()
    ['mid', 'high']
    """

    _rules: ClassVar = _SHARED_RULES | {"order": ARRAY | NONE}
    intercept_ = 0.0  # the thresholds stand in for it

    def __init__(
        self,
        *,
        C: float = 1.0,
        order: Any = None,
        tol: float = 1e-4,
        max_iter: int = 100,
        verbose: int = 0,
    ) -> None:
        self.C = C
        self.order = order
        self.tol = tol
        self.max_iter = max_iter
        self.verbose = verbose

    def _ranks(self, y: Any, labels: Labels) -> np.ndarray:
        """Return each class's position in the order."""
        order, kind = self.order, getattr(y, "dtype", None)
        if order is None and (getattr(kind, "ordered", False) or type(kind).__name__ == "Enum"):
            order = kind.categories  # type: ignore[union-attr]
        places = {label: i for i, label in enumerate(labels.classes if order is None else order)}
        if missing := [label for label in labels.classes.tolist() if label not in places]:
            raise ValueError(f"order lacks these classes of y: {missing}.")
        return np.argsort(np.argsort([places[label] for label in labels.classes]))

    @fitting
    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Minimise the penalised log loss. A class whose rows all have weight zero is dropped."""
        X = check_features(self, X, reset=True, accept_sparse=True)
        labels, weights = check_labels(y, X.shape[0]), check_weights(sample_weight, X.shape[0])
        require_two_classes(self, labels, weights)
        is_present = np.bincount(labels.codes, weights) > 0
        labels = Labels(labels.classes[is_present], (is_present.cumsum() - 1).clip(0)[labels.codes])
        ranks = self._ranks(y, labels)
        with progress_bar(self.verbose, type(self).__name__, None, "iteration") as advance:
            settings = Settings(True, self.tol, self.max_iter, None, advance)
            fit, mean_loss = fit_ordinal(X, ranks[labels.codes], weights, 1 / self.C, settings)
        _warn_of(self, fit.converged, mean_loss)
        self.classes_, self.order_ = labels.classes, labels.classes[np.argsort(ranks)]
        self.coef_, self.thresholds_, self.n_iter_ = fit[:3]
        return self

    @fitted
    def predict_proba(self, X: Any) -> np.ndarray:
        """Return each row's probability of each of `classes_`."""
        return self._grade(X, only_best=False)

    @fitted
    def predict(self, X: Any) -> np.ndarray:
        """Return each row's most probable class."""
        return self.classes_.take(self._grade(X, only_best=True))

    def _grade(self, X: Any, only_best: bool) -> np.ndarray:
        model = {"thresholds": self.thresholds_, "ranks": np.argsort(self.order_)}
        return self._apply(grade_chances, X, **model, only_best=only_best)

    def _check_state(self) -> None:
        super()._check_state()
        require_array("thresholds_", self.thresholds_, np.float64, len(self.classes_) - 1)
        require(self.order_.shape == (len(self.classes_),), "order_ has each class")

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.classifier_tags.poor_score = True  # on classes that have no order
        return tags


class PairwiseRanker(LinearModel):
    """A score that puts preferred rows first, fitted by the logistic loss on pairs.

    It minimises ``C * sum(log(1 + exp(score[worse] - score[better]))) + coef**2 / 2``. Pairs are
    never stored, but the time of a fit grows with their number.

    Parameters
    ----------
    C : float, default=1.0
        The inverse strength of the penalty. Infinity means none.
    tol, max_iter, verbose : as for LogisticRegression

    Attributes
    ----------
    coef_ : ndarray of shape (n_features,)
    n_iter_ : int

    Examples
    --------
    >>> from fastml.linear_model import PairwiseRanker
    >>> X = [[1], [2], [3], [4]]
    >>> PairwiseRanker().fit(X, [1, 2, 0, 1], groups=["a", "a", "b", "b"]).coef_.round(2)
    array([0.67])
    >>> PairwiseRanker().fit(X, pairs=[(1, 0), (3, 2)]).coef_.round(2)
    array([0.67])
    """

    _rules: ClassVar = _SHARED_RULES
    intercept_ = 0.0  # it would cancel in every pair

    def __init__(
        self, *, C: float = 1.0, tol: float = 1e-4, max_iter: int = 100, verbose: int = 0
    ) -> None:
        self.C = C
        self.tol = tol
        self.max_iter = max_iter
        self.verbose = verbose

    @fitting
    def fit(
        self,
        X: Any,
        y: Any = None,
        sample_weight: Any = None,
        groups: Any = None,
        pairs: Any = None,
    ) -> Self:
        """Fit the preferences that grades imply, or a list of them.

        Parameters
        ----------
        X : array-like or sparse matrix of shape (n_samples, n_features)
        y : array-like of shape (n_samples,)
            Grades. A row is preferred to each row of its group with a lower one.
        sample_weight : array-like of shape (n_samples,), default=None
            A pair weighs the product of its rows' weights.
        groups : array-like of shape (n_samples,), default=None
            Each row's query or user. None makes one group.
        pairs : array-like of shape (n_pairs, 2), default=None
            Instead of y and groups: the positions in X of the better and the worse row.
        """
        X = check_features(self, X, reset=True, accept_sparse=True)
        if pairs is None:
            ranking = _checked_ranking(y, groups, sample_weight, X.shape[0])
        elif y is not None or groups is not None:
            raise ValueError("Pass either pairs, or y and groups.")
        else:
            rows = _checked_pairs(pairs, X.shape[0])
            weights, places = check_weights(sample_weight, X.shape[0]), np.arange(len(rows))
            if not weights[rows].any():
                raise ValueError("sample_weight is zero for every row in pairs.")
            X, ranking = X[rows], (1.0 - places % 2, places // 2, weights[rows])
        with progress_bar(self.verbose, type(self).__name__, None, "iteration") as advance:
            settings = Settings(False, self.tol, self.max_iter, None, advance)
            fit, mean_loss = fit_ranker(X, *ranking, 1 / self.C, settings)
        _warn_of(self, fit.converged, mean_loss)
        self.coef_, self.n_iter_ = fit.coef, fit.n_iter
        return self

    @fitted
    def predict(self, X: Any) -> np.ndarray:
        """Return each row's score. Higher is better, and a difference is the log-odds of that."""
        return self._scores(X)

    def score(self, X: Any, y: Any, sample_weight: Any = None, groups: Any = None) -> float:
        """Return the share of the preferred pairs that the scores put in order; a tie is a half."""
        scores = self.predict(X)
        return concordance(scores, *_checked_ranking(y, groups, sample_weight, len(scores)))

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.target_tags.required = True
        return tags


def _checked_ranking(y: Any, groups: Any, sample_weight: Any, n_rows: int) -> tuple[Any, Any, Any]:
    """Return the grades, the groups numbered from zero, and the weights."""
    grades = check_targets(y, n_rows)
    groups = np.zeros(n_rows, int) if groups is None else np.asarray(groups)
    if groups.shape != (n_rows,):
        raise ValueError(f"groups must have the shape ({n_rows},); got {groups.shape}.")
    if groups.dtype.kind in "fOmM" and any(map(is_missing, set(groups.tolist()))):
        raise ValueError("groups has missing values. Drop those rows, or give each a group.")
    return grades, np.unique(groups, return_inverse=True)[1], check_weights(sample_weight, n_rows)


def _checked_pairs(pairs: Any, n_rows: int) -> np.ndarray:
    pairs = np.asarray(pairs)
    is_table = pairs.ndim == 2 and pairs.shape[1] == 2 and pairs.size and pairs.dtype.kind in "iu"
    if not is_table or pairs.min() < 0 or pairs.max() >= n_rows:
        raise ValueError(f"pairs must have two columns of row positions from 0 to {n_rows - 1}.")
    return pairs.ravel()
