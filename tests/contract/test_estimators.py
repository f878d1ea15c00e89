"""What every estimator promises."""

import inspect
import pickle
from concurrent.futures import ThreadPoolExecutor
from importlib import import_module

import joblib
import numpy as np
import pandas as pd
import polars as pl
import pytest
from scipy import sparse
from sklearn.exceptions import NotFittedError
from sklearn.utils import get_tags
from sklearn.utils.estimator_checks import parametrize_with_checks

import fastml
from fastml._protocol.estimator import Estimator
from tests.contract.catalogue import (
    CASES,
    ESTIMATORS,
    MATRIX_CASES,
    METHODS,
    answers,
    assert_same_answers,
)
from tests.processes import in_fork

each_case = pytest.mark.parametrize("case", CASES, ids=str)
each_matrix_case = pytest.mark.parametrize("case", MATRIX_CASES, ids=str)
each_sparse_case = pytest.mark.parametrize(
    "case", [case for case in CASES if get_tags(case.estimator).input_tags.sparse], ids=str
)
each_class = pytest.mark.parametrize("kind", ESTIMATORS.values(), ids=ESTIMATORS)
pytestmark = pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")

FAILURES = {str(case.estimator): case.expected_failures for case in CASES}


@pytest.mark.filterwarnings("ignore")  # the checks provoke warnings, and catch those they test
@parametrize_with_checks(
    [case.estimator for case in MATRIX_CASES],
    expected_failed_checks=lambda estimator: FAILURES.get(str(estimator), {}),
    xfail_strict=False,
)
def test_scikit_learn_checks(estimator, check):
    check(estimator)


def counterparts():
    for path, kind in ESTIMATORS.items():
        _, family, name = path.split(".")
        try:
            yield pytest.param(kind, getattr(import_module(f"sklearn.{family}"), name), id=name)
        except (ImportError, AttributeError):
            continue


@pytest.mark.parametrize(("ours", "theirs"), list(counterparts()))
def test_scikit_learns_parameters_defaults_and_methods_are_kept(ours, theirs):
    mine, wanted = (inspect.signature(kind).parameters for kind in (ours, theirs))
    assert {name: repr(mine[name].default) for name in wanted} == {
        name: repr(parameter.default) for name, parameter in wanted.items()
    }
    positional = [name for name, p in wanted.items() if p.kind is p.POSITIONAL_OR_KEYWORD]
    assert [name for name, p in mine.items() if p.kind is not p.KEYWORD_ONLY] == positional
    methods = {name for name, _ in inspect.getmembers(theirs, inspect.isroutine) if name[0] != "_"}
    assert methods - set(dir(ours)) <= {"set_callbacks"}


@each_class
def test_no_learner_of_scikit_learn_is_inherited(kind):
    assert issubclass(kind, Estimator)
    borrowed = [base for base in kind.__mro__ if base.__module__.startswith("sklearn")]
    assert not any("fit" in vars(base) for base in borrowed)


@each_case
def test_every_parameter_is_checked(case):
    assert set(case.estimator._rules) == set(case.estimator.get_params(deep=False))
    for name in case.estimator._rules:
        model = case.new()
        setattr(model, name, object())
        with pytest.raises(ValueError, match=f"'s {name} must be"):
            model.fit(*case.data())


@each_matrix_case
def test_bad_input_gets_a_clear_error(case):
    X, y = case.data()
    spoilt = {"0 sample": X[:0], "0 feature": X[:, :0], "2D array": X[:, 0]}
    spoilt["infinity"] = np.where(X.max() == X, np.inf, X)
    if not get_tags(case.estimator).input_tags.allow_nan:
        spoilt["NaN"] = np.where(X.max() == X, np.nan, X)
    model = case.new().fit(X, y)
    methods = [getattr(model, name) for name in METHODS if hasattr(model, name)]
    for message, bad in spoilt.items():
        with pytest.raises(ValueError, match=message):
            case.new().fit(bad, y[: len(bad)])
    for method in methods:
        for message, bad in (spoilt | {"4 features, but .* 5": X[:, :4]}).items():
            with pytest.raises(ValueError, match=message):
                method(bad)


@pytest.mark.parametrize(
    "case", [case for case in CASES if get_tags(case.estimator).requires_fit], ids=str
)
def test_an_unfitted_estimator_says_so(case):
    model = case.new()
    for name in METHODS:
        if hasattr(model, name):
            with pytest.raises(NotFittedError):
                getattr(model, name)(case.data()[0])


@each_case
def test_a_failed_or_interrupted_fit_changes_nothing(case, monkeypatch):
    X, y = case.data()
    fresh, model = case.new(), case.new().fit(X, y)
    before = answers(model, X)

    def interrupt_late(self, name, value):
        object.__setattr__(self, name, value)
        if name.endswith("_") and name not in ("n_features_in_", "feature_names_in_", "__dict__"):
            raise KeyboardInterrupt

    with monkeypatch.context() as patch:
        patch.setattr(Estimator, "__setattr__", interrupt_late)
        for estimator in fresh, model:
            with pytest.raises(KeyboardInterrupt):
                estimator.fit(X[::2, :3], y[::2])
    for estimator in fresh, model:
        with pytest.raises(ValueError, match=None if case.own_data else "infinity"):
            estimator.fit(pd.DataFrame({"other": X[:, 0] + np.inf}), y)

    assert vars(fresh).keys() == vars(case.new()).keys()
    assert_same_answers(answers(model, X), before)


@each_case
def test_fitted_state_is_named_with_a_final_underscore(case):
    added = vars(case.new().fit(*case.data())).keys() - vars(case.new()).keys()
    assert [name for name in added if not name.endswith("_")] == []


def read_only(X):
    return np.frombuffer(X.tobytes()).reshape(X.shape)


def framed(X):
    return pd.DataFrame(X, columns=list("abcde"), index=np.arange(len(X))[::-1])


FORMS = {
    "lists": np.ndarray.tolist,
    "integers": lambda X: X.astype(np.int16),
    "fortran": np.asfortranarray,
    "strided": lambda X: np.repeat(X, 2, axis=1)[:, ::2],
    "big-endian": lambda X: X.astype(">f8"),
    "read-only": read_only,
    "pandas": framed,
    "nullable": lambda X: framed(X).astype({"a": "Int64", "b": "Float64"}),
    "polars": lambda X: pl.DataFrame(X, schema=list("abcde")),
}


@each_matrix_case
def test_every_form_of_the_same_data_gives_the_same_answers(case):
    X, y = case.data()
    expected = answers(case.new().fit(X, y), X)
    for convert in FORMS.values():
        held = convert(X.copy())
        assert_same_answers(answers(case.new().fit(held, y), held), expected, 1e-9)
        assert np.array_equal(np.asarray(held, float), X)


@each_sparse_case
def test_sparse_input_may_have_wide_or_unsorted_indices_but_not_wrong_ones(case):
    X, y = case.data()
    tidy = sparse.csr_array(X)
    untidy = sparse.csr_array(X[:, ::-1])
    untidy.indices, untidy.indptr = 4 - untidy.indices.astype(np.int64), untidy.indptr.astype("i8")
    order = untidy.indices.copy()
    expected = answers(case.new().fit(tidy, y), tidy)
    # A product adds a row's entries in their stored order, which may change the last bit.
    assert_same_answers(answers(case.new().fit(untidy, y), untidy), expected, 1e-12)
    assert np.array_equal(untidy.indices, order)

    untidy.indices[7] = 10**7
    with pytest.raises(ValueError, match="malformed"):
        case.new().fit(untidy, y)


@each_case
@pytest.mark.usefixtures("four_cores")
def test_the_thread_count_changes_no_bit(case):
    X, y = case.data(3000)
    if not get_tags(case.new()).input_tags.categorical:
        X += np.random.default_rng(1).random(X.shape)

    def run(threads):
        with fastml.set_threads(threads):
            return answers(case.new().fit(X, y), X)

    assert_same_answers(run(3), run(1))


@each_case
def test_it_works_from_many_threads_and_after_a_fork(case):
    X, y = case.data(600)
    model = case.new().fit(X, y)
    expected = answers(model, X)
    with ThreadPoolExecutor(4) as callers:
        shared = callers.map(lambda _: answers(model, X), range(4))
        separate = callers.map(lambda _: answers(case.new().fit(X, y), X), range(4))
        results = [*shared, *separate]
    for found in *results, in_fork(lambda: answers(case.new().fit(X, y), X)):
        assert_same_answers(found, expected)


@each_case
def test_a_model_pickles_and_works_from_a_read_only_map(case, tmp_path):
    X, y = case.data()
    model = case.new().fit(X, y)
    model._check_state()
    joblib.dump(model, tmp_path / "model")
    for loaded in pickle.loads(pickle.dumps(model)), joblib.load(tmp_path / "model", "r"):
        assert_same_answers(answers(loaded, X), answers(model, X))


@each_case
def test_only_verbose_prints(case, capfd):
    case.new().fit(*case.data())
    assert capfd.readouterr() == ("", "")
    if "verbose" in case.estimator.get_params():
        case.new(verbose=True).fit(*case.data())
        assert type(case.estimator).__name__ in capfd.readouterr().err
