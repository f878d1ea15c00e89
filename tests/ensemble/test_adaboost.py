"""AdaBoost."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn import ensemble as sklearn_ensemble
from sklearn.datasets import make_friedman1
from sklearn.naive_bayes import GaussianNB
from sklearn.neighbors import KNeighborsRegressor
from sklearn.pipeline import make_pipeline
from sklearn.tree import DecisionTreeClassifier

from fastml.ensemble import AdaBoostClassifier, AdaBoostRegressor

X, Y = make_friedman1(400, 5, noise=1, random_state=0)
X = X.astype(np.float32).astype(float)


@pytest.mark.parametrize("base", [None, GaussianNB()], ids=str)
@pytest.mark.parametrize("edges", [[14], [12, 17]])
def test_the_rounds_are_scikit_learns(base, edges):
    y = np.array(["low", "mid", "high"])[np.digitize(Y, edges)]
    ours, theirs = (
        kind(base, n_estimators=12, learning_rate=0.7).fit(X, y)
        for kind in (AdaBoostClassifier, sklearn_ensemble.AdaBoostClassifier)
    )
    assert_allclose(ours.estimator_weights_, theirs.estimator_weights_)
    assert_allclose(ours.estimator_errors_, theirs.estimator_errors_)
    assert_allclose(ours.decision_function(X), theirs.decision_function(X), atol=1e-12)
    assert list(ours.staged_score(X, y)) == list(theirs.staged_score(X, y))


def test_probabilities_are_the_exponential_losss_posterior():
    model = AdaBoostClassifier().fit(X, Y > 14)
    halves = np.log(1 / model.estimator_errors_ - 1) / 2
    margins = halves @ [np.where(stump.predict(X), 1, -1) for stump in model.estimators_]
    assert_allclose(model.predict_proba(X)[:, 1], 1 / (1 + np.exp(-2 * margins)))
    assert_array_equal(list(model.staged_predict_proba(X))[-1], model.predict_proba(X))


def test_a_perfect_learner_ends_the_rounds_and_is_sure():
    frame = pd.DataFrame({"colour": ["red", "green", "blue"] * 5})
    model = AdaBoostClassifier().fit(frame, frame["colour"] == "green")
    assert len(model.estimators_) == 1
    assert_allclose(model.predict_proba(frame[:3])[:, 1], [0, 1, 0], atol=1e-9)


def test_a_learner_no_better_than_chance_is_refused():
    with pytest.raises(ValueError, match="no better than chance"):
        AdaBoostClassifier().fit([[0], [0], [1], [1]], [0, 1, 0, 1])


def test_a_learner_without_weights_gets_resampled_rows():
    model = AdaBoostClassifier(make_pipeline(DecisionTreeClassifier(max_depth=1)), random_state=0)
    scores = list(model.fit(pd.DataFrame(X), Y > 14).staged_score(pd.DataFrame(X), Y > 14))
    assert scores[-1] > scores[0] + 0.1


@pytest.mark.parametrize(
    ("base", "loss"), [(None, "linear"), (None, "square"), (KNeighborsRegressor(), "exponential")]
)
def test_regression_is_as_good_as_scikit_learns(base, loss):
    ours, theirs = (
        kind(base, n_estimators=30, loss=loss, random_state=0).fit(X[:300], Y[:300])
        for kind in (AdaBoostRegressor, sklearn_ensemble.AdaBoostRegressor)
    )
    assert ours.score(X[300:], Y[300:]) > theirs.score(X[300:], Y[300:]) - 0.05
    each, said = np.array([learner.predict(X) for learner in ours]), ours.predict(X)
    says = ours.estimator_weights_[: len(each)]
    assert max((says @ (each < said)).max(), (says @ (each > said)).max()) <= says.sum() / 2
