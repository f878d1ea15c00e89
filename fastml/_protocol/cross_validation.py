"""scikit-learn's splitters and scorers, for estimators that tune themselves."""

from typing import Any

import numpy as np
from sklearn.base import BaseEstimator, RegressorMixin
from sklearn.metrics import get_scorer, get_scorer_names
from sklearn.model_selection import check_cv

from fastml._protocol.parameters import CALLABLE, NONE, Rule, integer

SPLITTER = (
    integer(2)
    | Rule(
        "a splitter or an iterable of splits",
        lambda cv: (hasattr(cv, "split") or hasattr(cv, "__iter__")) and not isinstance(cv, str),
    )
    | NONE
)
SCORING = (
    Rule("a scorer's name", lambda name: isinstance(name, str) and name in get_scorer_names())
    | CALLABLE
    | NONE
)


def fold_weights(
    cv: Any, X: Any, y: np.ndarray, weights: np.ndarray, groups: Any
) -> list[tuple[np.ndarray, np.ndarray]]:
    """Return each fold as the rows' weights in training and in testing: zero if left out."""
    rows, folds = np.arange(len(weights)), []
    for fold in check_cv(cv).split(X, y, groups):
        train, test = (weights * np.bincount(rows[part], minlength=len(rows)) for part in fold)
        if train.any() and test.any():
            folds.append((train, test))
    if not folds:
        raise ValueError("cv gave no fold with rows of non-zero weight on both sides.")
    return folds


class _Echo(RegressorMixin, BaseEstimator):
    def predict(self, X: np.ndarray) -> np.ndarray:
        return X


def score_model(scoring: Any, model: Any, X: Any, y: Any, weights: np.ndarray | None) -> float:
    """Return a fitted model's score; its own `score` if `scoring` is None."""
    weighted = {} if weights is None else {"sample_weight": weights}
    if scoring is None:
        return model.score(X, y, **weighted)
    return get_scorer(scoring)(model, X, y, **weighted)


def score_predictions(scoring: Any, predicted: Any, y: Any, weights: np.ndarray | None) -> float:
    """Return the score of a regressor that makes these predictions."""
    return score_model(scoring, _Echo(), predicted, y, weights)
