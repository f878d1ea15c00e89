import numpy as np
import pandas as pd
import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn.metrics.pairwise import cosine_similarity

from fastml._runtime import memory
from fastml.recommend import ItemToItem

BOUGHT = [(7, "tea"), (7, "milk"), (8, "tea"), (8, "jam"), (8, "milk"), (9, "tea"), (10, "nails")]


@given(st.integers(0, 999), st.integers(1, 12), st.integers(1, 12))
def test_neighbours_and_scores_equal_those_of_the_whole_matrix(seed, n_items, k):
    rng = np.random.default_rng(seed)
    ratings = rng.normal(1, 1, (15, n_items)) * (rng.random((15, n_items)) < rng.random(n_items))
    cosines = cosine_similarity(ratings.T).clip(0) * (1 - np.eye(n_items))

    model = ItemToItem(k).fit(sparse.coo_array(ratings))

    kept = model.similarities_.toarray()
    assert_allclose(kept, cosines * (kept > 0), atol=1e-12)
    assert_allclose(np.sort(kept)[:, -k:], np.sort(cosines)[:, -k:], atol=1e-12)
    assert (kept > 0).sum(axis=1).max() <= k
    scores = ratings @ kept
    assert_allclose(model.predict(list(np.ndindex(scores.shape))), scores.ravel(), atol=1e-12)
    for user, row in enumerate(scores * (ratings == 0)):
        items, found = model.recommend(user, 3, return_scores=True)
        assert_allclose(found, -np.sort(-row[row > 0])[:3])
        assert_allclose(found, row[items])


@pytest.mark.usefixtures("four_cores")
@pytest.mark.parametrize("rating", [1e-200, 1, 1e200])
def test_tied_neighbours_go_to_the_lowest_ids_in_a_large_catalogue(rating):
    items = np.arange(100_000)
    pairs = np.column_stack([items % 10_000, items])  # each user has ten items of their own
    graph = ItemToItem(3).fit(pairs, np.full(len(pairs), rating)).similarities_
    assert_array_equal(graph.data, np.ones(300_000))
    assert_array_equal(graph.indices[-3:], [9_999, 19_999, 29_999])


def test_ids_keep_their_types_in_every_form_of_pairs():
    frame = pd.DataFrame(BOUGHT, columns=["user", "item"])
    polars = pl.DataFrame(BOUGHT, schema=["user", "item"], orient="row")
    for pairs in BOUGHT, frame, frame.astype("category"), frame.to_numpy(), polars:
        model = ItemToItem().fit(pairs)
        assert model.recommend(9).tolist() == ["milk", "jam"]
        assert model.recommend(10).tolist() == []
    large = pd.DataFrame({"user": [2**60, 2**60 + 1], "item": [0.5, 1.5]})
    assert ItemToItem().fit(large).users_.tolist() == [2**60, 2**60 + 1]


def test_similar_items_serve_one_item_or_a_new_basket():
    model = ItemToItem().fit(BOUGHT)
    items, similarities = model.similar_items("jam", return_scores=True)
    assert items.tolist() == ["milk", "tea"]
    assert_allclose(similarities, [2**-0.5, 3**-0.5])
    assert model.similar_items(["tea", "milk"]).tolist() == ["jam"]
    assert model.similar_items([]).tolist() == []


def test_repeats_add_up_and_a_zero_rating_still_counts_as_seen():
    twice = ItemToItem().fit([*BOUGHT, BOUGHT[0]])
    rated = ItemToItem().fit(BOUGHT, [2, 1, 1, 1, 1, 1, 1])
    assert_array_equal(twice.predict(BOUGHT), rated.predict(BOUGHT))
    disliked = ItemToItem().fit([*BOUGHT, (9, "milk"), (7, "x"), (7, "y")], [1] * 7 + [0] * 3)
    assert disliked.recommend(9).tolist() == ["jam"]
    assert disliked.similar_items("x").tolist() == []


def test_unknown_ids_score_zero():
    model = ItemToItem().fit(BOUGHT)
    assert_array_equal(model.predict([("9", "milk"), (9, "gin")]), [0, 0])


def test_no_item_by_item_matrix_is_needed(monkeypatch):
    monkeypatch.setattr(memory, "memory_limit", lambda: 10**6)
    pairs = np.column_stack([np.arange(3000) // 2, np.arange(3000)])
    assert ItemToItem(2).fit(pairs).similarities_.nnz == 3000


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda model: model.recommend("9"), "unknown user '9'"),
        (lambda model: model.similar_items("gin"), "unknown item 'gin'"),
        (lambda model: model.recommend(9, 0), "n must be"),
        (lambda model: model.fit([]), "one or more"),
        (lambda model: model.fit([(1, 2, 5.0)]), "ratings as y"),
        (lambda model: model.fit(np.ones((4, 3))), "ratings as y"),
        (lambda model: model.fit([(1, None)]), "missing"),
        (lambda model: model.fit(BOUGHT, [np.nan] * 7), "NaN"),
        (lambda model: model.fit(sparse.eye_array(2), [1, 1]), "y must be None"),
        (lambda model: model.predict(sparse.eye_array(2)), "pairs"),
    ],
)
def test_bad_input_gets_a_clear_error(call, message):
    with pytest.raises(ValueError, match=message):
        call(ItemToItem().fit(BOUGHT))


def test_a_narrow_numpy_integer_counts_neighbours():
    model = ItemToItem(np.uint8(200)).fit(sparse.csr_array(np.ones((2, 300))))
    assert model.similarities_.nnz == 300 * 200


@pytest.mark.parametrize("dtype", [int, object, "str", "category"])
def test_one_users_pairs_score_as_they_do_among_others(dtype):
    ids = 2 * np.random.default_rng(0).integers(20, size=(150, 2))
    asked = np.array([(user, item) for user in (-1, 4, 5, 6, 99) for item in range(-1, 42)])
    expected = ItemToItem(20).fit(ids).predict(asked)
    assert expected.any()
    assert not expected[(asked % 2).any(axis=1)].any()
    model, asked = ItemToItem(20).fit(pd.DataFrame(ids).astype(dtype)), pd.DataFrame(asked)
    singly = [model.predict(pairs.astype(dtype)) for _, pairs in asked.groupby(0)]
    np.testing.assert_allclose(np.concatenate(singly), expected)
