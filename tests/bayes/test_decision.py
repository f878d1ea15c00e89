import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.feature_extraction.text import CountVectorizer
from sklearn.frozen import FrozenEstimator
from sklearn.pipeline import make_pipeline

import fastml
from fastml.decision import MinimumRiskClassifier
from fastml.naive_bayes import GaussianNB, MultinomialNB
from fastml.svm import LinearSVC

# Unit Gaussians at -1 and 1, so the log-odds at x are 2 x.
X, y = [[-2], [0], [0], [2]], np.array(["ham", "ham", "spam", "spam"])
GRID = np.linspace(-3, 3, 200)[:, None]


def fit(*args, **options):
    return MinimumRiskClassifier(GaussianNB(var_smoothing=0), *args, **options).fit(X, y)


def test_the_threshold_is_the_ratio_of_the_losses():
    model = fit([[0, 9], [1, 0]])
    assert_array_equal(model.predict(GRID) == "spam", 2 * GRID[:, 0] > np.log(9))
    assert model.average_loss([[3], [0], [0]], ["ham", "spam", "ham"]) == pytest.approx(10 / 3)


def test_it_abstains_where_an_error_is_likelier_than_the_cost():
    abstains = fit(abstain_cost=0.1).predict(GRID) == "abstain"
    assert_array_equal(abstains, abs(2 * GRID[:, 0]) < np.log(9))
    assert fit(abstain_cost=0.5).predict([[0]]) == "ham"
    assert fit(abstain_cost=0.1, abstain_label=0).predict([[0], [3]]).tolist() == [0, "spam"]


@pytest.mark.parametrize("labels", [np.uint8([0, 255]), np.array([False, True])])
def test_numeric_labels_make_room_for_abstention(labels):
    model = MinimumRiskClassifier(GaussianNB(), abstain_cost=0.1).fit(X, labels.repeat(2))
    assert model.predict([[-3], [0], [3]]).tolist() == [labels[0], -1, labels[1]]


def test_new_priors_equal_training_with_them():
    expected = GaussianNB(priors=[0.9, 0.1]).fit(X, y).predict_proba(GRID)
    priors, weights = {"spam": 0.1, "ham": 0.9}, [1, 1, 4, 4]
    shifted = MinimumRiskClassifier(GaussianNB(), priors=priors).fit(X, y, weights)
    assert_allclose(shifted.predict_proba(GRID), expected)
    frozen = FrozenEstimator(GaussianNB().fit(X, y, weights))
    shifted = MinimumRiskClassifier(frozen, priors=priors, training_priors=[0.2, 0.8]).fit(X, y)
    assert_allclose(shifted.predict_proba(GRID), expected)
    assert_array_equal(fit(priors=[1, 0]).predict_proba([[1e4]]), [[1, 0]])


def test_other_actions_survive_a_model_file(tmp_path):
    loss, actions = [[0, 1, 9], [4, 1, 0]], ["keep", "flag", "drop"]
    fastml.save(fit(loss, actions=actions, priors={"ham": 0.5, "spam": 0.5}), tmp_path / "model")
    assert fastml.load(tmp_path / "model").predict([[-3], [0], [3]]).tolist() == actions


def test_a_pipeline_gets_its_text():
    model = MinimumRiskClassifier(
        make_pipeline(CountVectorizer(), MultinomialNB()), abstain_cost=0.4
    )
    model.fit(["lunch today", "win money"], ["ham", "spam"])
    assert model.predict(["win", "hello"]).tolist() == ["spam", "abstain"]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"loss": np.ones((3, 3))}, r"loss must have the shape \(2, 2\).*got \(3, 3\)"),
        ({"loss": np.ones((2, 3))}, "list them in actions"),
        ({"loss": [[0, 1], [1]]}, "loss must have the shape"),
        ({"loss": [[0, np.inf], [1, 0]]}, "loss contains infinity"),
        ({"loss": pd.DataFrame(np.eye(2), ["spam", "ham"])}, "rows of loss must be in the order"),
        ({"priors": pd.Series({"spam": 0.9, "ham": 0.1})}, "priors must be in the order"),
        ({"abstain_cost": 1, "abstain_label": "ham"}, "already a class"),
        ({"priors": [0.5, 0.6]}, "sum to 1"),
        ({"priors": {"ham": 1}}, "must have the keys"),
        ({"estimator": LinearSVC()}, "predict_proba"),
    ],
)
def test_bad_parameters_are_named(options, message):
    with pytest.raises(ValueError, match=message):
        fit().set_params(**options).fit(X, y)
