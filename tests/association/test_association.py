import pickle

import numpy as np
import pandas as pd
import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import sparse

from fastml._algorithms.association import mining
from fastml._runtime import memory
from fastml.association import association_rules, frequent_itemsets
from tests.reference.baskets import count_itemsets, list_rules


def random_table(n_baskets, n_items, seed=0):
    rng = np.random.default_rng(seed)
    return rng.random((n_baskets, n_items)) < rng.random(n_items)


@given(
    n_baskets=st.sampled_from([1, 7, 64, 513, 1500]),
    n_items=st.integers(1, 8),
    share=st.floats(0, 0.6),
    max_length=st.sampled_from([None, None, 1, 2, 3]),
    min_confidence=st.sampled_from([0, 0.3, 0.5, 0.8, 1]),
    seed=st.integers(0, 999),
)
def test_itemsets_and_rules_equal_enumeration(
    n_baskets, n_items, share, max_length, min_confidence, seed
):
    table, min_count = random_table(n_baskets, n_items, seed), 1 + int(share**2 * n_baskets)
    counts = count_itemsets(table, min_count, max_length)
    expected = list_rules(counts, n_baskets, min_confidence)

    itemsets = frequent_itemsets(table, min_count, max_length=max_length)
    rules = association_rules(itemsets, min_confidence)

    assert dict(itemsets) == {items: count / n_baskets for items, count in counts.items()}
    assert {rule[:2]: rule[2:] for rule in rules} == expected
    assert (len(itemsets), len(rules)) == (len(counts), len(expected))


@pytest.mark.usefixtures("four_cores")
def test_neither_threads_nor_pauses_change_the_result(monkeypatch):
    table = random_table(2000, 30)
    itemsets = frequent_itemsets(table, 0.3, n_jobs=1)
    rules = association_rules(itemsets, 0.9, n_jobs=1)
    monkeypatch.setattr(mining, "_CHUNK", 7)
    assert len(itemsets) > 500
    assert list(frequent_itemsets(table, 0.3, n_jobs=3)) == list(itemsets)
    assert association_rules(itemsets, 0.9, n_jobs=3)[::50] == rules[::50]


def test_every_form_of_baskets_gives_the_same_itemsets():
    table, names = random_table(60, 5), list("abcde")
    frame = pd.DataFrame(table, columns=names)
    lists = [[names[i] for i in np.flatnonzero(row)] for row in table]
    zeros_stored = sparse.csr_array(np.ones(table.shape))
    zeros_stored.data[:] = 3 * table.ravel()
    expected = dict(frequent_itemsets(table, 0.05))
    named = {frozenset(names[i] for i in items): share for items, share in expected.items()}

    for numbered in (
        np.asfortranarray(table, int),
        sparse.coo_matrix(table),
        zeros_stored,
        [np.flatnonzero(row) for row in table],
    ):
        assert dict(frequent_itemsets(numbered, 0.05)) == expected
    for baskets in (
        frame,
        frame.astype("boolean"),
        frame.astype(pd.SparseDtype(bool, False)),
        pl.DataFrame(table, schema=names),
        [basket[::-1] * 2 for basket in lists],
        map(set, lists),
        pd.Series(lists),
        pl.Series(lists),
    ):
        assert dict(frequent_itemsets(baskets, 0.05)) == named
    assert zeros_stored.nnz == table.size


def test_a_support_exactly_at_the_threshold_counts():
    table = np.arange(100)[:, None] < np.arange(1, 101)
    for count in range(1, 101):  # 0.07 * 100 is above 7, and 0.29 * 100 below 29
        assert len(frequent_itemsets(table, count / 100, max_length=1)) == 101 - count


def test_results_are_sequences_that_become_frames():
    itemsets = frequent_itemsets([[1, "a"], [1, "a", (2, 3)], [1], []], 0.5)
    rules = association_rules(itemsets, 0)
    assert itemsets[-1] == ({1, "a"}, 0.5)
    assert list(pickle.loads(pickle.dumps(rules))) == list(rules)
    for result in itemsets, rules:
        assert result.to_frame().to_dict("records") == [row._asdict() for row in result]
    with pytest.raises(IndexError):
        itemsets[3]


def test_nothing_frequent_gives_empty_frames():
    for baskets in [[], []], [["a"], ["b"]]:
        itemsets = frequent_itemsets(baskets, 0.9)
        assert itemsets.to_frame().shape == (0, 2)
        assert association_rules(itemsets).to_frame().shape == (0, 5)


def test_min_lift_filters_rules():
    itemsets = frequent_itemsets(random_table(50, 6), 0.1)
    rules = association_rules(itemsets, 0.2)
    kept = association_rules(itemsets, 0.2, min_lift=1.05)
    assert 0 < len(kept) < len(rules)
    assert list(kept) == [rule for rule in rules if rule.lift >= 1.05]


def test_an_output_too_large_for_memory_is_stopped_with_advice(monkeypatch):
    with pytest.raises(MemoryError, match="Raise min_support"):
        frequent_itemsets(np.ones((3, 100), bool))
    itemsets = frequent_itemsets(np.ones((3, 12), bool))
    monkeypatch.setattr(memory, "memory_limit", lambda: 10**6)
    with pytest.raises(MemoryError, match="Raise min_support"):
        frequent_itemsets(np.ones((3, 100), bool), max_length=3)
    with pytest.raises(MemoryError, match="Raise min_confidence"):
        association_rules(itemsets)
    with pytest.raises(MemoryError, match="Iterate"):
        itemsets.to_frame()


@pytest.mark.parametrize(
    ("baskets", "message"),
    [
        ([], "empty"),
        (["bread", "milk"], "holds a str"),
        ([1, 2], "holds a int"),
        ([["a", None]], "missing"),
        ([["a", np.nan]], "missing"),
        ([[["a"]]], "unhashable"),
        ([[True, False]], "np.array"),
        (np.array([[3, 17]]), "only True and False"),
        (np.array([[1, np.nan]]), "NaN"),
        (pd.DataFrame({"item": ["tea"]}), "one list for each basket"),
        (pd.DataFrame([[True, True]], columns=["a", "a"]), "same name|unique"),
        (sparse.csr_array([[1, -1]]), "negative"),
        (sparse.csr_array(([1], [9], [0, 1]), shape=(1, 2)), "malformed"),
    ],
)
def test_bad_baskets_get_a_clear_error(baskets, message):
    with pytest.raises((ValueError, TypeError), match=message):
        frequent_itemsets(baskets)


def test_bad_arguments_get_a_clear_error():
    for min_support in 0, 1.5, np.nan:
        with pytest.raises(ValueError, match="min_support must be"):
            frequent_itemsets([["a"]], min_support)
    with pytest.raises(ValueError, match="min_confidence must be"):
        association_rules(frequent_itemsets([["a"]]), 80)
    with pytest.raises(TypeError, match="result of frequent_itemsets"):
        association_rules([["a"]])


def test_nested_lists_of_indicators_are_not_taken_for_the_items_0_and_1():
    with pytest.raises(ValueError, match="table of 1 and 0"):
        frequent_itemsets([[1, 0, 1], [0, 1, 1]])
    assert len(frequent_itemsets([[0, 1], [1, 0]])) == 3


@pytest.mark.parametrize("order", ["C", "F"])
@pytest.mark.parametrize("n_items", [1, 32, 33])
def test_a_table_of_any_width_and_layout_equals_its_lists(order, n_items):
    table = np.asarray(np.random.default_rng(0).random((60, n_items)) < 0.2, order=order)
    lists = [np.flatnonzero(row).tolist() for row in table]
    assert list(frequent_itemsets(table, 3)) == list(frequent_itemsets(lists, 3))
