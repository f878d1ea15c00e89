import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn.feature_selection import SelectKBest, SelectorMixin
from sklearn.model_selection import cross_val_score

from fastml.feature_selection import StepwiseSelector, signal_to_noise
from fastml.linear_model import LinearRegression
from tests.linear.problems import awkward, classes, each_form, table


def refitted(X, y, chosen, criterion):
    """Return a criterion of the regression on some columns, from a fit of its own."""
    X = X * chosen  # a column of zeros is ignored
    if criterion == "validation":
        return -cross_val_score(LinearRegression(), X, y, scoring="neg_mean_squared_error").mean()
    n, error = len(y), np.mean((LinearRegression().fit(X, y).predict(X) - y) ** 2)
    charge = 2 if criterion == "aic" else np.log(n)
    return n * np.log(2 * np.pi * np.e * error) + charge * (chosen.sum() + 1)


def decoyed():
    """Return a table whose first column looks best until those that it is made of are in."""
    X, _, _ = table(100, 6)
    y = X[:, 1] + X[:, 2] + 0.3 * X[:, 5]
    X[:, 0] = X[:, 1] + X[:, 2] + 0.7 * X[:, 0]
    return X[:, :5], y


@pytest.mark.parametrize("direction", ["forward", "backward", "both"])
@pytest.mark.parametrize("criterion", ["aic", "bic", "validation"])
def test_each_step_is_the_best_by_refitting(direction, criterion):
    X, y = decoyed()
    selector = StepwiseSelector(direction, criterion=criterion).fit(X, y)
    chosen, steps, scores = np.full(5, direction == "backward"), [], []
    while True:
        moves = [
            j for j in range(5) if direction == "both" or chosen[j] == (direction != "forward")
        ]
        values = {j: refitted(X, y, chosen ^ (np.arange(5) == j), criterion) for j in moves}
        if not values or min(values.values()) >= refitted(X, y, chosen, criterion):
            break
        steps.append(min(values, key=values.get))
        scores.append(values[steps[-1]])
        chosen[steps[-1]] ^= True
    assert_array_equal(selector.steps_, steps)
    assert_allclose(selector.scores_, scores)
    assert_array_equal(selector.get_support(), chosen)


@pytest.mark.parametrize("direction", ["forward", "backward", "both"])
def test_the_z_test_is_that_of_the_regression(direction):
    X, y = decoyed()
    selector = StepwiseSelector(direction, criterion="z-test").fit(X, y)
    chosen = np.full(5, direction == "backward")
    for column, p_value in zip(selector.steps_, selector.scores_, strict=True):
        larger = chosen | (np.arange(5) == column)
        expected = LinearRegression().fit(X * larger, y).summary().p_value[column]
        assert p_value == pytest.approx(expected, rel=1e-6, abs=0)
        assert (p_value > 0.05) == chosen[column]
        chosen[column] ^= True
    assert selector.get_support(indices=True).tolist() == [0, 1, 2][direction != "forward" :]


@each_form
@pytest.mark.parametrize("direction", ["forward", "backward"])
def test_scale_offset_copies_and_an_exact_fit_add_no_column(form, direction):
    X, _, _ = table()
    selector = StepwiseSelector(direction).fit(form(awkward(X)), X[:, 1] + X[:, 4])
    assert selector.get_support(indices=True).tolist() == [1, 4]


@pytest.mark.parametrize("direction", ["forward", "backward"])
def test_at_most_max_features_are_kept_by_name(direction):
    frame = pd.DataFrame(table()[0], columns=list("abcdef"))
    selector = StepwiseSelector(direction, max_features=2).set_output(transform="pandas")
    assert list(selector.fit_transform(frame, frame.a + 5 * frame.c + 9 * frame.f)) == ["c", "f"]


def test_backward_selection_needs_more_rows_than_columns():
    with pytest.raises(ValueError, match="forward"):
        StepwiseSelector("backward").fit(*table(10, 20)[:2])


@each_form
def test_signal_to_noise_follows_its_definitions(form):
    X, y, _ = table(density=0.6)
    labels, held = classes(y, 3), form(np.c_[X + 1e9 * np.eye(6)[1], np.full(200, 0.1)])
    sides = [(X[labels == k], X[labels != k]) for k in range(3)]
    ratios = [abs(a.mean(0) - b.mean(0)) / (a.std(0) + b.std(0)) for a, b in sides]
    assert_allclose(signal_to_noise(held, labels), [*np.max(ratios, axis=0), 0], rtol=1e-5)
    for target, kind in (y, "auto"), ((1000 * y).round(), "auto"), (labels, "numeric"):
        r = np.corrcoef(X.T, target)[-1, :-1]
        found = signal_to_noise(held, target, target=kind)
        assert_allclose(found, [*abs(r) / np.sqrt(1 - r**2), 0], rtol=1e-5)


def test_signal_to_noise_serves_select_k_best():
    X, _, _ = table()
    labels = pd.Series(np.where(X[:, 3] > 0, "yes", "no"))
    assert SelectKBest(signal_to_noise, k=1).fit(X, labels).get_support(indices=True) == [3]
    with pytest.raises(ValueError, match="one class"):
        signal_to_noise(X, np.zeros(200))


def test_weights_that_count_as_too_few_rows_are_refused():
    X, y, _ = table()
    with pytest.raises(ValueError, match="sums to 1,"):
        StepwiseSelector().fit(X, y, np.full(200, 1 / 200))


def test_signal_to_noise_ignores_the_unit_of_y_and_finds_none_in_a_constant():
    X, y, _ = table()
    assert_allclose(signal_to_noise(X, y * 1e-170), signal_to_noise(X, y))
    assert not signal_to_noise(X, np.full(200, 0.3)).any()


@pytest.mark.parametrize("direction", ["forward", "backward", "both"])
@pytest.mark.parametrize("criterion", ["bic", "validation", "z-test"])
def test_a_column_that_nearly_is_y_does_not_hide_the_others(direction, criterion):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(300, 6))
    rest = X @ [0, 1, 0, 0, -0.5, 0] + rng.normal(size=300)
    mild = StepwiseSelector(direction, criterion=criterion).fit(X, rest + 100 * X[:, 2])
    X[:, 2] = 1.7e9 + 1e8 * X[:, 2]
    found = StepwiseSelector(direction, criterion=criterion).fit(X, rest + X[:, 2])
    assert found.support_[[1, 2, 4]].all()
    assert found.steps_.tolist() == mild.steps_.tolist()
    assert np.allclose(found.scores_[1:], mild.scores_[1:], rtol=1e-4)


@pytest.mark.parametrize("library", [pd, pl], ids=["pandas", "polars"])
@pytest.mark.parametrize("output", ["default", "pandas"])
@pytest.mark.parametrize("dtypes", ["ddd", "fff", "fld", "lll", "fbf"])
def test_a_frame_is_transformed_as_scikit_learn_would(dtypes, output, library):
    values = np.random.default_rng(0).integers(0, 9, (3, 40))
    X = library.DataFrame({name: values[j].astype(dtypes[j]) for j, name in enumerate("abc")})
    model = StepwiseSelector(max_features=2).set_output(transform=output).fit(X, X["a"] + X["c"])
    found, expected = model.transform(X), SelectorMixin.transform(model, X)
    assert type(found) is type(expected)
    assert_array_equal(found, expected, strict=True)


@pytest.mark.parametrize("form", [sparse.csr_array, sparse.csr_matrix])
def test_sparse_columns_keep_their_class_and_dtype(form):
    X = np.random.default_rng(0).poisson(0.5, (40, 5)).astype(np.float32)
    found = StepwiseSelector(max_features=2).fit(X, X[:, 1] + X[:, 4]).transform(form(X))
    assert type(found) is form
    assert_array_equal(found.toarray(), X[:, [1, 4]], strict=True)
