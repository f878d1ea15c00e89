"""What holds for every estimator, and for every way in which Dask holds data."""

import pickle
from functools import partial

import dask
import dask.array as da
import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
from dask.callbacks import Callback
from dask.delayed import Delayed
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import clone
from sklearn.exceptions import NotFittedError

import fastml
import fastml.dask as fd
from tests.contract.catalogue import CASES, answers, assert_same_answers
from tests.dask.helpers import problem, split
from tests.processes import run_python

DASK_CASES = [case for case in CASES if type(case.estimator).__module__ == "fastml.dask"]
each_case = pytest.mark.parametrize("case", DASK_CASES, ids=str)
X, y, target, weights = problem()
FRAME = pd.DataFrame(X, columns=list("abcde"))


def forbidden(*args, **kwargs):
    raise AssertionError("something was computed")


@each_case
def test_blocks_at_hand_need_no_scheduler_and_give_the_same_bits(case, monkeypatch):
    frame, labels = dd.from_pandas(FRAME, 11).persist(), dd.from_pandas(pd.Series(y), 11).persist()
    for rows, targets, queries in (split(X), split(y), X), (frame, labels, FRAME):
        with dask.config.set(scheduler="synchronous"):
            expected = answers(case.new().fit(rows, targets), queries)
        with monkeypatch.context() as patch:
            patch.setattr(Delayed, "__dask_scheduler__", forbidden)
            model = case.new().fit(rows, targets)
        assert_same_answers(answers(model, queries), expected)


def test_dasks_settings_and_callbacks_hold_for_blocks_at_hand(monkeypatch):
    monkeypatch.setattr(Delayed, "__dask_scheduler__", forbidden)
    for setting in partial(dask.config.set, num_workers=1), Callback:
        with setting(), pytest.raises(AssertionError, match="computed"):
            fd.PCA().fit(split(X))


@each_case
def test_unknown_sizes_split_columns_and_frames_give_the_same_model(case):
    expected = answers(case.new().fit(split(X), split(y)), X)
    is_kept = split(np.ones(len(X), bool))
    for rows, labels in (split(X)[is_kept], split(y)[is_kept]), (split(X).rechunk({1: 2}), y):
        assert_same_answers(answers(case.new().fit(rows, labels), X), expected)
    frame = dd.from_dask_array(split(X), columns=list(FRAME))
    model = case.new().fit(frame, dd.from_dask_array(split(y)))
    assert list(model.feature_names_in_) == list(FRAME)
    assert_same_answers(answers(model, FRAME), expected, 1e-12)


@each_case
def test_answers_are_lazy_and_equal_to_those_in_memory(case):
    model = case.new().fit(split(X), split(y))
    with dask.config.set(scheduler=forbidden):
        lazy = answers(model, split(X))
    assert_same_answers(dask.compute(lazy)[0], answers(model, X), 1e-12)
    if hasattr(model, "score"):
        assert model.score(split(X), split(y)) == pytest.approx(model.score(X, y))


@each_case
def test_bad_blocks_get_a_clear_error_and_change_nothing(case):
    model = case.new()
    spoilt = np.where(X.max() == X, np.inf, X)
    for message, rows in ("infinity", split(spoilt)), ("2D array", split(y)):
        with pytest.raises(ValueError, match=message):
            model.fit(rows, split(y))
    with pytest.raises(ValueError, match="0 samples"):
        model.fit(split(X[:0], (0, 0)), split(y[:0], (0, 0)))
    assert vars(model).keys() == vars(case.new()).keys()


@pytest.mark.parametrize(
    ("rows", "labels", "message"),
    [
        (split(X), split(y, (300, 300)), "do not line up: X has 10 and y has 2"),
        (split(X, (200, 400)), split(y, (300, 300)), "block 0 has 200 rows in X and 300 in y"),
        (dd.from_pandas(FRAME, 2), split(y, (1, 599)), "do not line up: block . has 300 rows"),
        (
            dd.from_pandas(FRAME, 1),
            dd.from_pandas(FRAME["a"][::-1], 1, sort=False),
            "another order",
        ),
        (dd.from_pandas(FRAME, 2), dd.from_pandas(FRAME["a"], 1), "X has 2 and y has 1"),
        (split(X), y[1:], "X has 600 rows, but y has shape"),
        (split(X), None, "requires y"),
        (split(X), split(0 * y), "at least 2 classes"),
    ],
)
def test_a_y_that_does_not_fit_is_refused(rows, labels, message):
    with pytest.raises(ValueError, match=message):
        fd.LogisticRegression().fit(rows, labels)


def test_columns_of_parquet_files_line_up(tmp_path):
    dd.from_pandas(FRAME.assign(y=target), 6).to_parquet(tmp_path)
    frame = dd.read_parquet(tmp_path)
    model = fd.Ridge().fit(frame[list("abcd")], frame["y"])
    assert_allclose(model.coef_, fd.Ridge().fit(X[:, :4], target).coef_)
    assert model.predict(frame[list("abcd")]).npartitions == 6


@pytest.mark.parametrize(
    "reorder",
    [
        lambda frame: frame.merge(dd.from_pandas(pd.DataFrame({"key": range(600)}), 6), on="key"),
        lambda frame: frame.shuffle("key"),
        lambda frame: frame.sort_values("w").reset_index(drop=True),
    ],
    ids=["merge", "shuffle", "sort"],
)
def test_rows_keep_their_targets_when_dask_reorders_them(reorder):
    frame = reorder(dd.from_pandas(FRAME.assign(y=target, w=weights, key=range(600)), 6))
    model = fd.Ridge().fit(frame.drop(columns=["y", "w", "key"]), 2 * frame["y"], frame["w"])
    assert_allclose(model.coef_, fd.Ridge().fit(X, 2 * target, weights).coef_)


def test_frames_arrays_and_values_in_memory_mix():
    frame, expected = dd.from_pandas(FRAME.assign(y=target), 2), fd.Ridge().fit(X, target, weights)
    for given in weights, split(weights, (300, 300)):
        assert_allclose(fd.Ridge().fit(frame[list(FRAME)], frame["y"], given).coef_, expected.coef_)


def test_weights_are_checked_and_used_in_scores():
    with pytest.raises(ValueError, match="Negative values in sample_weight"):
        fd.Ridge().fit(split(X), y, -weights)
    for model in fd.Ridge(), fd.GaussianNB(), fd.KMeans(2):
        with pytest.raises(ValueError, match="non-zero weight"):
            model.fit(split(X), y, 0 * weights)
        expected = model.fit(X, y).score(X, y, weights)
        assert model.score(split(X), y, split(weights)) == pytest.approx(expected)


def test_no_method_gathers_the_rows():
    with pytest.raises(TypeError, match="partial_fit does not take a Dask collection"):
        fd.GaussianNB().partial_fit(split(X), y, [0, 1, 2])
    model = fd.KMeans(2).set_output(transform="pandas")
    assert isinstance(model.fit_transform(split(X)), dd.DataFrame)
    assert isinstance(model.fit_predict(split(X)), da.Array)
    with pytest.raises(ValueError, match="no polars frames"):
        model.set_output(transform="polars").transform(split(X))


def test_any_model_predicts_lazily_as_it_was_when_asked():
    model, frame = fastml.svm.SVC().fit(FRAME, y.astype(str)), dd.from_pandas(FRAME, 3)
    expected, lazy = model.predict(FRAME), fd.predict(model, frame[frame["a"] > 0])
    with pytest.raises(ValueError, match="feature names should match"):
        fd.predict(model, frame[list("edcba")])
    with pytest.raises(NotFittedError):
        fd.predict(clone(model), frame)
    model.fit(FRAME, 2 - y)
    assert lazy.dtype == expected.dtype
    assert_array_equal(lazy.compute(), expected[X[:, 0] > 0])


def test_a_fit_converts_to_scikit_learn():
    model = fd.LogisticRegression().fit(split(X), split(y))
    assert_allclose(fastml.to_sklearn(model).predict_proba(X), model.predict_proba(X))


def test_sparse_answers_and_models_that_refuse_made_up_rows():
    graph = fastml.neighbors.KNeighborsTransformer().fit(X)
    assert (fd.transform(graph, split(X)).compute() != graph.transform(X)).nnz == 0
    near = fastml.neighbors.RadiusNeighborsClassifier(0.01).fit(X, y)
    assert_allclose(fd.predict_proba(near, split(X)).compute(), np.eye(3)[y])


def test_fitted_models_work_where_dask_is_not_installed(tmp_path):
    for number, case in enumerate(DASK_CASES):
        model = case.new().fit(split(X), split(y))
        fastml.save(model, tmp_path / f"{number}.fastml")
        (tmp_path / f"{number}.pickle").write_bytes(pickle.dumps((model, X, answers(model, X))))
        assert type(pickle.loads(pickle.dumps(case.new()))) is type(model)
    code = f"""
        import inspect, pathlib, pickle, sys
        import numpy as np

        sys.modules["dask"] = None
        import fastml

        inspect.getmembers(fastml)
        for path in pathlib.Path({str(tmp_path)!r}).glob("*.pickle"):
            model, X, said = pickle.loads(path.read_bytes())
            fastml.save(model, path)
            for loaded in map(fastml.load, [path, path.with_suffix(".fastml")]):
                name = next(iter(said))
                np.testing.assert_equal(getattr(loaded, name)(X), said[name])
        try:
            import fastml.dask
        except ImportError as error:
            print(error)
    """
    assert "pip install 'fastml[dask]'" in run_python(code)
