import math
import pickle
from itertools import product
from unittest.mock import ANY

import numpy as np
import pandas as pd
import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st
from rapidfuzz.distance import LCSseq, Levenshtein
from rapidfuzz.process import cdist
from sklearn.cluster import DBSCAN

from fastml._algorithms.sequence import unit_costs
from fastml._algorithms.sequence.coded import arrays_of
from fastml._runtime import memory
from fastml.sequence import all_pairs, edit_distance, local_alignment, longest_common_subsequence
from tests.reference.alignments import best_global, best_local, score_of, smith_waterman

short = st.text("abc", max_size=4)
costs = st.sampled_from([0, 1, 2, 0.3, 41, math.pi])
tables = st.fixed_dictionaries({(x, y): costs for x in "abc" for y in "abc"})
HALVES = {"insertion": 0.5, "deletion": 0.5, "substitution": 0.5}  # not for bit vectors


def words(n, longest, letters="abcd", seed=0, shortest=0):
    rng = np.random.default_rng(seed)
    return ["".join(rng.choice(list(letters), k)) for k in rng.integers(shortest, longest + 1, n)]


def check(measure, a, b, options, expected, scoring, sign=1):
    """All three forms reach the expected score, and the alignment is one that earns it."""
    alignment = measure(a, b, return_alignment=True, **options)
    scores = [
        measure(a, b, **options),
        all_pairs([a], [b] * 70, measure=measure, **options)[0, 0],
        alignment.score,
        sign * score_of(alignment.positions, a, b, *scoring),
    ]
    assert scores == pytest.approx([sign * expected] * 4)
    for side, sequence in enumerate([a, b]):
        used = [column[side] for column in alignment.positions if column[side] is not None]
        stretch = range(min(used, default=0), max(used, default=-1) + 1)
        assert used == list(stretch if measure is local_alignment else range(len(sequence)))


@given(short, short, costs, costs, costs | tables)
def test_edit_distance_equals_enumeration(a, b, insertion, deletion, substitution):
    def pair(x, y):
        return -(x != y) * (substitution[x, y] if isinstance(substitution, dict) else substitution)

    options = {"insertion": insertion, "deletion": deletion, "substitution": substitution}
    scoring = pair, -deletion, -insertion
    check(edit_distance, a, b, options, best_global(a, b, *scoring), scoring, sign=-1)


@given(short, short, st.none() | st.dictionaries(st.sampled_from("abc"), costs))
def test_longest_common_subsequence_equals_enumeration(a, b, weights):
    scoring = lambda x, y: (weights or {}).get(x, 1) if x == y else -np.inf, 0, 0
    expected = best_global(a, b, *scoring)
    check(longest_common_subsequence, a, b, {"weights": weights}, expected, scoring)


@given(short, short, costs, costs, costs, costs, st.none() | tables)
def test_local_alignment_equals_enumeration(a, b, match, mismatch, gap, opening, table):
    def pair(x, y):
        return table[x, y] - 1 if table else match if x == y else -mismatch

    options = {"match": match, "mismatch": -mismatch, "gap": -gap, "gap_opening": -opening}
    options["scores"] = pair if table else None
    scoring = pair, -gap, -gap, -opening
    check(local_alignment, a, b, options, best_local(a, b, *scoring), scoring)


@pytest.mark.parametrize("unit", [1, 3000, math.e])
def test_longer_local_alignments_equal_the_textbook_table(unit):
    def pair(x, y):
        return (3 if x == y else -4) * unit

    options = {"match": 3 * unit, "mismatch": -4 * unit, "gap": -unit, "gap_opening": -2 * unit}
    A, B = words(2, 70, shortest=35), words(70, 50, seed=1)
    for a, b in zip(A, B, strict=False):
        expected = smith_waterman(a, b, pair, -unit, -2 * unit)
        check(local_alignment, a, b, options, expected, (pair, -unit, -unit, -2 * unit))
    singly = [[local_alignment(a, b, **options) for b in B] for a in A]
    np.testing.assert_allclose(all_pairs(A, B, measure=local_alignment, **options), singly)


@pytest.mark.usefixtures("four_cores")
@pytest.mark.parametrize(
    "weights", [(1, 1, 1), (1, 1, 2), (2, 3, 4), (42, 42, 42), (300, 100, 250)]
)
@pytest.mark.parametrize(("n", "longest"), [(1, 9), (9, 40), (70, 12), (90, 150), (5, 900)])
def test_edit_distances_equal_rapidfuzz(n, longest, weights):
    A, B = words(n, longest), words(n + 3, longest, "abcé😀", seed=1)
    options = dict(zip(["insertion", "deletion", "substitution"], weights, strict=True))
    for others in None, B:
        expected = [[Levenshtein.distance(a, b, weights=weights) for b in others or A] for a in A]
        np.testing.assert_array_equal(all_pairs(A, others, n_jobs=3, **options), expected)
    assert [edit_distance(A[0], b, **options) for b in B] == expected[0]


def check_unit_costs(a, b):
    for x, y in (a, b), (b, a):
        assert edit_distance(x, y) == Levenshtein.distance(x, y)
        assert longest_common_subsequence(x, y) == LCSseq.similarity(x, y)


@pytest.mark.parametrize("letters", ["a", "ab", "abcdefghijklmnopqrstuvwxyzé"])
def test_unit_costs_at_the_ends_of_words_and_strips(letters):
    a, b = words(2, 2100, letters, shortest=2100)
    for m in 1, 62, 63, 64, 126, 127, 250, 315, 378, 379, 757, 1500, 1536, 1537, 2048, 2049:
        for n in 0, 1, 17, m:
            check_unit_costs(a[:m], b[:n])


@pytest.mark.parametrize("letters", ["a", "ab", "abcdefghijklmnopqrstuvwxyzж"])
def test_bit_vectors_break_ties_as_the_table_for_any_costs_does(letters):
    a, b = words(2, 1200, letters, shortest=1200)
    for m, n in product([0, 1, 63, 64, 150, 250, 300, 378, 379, 1200], [0, 2, 90, 800]):
        for measure, costs in (
            (edit_distance, HALVES),
            (longest_common_subsequence, {"weights": {}}),
        ):
            found = measure(a[:m], b[:n], return_alignment=True)
            assert found.score == measure(a[:m], b[:n])
            assert (
                found.positions == measure(a[:m], b[:n], return_alignment=True, **costs).positions
            )


def test_an_alignment_outlives_changes_to_its_lists_and_pickles():
    a = ["x", "y"]
    alignment = edit_distance(a, ["y"], return_alignment=True)
    a.clear()
    assert (
        pickle.loads(pickle.dumps(alignment))
        == alignment
        != edit_distance(a, a, return_alignment=True)
    )
    assert "pairs=[('x', None), ('y', 'y')]" in repr(alignment)
    assert alignment == ANY


def test_an_alignment_that_was_pickled_as_its_lists_prints():
    alignment = edit_distance("ab", "b", return_alignment=True)
    stored = object.__new__(type(alignment))
    vars(stored).update(score=1, positions=[(0, None), (1, 0)], pairs=alignment.pairs, common="b")
    assert stored == alignment
    assert str(stored) == "ab\n-b"


@given(*[st.lists(st.sampled_from([-1, -2, 0, 2**61 - 1, "", "0", "ab", "ж"]), max_size=40)] * 2)
def test_tokens_with_equal_hashes_stay_distinct(a, b):
    names = [list(map(repr, side)) for side in (a, b)]
    assert edit_distance(a, tuple(b)) == Levenshtein.distance(*names)


@pytest.mark.parametrize("letters", ["ab\0", "aÿ\x80", "aж\ud800", "a😀é"])
def test_strings_of_each_width_equal_their_lists_of_letters(letters):
    A = ["".join(letters[int(i)] for i in word) for word in words(70, 70, "012")]
    for options in {}, {"insertion": 2}:
        expected = all_pairs([np.array(list(map(ord, a)), int) for a in A], **options)
        np.testing.assert_array_equal(all_pairs(A, **options), expected)
        np.testing.assert_array_equal(all_pairs(A[:2], tuple(A), **options), expected[:2])
        np.testing.assert_array_equal(all_pairs(A, A[:2], **options), expected[:, :2])


@pytest.mark.parametrize("letters", ["ab", "aaaaaab", "abcdefgж"])
@pytest.mark.parametrize("length", [80, 300, 5000])
def test_sequences_a_few_edits_apart(letters, length):
    rng, a = np.random.default_rng(length), words(1, length, letters, shortest=length)[0]
    b = list(a)
    for step in range(300):
        at = rng.integers(len(b) + 1)
        b[at : at + rng.integers(3)] = rng.choice(list(letters), rng.integers(3))
        if step < 20 or step % 20 == 0:
            check_unit_costs("head" + a, "head" + "".join(b))


@pytest.mark.parametrize("shift", [0, 255, 256, 257, 258, 700, 5000])
def test_a_stretch_that_moves_out_of_the_first_band_is_still_matched(shift):
    a, extra = words(2, 12_000, "abcdefgh", shortest=12_000)
    check_unit_costs(a + "x" * shift, "y" * shift + a)
    check_unit_costs(a + extra[:shift], extra[-shift - 90 :] + a[:5000] + a[5040:])


def test_bands_widen_in_steps_between_long_unlike_sequences():
    check_unit_costs(*words(2, 41_000, "abcdefghijklmnopqrstuvwxyz", shortest=40_000))


@pytest.mark.usefixtures("four_cores")
@pytest.mark.parametrize(
    ("measure", "peer"),
    [(edit_distance, Levenshtein.distance), (longest_common_subsequence, LCSseq.similarity)],
)
@pytest.mark.parametrize("longest", [0, 33, 200])
def test_all_pairs_of_many_short_sequences_and_a_few_long_ones(measure, peer, longest):
    A = words(130, longest) + words(3, 6000, shortest=5000) + words(170, longest, seed=1)
    for rows, columns in (A, None), (A[:2], A), (A, A[129:132]):
        found = all_pairs(rows, columns, measure=measure)
        np.testing.assert_array_equal(found, cdist(rows, columns or A, scorer=peer))


def test_one_long_row_among_short_ones_is_shared_between_kernel_calls(monkeypatch):
    steps = []

    def count_steps(coded, start, stop, first, columns, *_):
        n_panels = math.ceil(len(columns) / unit_costs.PANEL)
        steps.append(np.ptp(arrays_of(coded)[1][[start, stop]]) * n_panels)

    monkeypatch.setattr(unit_costs, "compare_panels", count_steps)
    all_pairs(["ab"] * 2000 + ["a" * 3_000_000], ["ba"] * 3000)
    assert max(steps) < 5e7 < sum(steps)  # a step takes some 6 ns, and Ctrl-C waits for a call


def test_all_pairs_with_a_table_of_costs_equal_single_pairs():
    A, costs = words(40, 130), {("a", "b"): 0.5, ("b", "a"): 3, ("c", "d"): 0}
    singly = [[edit_distance(a, b, substitution=costs) for b in A] for a in A[:8]]
    np.testing.assert_array_equal(all_pairs(A, substitution=costs)[:8], singly)


def test_panels_that_take_many_kernel_calls():
    A = words(64, 1600, shortest=1500)
    expected = [Levenshtein.distance(A[0], b) for b in A]
    np.testing.assert_array_equal(all_pairs(A[:1], A, **HALVES)[0] * 2, expected)


def test_sequences_that_take_many_kernel_calls():
    a, b = words(2, 15_000, shortest=14_000)
    assert edit_distance(a, b, **HALVES) * 2 == Levenshtein.distance(a, b)
    assert local_alignment(a, "xx" + a[5000:] + "yy", match=2) == 2 * len(a[5000:])
    a, b = a[:4500], b[:4500]
    common = longest_common_subsequence(a, b, return_alignment=True).common
    assert len(common) == LCSseq.similarity(a, b) == LCSseq.similarity(a, common)


@pytest.mark.parametrize("n_tokens", [255, 256, 257, 70_000])
def test_tokens_stay_distinct_in_an_alphabet_of_any_size(n_tokens):
    tokens = np.arange(n_tokens)[:, None]
    np.testing.assert_array_equal(all_pairs([[0]], tokens)[0], tokens[:, 0] != 0)
    np.testing.assert_array_equal(all_pairs([[0]], tokens, **HALVES)[0] * 2, tokens[:, 0] != 0)


def test_tokens_of_any_type():
    assert edit_distance(["to", "be", "or", "not"], ("to", "see", "or", "not")) == 1
    assert edit_distance([np.int8(1), (2, 3), "a"], [np.float32(1), (2, 3), "b"]) == 1
    assert edit_distance(np.array([1, 2]), "12") == 2
    assert edit_distance(np.array([2**63 - 1]), np.array([2**63], np.uint64)) == 1
    assert edit_distance("жил\0", "жiл") == edit_distance(np.array(list("a-b-c"))[::2], "c") == 2
    assert edit_distance(b"abc", b"abd") == edit_distance("a\0", "a") == 1
    assert edit_distance("abc", pd.Series(["a", "b", "c"], index=[5, 4, 3])) == 0
    names = ["ann", "anna", "", "bob"]
    for held in pd.Series(names), pl.Series(names), np.array(names), map(list, names):
        np.testing.assert_array_equal(all_pairs(held), all_pairs(names))
    assert all_pairs([], names).shape == (0, 4)


def test_decimal_costs_add_up_exactly():
    assert edit_distance("aaa", "", deletion=0.1) == 0.3
    assert edit_distance("colour", "kolor", substitution={("k", "c"): 0.25}) == 1.25


def test_an_alignment_of_words_prints_in_columns():
    alignment = edit_distance(["a", "big", "cat"], ["one", "cat"], return_alignment=True)
    assert alignment.pairs == [("a", None), ("big", "one"), ("cat", "cat")]
    assert str(alignment) == "a big cat\n- one cat"
    assert alignment.common == ["cat"]


def test_all_pairs_feeds_a_precomputed_metric():
    distances = all_pairs(["color", "colour", "grey", "gray", "zebra"])
    labels = DBSCAN(eps=1, min_samples=2, metric="precomputed").fit_predict(distances)
    assert labels.tolist() == [0, 0, 1, 1, -1]
    assert not np.signbit(distances).any()


def test_only_an_alignment_or_a_matrix_needs_quadratic_memory(monkeypatch):
    monkeypatch.setattr(memory, "memory_limit", lambda: 100_000)
    assert edit_distance("a" * 1000, "b" * 1000) == 1000
    with pytest.raises(MemoryError, match="score alone"):
        edit_distance("a" * 1000, "b" * 1000, return_alignment=True, **HALVES)
    with pytest.raises(MemoryError, match="score alone"):
        edit_distance("a" * 9000, "b" * 9000, return_alignment=True)
    with pytest.raises(MemoryError, match="few rows"):
        all_pairs(["a"] * 1000)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: edit_distance("a", None), "b must be a string"),
        (lambda: edit_distance({1, 2}, [1]), "no order"),
        (lambda: edit_distance([np.nan], [1]), "missing"),
        (lambda: edit_distance(np.eye(2), [1]), "one dimension"),
        (lambda: edit_distance("a", "b", insertion=-1), "insertion must be"),
        (lambda: edit_distance("a", "b", substitution={"ab": 1}), "pairs as keys"),
        (lambda: edit_distance("a", "b", substitution=lambda x, y: np.nan), r"for \('a', 'b'\)"),
        (lambda: local_alignment("a", "b", gap=1), "gap must be"),
        (lambda: longest_common_subsequence("a", "b", weights={"a": -1}), "weight of 'a'"),
        (lambda: all_pairs("word"), "in brackets"),
        (lambda: all_pairs(["a", None]), "holds a NoneType"),
        (lambda: all_pairs(pd.DataFrame({"name": ["ann"]})), "one column"),
        (lambda: all_pairs(["a"], measure="edit"), "measure must be"),
        (lambda: all_pairs(["a"], gap=-1), "gap is not among"),
    ],
)
def test_bad_input_gets_a_clear_error(call, message):
    with pytest.raises((ValueError, TypeError), match=message):
        call()


def test_tokens_are_equal_in_containers_of_different_kinds():
    times = np.arange(3).astype("datetime64[ns]")
    assert edit_distance(times, list(times)) == edit_distance("a\0", ["a", "\0"]) == 0
