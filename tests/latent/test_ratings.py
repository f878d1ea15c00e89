import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from scipy import sparse

from fastml.recommend import MatrixFactorization


def ratings(n_ratings=6000, noise=0.3):
    """Return pairs, ratings with biases and two factors, and the users' true biases and factors."""
    rng = np.random.default_rng(0)
    users, items = rng.normal(size=(150, 3)), rng.normal(size=(60, 3))
    pairs = rng.integers([150, 60], size=(n_ratings, 2))
    u, v = users[pairs[:, 0]], items[pairs[:, 1]]
    values = 3 + u[:, 0] + v[:, 0] + (u * v)[:, 1:].sum(axis=1)
    return pairs, values + noise * rng.normal(size=n_ratings), users


def error(model, pairs, values):
    return np.sqrt(np.mean((model.predict(pairs) - values) ** 2))


@given(st.integers(0, 20), st.sampled_from([40, 5000]))
def test_each_items_row_is_its_ridge_regression(n_components, n_ratings):
    pairs, values, _ = ratings(n_ratings)
    model = MatrixFactorization(n_components, alpha=2, tol=0.1, random_state=0).fit(pairs, values)
    rows, columns = model.users_.searchsorted(pairs[:, 0]), model.items_.searchsorted(pairs[:, 1])
    design = np.c_[model.user_factors_[rows], np.ones(n_ratings)]
    slopes = np.c_[2 * model.item_factors_, 10 * model.item_biases_]
    np.add.at(slopes, columns, design * (model.predict(pairs) - values)[:, None])
    assert abs(slopes).max() < 1e-9


@pytest.mark.parametrize("unit", [1e-6, 1, 1e6])
def test_factors_beat_biases_on_held_out_ratings_in_any_unit(unit):
    pairs, values, _ = ratings()
    models = (MatrixFactorization(k, random_state=0) for k in (0, 10))
    fits = (model.fit(pairs[:5000], unit * values[:5000]) for model in models)
    biases, factors = (error(model, pairs[5000:], unit * values[5000:]) / unit for model in fits)
    assert factors < 0.5 < 1.2 < biases


def test_unseen_ids_fall_back_on_the_biases():
    pairs, values, _ = ratings()
    frame = pd.DataFrame({"user": [f"u{i}" for i in pairs[:, 0]], "item": pairs[:, 1]})
    model = MatrixFactorization().fit(frame, values)
    found = model.predict([("u0", 999), ("new", 0), ("new", 999)]) - model.intercept_
    assert_allclose(found, [model.user_biases_[0], model.item_biases_[0], 0], atol=1e-12)
    assert model.recommend("new", 3).tolist() == (-model.item_biases_).argsort()[:3].tolist()


def test_recommendations_are_the_best_unrated_items():
    pairs, values, _ = ratings()
    model = MatrixFactorization().fit(pairs, values)
    unrated = np.setdiff1d(np.arange(60), pairs[pairs[:, 0] == 7, 1])
    predicted = model.predict([(7, item) for item in unrated])
    for n in 3, 100:
        items, scores = model.recommend(7, n, return_scores=True)
        assert items.tolist() == unrated[(-predicted).argsort()][:n].tolist()
        assert_allclose(scores, np.sort(predicted)[::-1][:n])


@pytest.mark.parametrize("side", ["user", "item"])
def test_features_predict_for_ids_without_ratings(side):
    pairs, values, users = ratings()
    is_cold, pairs = pairs[:, 0] < 20, pairs[:, :: 1 if side == "user" else -1]
    table = pd.DataFrame(np.c_[users * [1, 1e6, 1] + 1e3, np.ones(150)])
    table.iloc[100, 0] = np.nan
    features = table[::-1] if side == "user" else dict(enumerate(table.to_numpy()))
    model = MatrixFactorization(random_state=0)
    model.fit(pairs[~is_cold], values[~is_cold], **{f"{side}_features": features})
    assert error(model, pairs[is_cold], values[is_cold]) < 0.5


def test_a_sparse_matrix_holds_ratings_even_of_zero():
    matrix = sparse.coo_array(([0.0, 4.0], ([0, 2], [1, 0])))
    assert MatrixFactorization().fit(matrix).intercept_ == 2
    assert MatrixFactorization().fit([(0, 1), (1, 1)], [4, 4]).predict([(0, 1)]) == 4


@pytest.mark.parametrize(
    ("features", "message"),
    [
        (np.eye(2), "dict from ids"),
        ({5: [1.0]}, "None of the ids"),
        (pd.DataFrame({"age": [1, 2]}, index=[0, 0]), "several rows"),
    ],
)
def test_bad_features_are_refused(features, message):
    with pytest.raises((TypeError, ValueError), match=message):
        MatrixFactorization().fit([(0, 1), (1, 1)], [4, 2], user_features=features)


def test_factors_do_not_fit_noise_when_a_few_items_have_most_ratings():
    rng = np.random.default_rng(0)
    pairs = np.c_[rng.integers(400, size=8000), (400 ** rng.random(8000)).astype(int)]
    model = MatrixFactorization(random_state=0).fit(pairs, rng.normal(size=8000))
    assert (model.user_factors_ @ model.item_factors_.T).std() < 0.03


def test_features_that_say_nothing_do_not_let_the_factors_fit_noise():
    pairs, values, _ = ratings(4000, noise=2)
    features = dict(enumerate(np.random.default_rng(1).normal(size=(60, 8))))
    plain, described = (
        MatrixFactorization(random_state=0).fit(pairs[:2000], values[:2000], item_features=given)
        for given in (None, features)
    )
    held_out = pairs[2000:], values[2000:]
    assert error(described, *held_out) < 1.02 * error(plain, *held_out)


def test_a_few_ratings_with_features_converge_without_being_copied():
    pairs, features = [(0, 0), (0, 1), (1, 0), (1, 2), (2, 0)], {0: [0.3], 1: [0.9], 2: [0.0]}
    model = MatrixFactorization(random_state=0).fit(pairs, [3, 5, 3, 1, 3], item_features=features)
    assert 3 < model.predict([(0, 1)])[0] < 4
