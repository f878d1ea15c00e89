import warnings

import numpy as np
import pandas as pd
import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from hypothesis.extra import numpy as arrays
from numpy.testing import assert_array_equal
from scipy import sparse
from sklearn.base import BaseEstimator
from sklearn.utils.validation import validate_data

from fastml._protocol import inputs
from fastml._protocol.inputs import FLOAT64, FLOATS, check_features, check_matrix
from fastml._protocol.targets import (
    check_label_columns,
    check_labels,
    check_targets,
    check_weights,
    class_weights,
)

LAYOUTS = [np.asarray, np.asfortranarray, lambda a: a[::-1], lambda a: np.repeat(a, 2, 0)[::2]]


def outcome(check, width):
    """What a check returns or raises, and what it leaves on the estimator."""
    estimator = BaseEstimator()
    if width is not None:
        estimator.n_features_in_ = width
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", RuntimeWarning)  # scikit-learn's sums may overflow
        try:
            X = check(estimator)
        except ValueError as error:
            return str(error)
    return X.dtype, X.shape, X.tobytes(), X.flags.c_contiguous, vars(estimator)


@settings(max_examples=600)
@given(
    arrays.arrays(
        st.sampled_from(["?", "i1", "u4", "i8", "f2", "f4", "f8", ">f4", ">f8", "c8"]),
        arrays.array_shapes(min_dims=2, max_dims=2, min_side=0, max_side=3)
        | arrays.array_shapes(min_dims=1, max_dims=3, max_side=3),
    ),
    st.sampled_from(LAYOUTS),
    st.sampled_from([FLOATS, FLOAT64, (np.float32,)]),
    st.sampled_from(["C", "F"]),
    st.booleans(),
    st.sampled_from([None, None, 2]),
    st.integers(1, 2),
)
def test_the_quick_path_agrees_with_scikit_learn(X, layout, dtypes, order, nan, width, min_rows):
    X, shared = layout(X), {"reset": width is None, "order": order}
    ours = {"dtypes": dtypes, "allow_nan": nan, "min_rows": min_rows}
    theirs = {"dtype": list(dtypes), "ensure_min_samples": min_rows}
    theirs["ensure_all_finite"] = "allow-nan" if nan else True
    assert outcome(lambda model: check_features(model, X, **shared, **ours), width) == outcome(
        lambda model: validate_data(model, X, **shared, **theirs), width
    )


@given(
    arrays.arrays(
        st.sampled_from(["i8", "f4", "f8"]), arrays.array_shapes(min_dims=2, max_dims=2, min_side=0)
    ),
    st.sampled_from([FLOATS, FLOAT64]),
    st.sampled_from([None, 2]),
)
def test_the_quick_sparse_path_agrees_with_scikit_learn(X, dtypes, width):
    X, shared = sparse.csr_array(X), {"reset": width is None, "accept_sparse": True}
    assert outcome(
        lambda model: check_features(model, X, dtypes=dtypes, **shared).toarray(), width
    ) == outcome(
        lambda model: validate_data(model, X, dtype=list(dtypes), **shared).toarray(), width
    )


@pytest.mark.parametrize("kind", [pd.DataFrame, pl.DataFrame])
@pytest.mark.parametrize("types", ["f4 f4", "f4 i1", "f4 i8", "i8 u8", "f4 ?", "? ?", "i2 U1"])
@pytest.mark.parametrize("last", [3, np.nan])
def test_the_quick_path_of_frames_agrees_with_scikit_learn(kind, types, last):
    columns = {name: np.ones(2, dtype) for name, dtype in zip("ab", types.split(), strict=True)}
    X = kind(columns | ({"c": np.array([1, last], "f4")} if np.isnan(last) else {}))
    ours = outcome(lambda model: check_features(model, X, reset=True), None)
    theirs = outcome(lambda model: validate_data(model, X, dtype=list(FLOATS), order="C"), None)
    assert repr(ours) == repr(theirs)


NAMED = {
    "array": np.ones((2, 2)),
    "list": [[1, 2.5], [3, 4]],
    "ragged": [[1, 2.5], [3]],
    "polars": pl.DataFrame({"a": [1.0], "b": [2]}),
    **{
        str(names): pd.DataFrame(np.ones((2, len(names))), columns=names)
        for names in (["a", "b"], ["b", "a"], ["a"], ["a", "a"], [0, 1], ["a", 1])
    },
}


@pytest.mark.parametrize("first", NAMED)
@pytest.mark.parametrize("reset", [False, True])
def test_column_names_are_kept_and_compared_as_in_scikit_learn(first, reset):
    def story(check, later):
        model = BaseEstimator()
        try:
            check(model, NAMED[first], reset=True)
            check(model, later, reset=reset)
        except (TypeError, ValueError, UserWarning) as complaint:
            return repr(complaint)
        return repr(sorted(vars(model).items()))

    for later in NAMED.values():
        assert story(check_features, later) == story(validate_data, later)


@pytest.mark.parametrize("shape", [(70_001, 3), (401, 607)])
@pytest.mark.parametrize("order", ["C", "F"])
def test_a_large_array_is_converted_whole(shape, order):
    X = np.arange(np.prod(shape)).reshape(shape, order="F" if order == "C" else "C")
    checked = check_matrix(X, "X", order=order)
    assert checked.flags[order]
    assert_array_equal(checked, X.astype(float), strict=True)


@given(st.lists(st.lists(st.integers(0, 3), max_size=4), min_size=1, max_size=4), st.booleans())
def test_sparse_rows_are_sorted_whatever_scipy_believes(rows, belief):
    columns = np.array([column for row in rows for column in row], np.int32)
    starts = np.cumsum([0, *map(len, rows)], dtype=np.int32)
    X = sparse.csr_array((np.ones(len(columns)), columns, starts), shape=(len(rows), 4))
    X.has_sorted_indices = X.has_canonical_format = belief
    checked, expected = check_matrix(X, "X", accept_sparse=True), sparse.csr_array(X.toarray())
    for part in "indptr", "indices", "data":
        assert_array_equal(getattr(checked, part), getattr(expected, part))


def test_a_clean_array_skips_scikit_learn_and_is_not_copied(monkeypatch):
    monkeypatch.delattr(inputs, "validate_data")
    X = np.ones((3, 2), np.float32)
    assert check_features(BaseEstimator(), X, reset=True) is X


@pytest.mark.parametrize("position", [0, 1_234_567, -1])
def test_nan_is_found_anywhere_in_a_large_array(position):
    X = np.zeros((300_000, 10), np.float32)
    X.flat[position] = np.nan
    with pytest.raises(ValueError, match="Input points contains NaN"):
        check_matrix(X, "points")


def test_masked_entries_are_missing():
    X = np.ma.masked_equal([[1, -999], [2, 3]], -999)
    assert_array_equal(check_matrix(X, "X", allow_nan=True), [[1, np.nan], [2, 3]])
    with pytest.raises(ValueError, match="NaN"):
        check_matrix(X, "X")


def test_sparse_input_becomes_canonical_and_is_left_alone():
    X = sparse.csr_array(([1.0, 2.0, 4.0], [2, 0, 2], [0, 3, 3]), shape=(2, 3))
    X.indices, X.indptr = X.indices.astype(np.int64), X.indptr.astype(np.int64)
    checked = check_matrix(X, "X", accept_sparse=True)
    assert (checked.indices.tolist(), checked.data.tolist()) == ([0, 2], [2, 5])
    assert checked.indices.dtype == checked.indptr.dtype == np.int32
    assert (X.indices.tolist(), X.data.tolist()) == ([2, 0, 2], [1, 2, 4])


@pytest.mark.parametrize("value", [-1, 10**6])
@pytest.mark.parametrize(
    ("form", "part"),
    [("csr", "indices"), ("csr", "indptr"), ("csc", "indices"), ("bsr", "indices"), ("coo", "row")],
)
def test_malformed_sparse_input_is_refused(form, part, value):
    X = sparse.eye_array(4).asformat(form)
    getattr(X, part)[1] = value
    with pytest.raises(ValueError, match="X is a malformed sparse matrix"):
        check_matrix(X, "X", accept_sparse=True)


@pytest.mark.parametrize(
    ("y", "kinds"),
    [
        (np.array([2, 0, 2], np.uint8), "u"),
        (np.array([True, False, True]), "b"),
        (np.array([10**12, -5, 10**12]), "i"),
        ([3.0, 1.0, 3.0], "f"),
        (["b", "a", "b"], "U"),
        (pd.Series(["b", "a", "b"]), "O"),
        (pd.Series(["b", "a", "b"], dtype="category"), "O"),
        (pd.Series([30, 10, 30], dtype="Int64"), "i"),
        (pd.Series([True, False, True], dtype="boolean"), "b"),
        (pl.Series(["b", "a", "b"], dtype=pl.Categorical), "OU"),
    ],
)
def test_labels_keep_their_values_and_type(y, kinds):
    classes, codes = check_labels(y, 3)
    assert classes[codes].tolist() == list(y)
    assert (codes.tolist(), codes.dtype) == ([1, 0, 1], np.int32)
    assert classes.dtype.kind in kinds


@pytest.mark.parametrize(
    ("y", "message"),
    [
        (None, "requires y"),
        ([0, 1], "3 rows and 2 targets"),
        ([0.5, 1.5, 2.2], "continuous"),
        ([0, np.nan, 1], "NaN"),
        (["a", np.nan, "b"], "missing"),
        (["a", None, "b"], "missing"),
        (pd.Series(["a", pd.NA, "b"], dtype="string"), "missing"),
        (pd.Series([1, pd.NA, 2], dtype="Int64"), "NaN"),
        (pl.Series(["a", None, "b"]), "missing"),
        (np.ma.masked_equal([1, 2, 3], 2), "masked"),
        (np.ones((3, 2), int), "1d array"),
    ],
)
def test_bad_labels_are_refused(y, message):
    with pytest.raises(ValueError, match=message):
        check_labels(y, 3)


def test_labels_that_look_like_a_regression_target_get_a_warning():
    with pytest.warns(UserWarning, match="regression"):
        check_labels(np.arange(30), 30)


def test_each_column_of_labels_is_encoded_alone():
    (first, second), rank = check_label_columns([[5, 0], [7, 0]], 2)
    assert (first.classes.tolist(), second.codes.tolist(), rank) == ([5, 7], [0, 0], 2)


def test_targets_become_float64_and_keep_their_rank():
    assert check_targets(np.arange(2), 2).dtype == np.float64
    assert check_targets([[1], [2]], 2, multi_output=True).shape == (2, 1)
    with pytest.raises(ValueError, match="infinity"):
        check_targets(np.array([1, np.inf]), 2)


@pytest.mark.parametrize(
    ("weights", "message"),
    [
        ([1, -1], "Negative"),
        ([0, 0], "zero"),
        ([1e308, 1e308], "overflow"),
        ([1], "shape"),
        (np.array([1, np.nan]), "NaN"),
    ],
)
def test_bad_weights_are_refused(weights, message):
    with pytest.raises(ValueError, match=message):
        check_weights(weights, 2)


def test_a_single_weight_serves_every_row():
    assert check_weights(3, 2).tolist() == [3, 3]


def test_class_weights_count_weighted_rows():
    labels, weights = check_labels(["a", "a", "b", "c"], 4), np.array([1, 2, 1, 0])
    assert class_weights("balanced", labels, weights).tolist() == [2 / 3, 2, 0]
    assert class_weights({"b": 5}, labels, weights).tolist() == [1, 5, 1]
    with pytest.raises(ValueError, match="not negative"):
        class_weights({"b": -1}, labels, weights)


@pytest.mark.parametrize("form", [np.array, sparse.csr_array, pd.DataFrame])
def test_one_pass_names_the_value_that_spoilt_a_result(form):
    def total(X):
        if not X.sum() < 100:
            raise ValueError("too much")
        return X.sum()

    def run(value):
        X = form([[1.0, value]])
        return inputs.in_one_pass(total, BaseEstimator(), X, reset=True, accept_sparse=True)

    assert run(2) == 3
    for value, message in (np.nan, "contains NaN"), (np.inf, "infinity"), (100, "too much"):
        with pytest.raises(ValueError, match=message):
            run(value)
