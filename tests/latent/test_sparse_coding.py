import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from sklearn import decomposition as theirs

from fastml.decomposition import DictionaryLearning, SparseCoder, SparsePCA


def unit_rows(n_rows, n_columns, seed=0):
    rows = np.random.default_rng(seed).normal(size=(n_rows, n_columns))
    return rows / np.linalg.norm(rows, axis=1, keepdims=True)


@given(st.integers(2, 40), st.integers(2, 20), st.floats(0.01, 1))
def test_pursuit_is_greedy_least_squares(n_atoms, n_features, share):
    atoms, (row,) = unit_rows(n_atoms, n_features), unit_rows(1, n_features, 1)
    count, chosen, expected = int(np.ceil(share * min(atoms.shape))), [], np.zeros(n_atoms)
    for _ in range(count):
        chosen.append(abs(atoms @ (row - expected @ atoms)).argmax())
        expected[chosen] = np.linalg.lstsq(atoms[chosen].T, row)[0]
    coder = SparseCoder(atoms, transform_n_nonzero_coefs=count)
    assert_allclose(coder.transform([row])[0], expected, atol=1e-7)


def test_pursuit_stops_when_nothing_is_left():
    coder = SparseCoder([[1, 0], [1, 0], [0, 1]], transform_n_nonzero_coefs=3)
    assert coder.transform([[2, 0], [0, 0]]).tolist() == [[2, 0, 0], [0, 0, 0]]


@pytest.mark.parametrize("algorithm", ["lasso_cd", "threshold"])
@pytest.mark.parametrize("positive", [False, True])
def test_codes_agree_with_scikit_learns(algorithm, positive):
    atoms, X = unit_rows(12, 8), unit_rows(20, 8, 1)
    options = {"transform_algorithm": algorithm, "transform_alpha": 0.1, "split_sign": True}
    ours = SparseCoder(atoms, positive_code=positive, **options)
    other = theirs.SparseCoder(atoms, positive_code=positive, **options)
    assert_allclose(codes := ours.transform(X), other.transform(X), atol=1e-5)
    assert_allclose(ours.inverse_transform(codes), other.inverse_transform(codes), atol=1e-12)


def test_learning_follows_scikit_learn():
    X, options = 3 * unit_rows(25, 6), {"alpha": 0.3, "max_iter": 5, "tol": 0}
    ours, other = DictionaryLearning(4, **options), theirs.DictionaryLearning(4, **options)
    assert_allclose(ours.fit_transform(X), other.fit_transform(X), atol=1e-6)
    assert_allclose(ours.components_, other.components_, atol=1e-6)
    assert_allclose(ours.error_, other.error_)
    ours, other = SparsePCA(3, **options).fit(X), theirs.SparsePCA(3, **options).fit(X)
    assert_allclose(ours.components_, other.components_, atol=1e-6)
    assert_allclose(ours.transform(X), other.transform(X), atol=1e-6)


def test_an_overcomplete_dictionary_is_recovered_from_a_rough_start():
    atoms, rng, steps = unit_rows(8, 6), np.random.default_rng(0), []
    X = atoms[rng.integers(8, size=200)] * rng.uniform(1, 2, (200, 1))
    model = DictionaryLearning(8, alpha=0.1, dict_init=atoms + 0.2 * unit_rows(8, 6, 1))
    model.set_params(callback=lambda state: steps.append(state["ii"])).fit(X)
    assert_allclose(model.components_, atoms, atol=1e-3)
    assert steps == list(range(0, model.n_iter_, 5))


def test_constraints_hold_and_unused_atoms_start_again():
    model = DictionaryLearning(9, alpha=0.1, tol=1e-3, positive_code=True, positive_dict=True)
    codes = model.set_params(random_state=0).fit_transform(abs(unit_rows(40, 4)))
    assert min(codes.min(), model.components_.min()) == 0
    assert_allclose(np.linalg.norm(model.components_, axis=1), 1, atol=0.05)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"transform_algorithm": "lars"}, "'omp' also"),
        ({"positive_code": True}, "lasso_cd"),
        ({"transform_n_nonzero_coefs": 4}, "3 atoms"),
        ({"dictionary": np.eye(2)}, "dictionary has 2"),
    ],
)
def test_a_refusal_names_the_cause(options, message):
    with pytest.raises(ValueError, match=message):
        SparseCoder(np.eye(3)).set_params(**options).transform(np.eye(3))


@pytest.mark.parametrize("unit", [1e-30, 1e-3, 1e30])
def test_learning_works_in_any_unit(unit):
    X = np.random.default_rng(0).normal(size=(60, 4)) * [3, 2, 1, 0.5]
    costs = [
        DictionaryLearning(3, alpha=size, tol=1e-5).fit(X * size).error_[-1] / size**2
        for size in (1, unit)
    ]
    assert costs[1] == pytest.approx(costs[0], rel=0.01)


def test_sparse_components_survive_a_timestamp():
    X = np.random.default_rng(0).normal(size=(120, 4)) * [1e7, 3, 1.5, 0.1] + [1.7e9, 0, 0, 0]
    assert_allclose(SparsePCA(3, random_state=0).fit(X).components_, np.eye(3, 4), atol=0.05)


@pytest.mark.parametrize("unit", [1e-130, 1e-170, 1e-300])
def test_lasso_codes_are_right_where_squares_underflow(unit):
    coder, X = SparseCoder(unit_rows(12, 8), transform_algorithm="lasso_cd"), unit_rows(20, 8, 1)
    assert not coder.transform(X * unit).any()
    expected = coder.set_params(transform_alpha=0.05).transform(X)
    codes = coder.set_params(transform_alpha=0.05 * unit).transform(X * unit)
    assert_allclose(codes / unit, expected, atol=1e-7)
