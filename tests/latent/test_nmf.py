import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from scipy import sparse
from scipy.optimize import nnls
from sklearn import decomposition as theirs
from sklearn.exceptions import ConvergenceWarning

from fastml.decomposition import NMF


def parts(n_rows=70, n_columns=20, noise=0.1, seed=0):
    rng = np.random.default_rng(seed)
    W, H = (rng.random(shape) ** 3 for shape in [(n_rows, 3), (3, n_columns)])
    return W @ H + noise * rng.random((n_rows, n_columns))


def with_gaps(X, share=0.3):
    return np.where(np.random.default_rng(1).random(X.shape) < share, np.nan, X)


@given(st.integers(4, 80), st.integers(4, 20), st.sampled_from([0, 0.5, 1]), st.booleans())
def test_the_factors_are_stationary(n_rows, n_columns, l1_ratio, has_gaps):
    X = with_gaps(parts(n_rows, n_columns), 0.2 * has_gaps)
    model = NMF(2, alpha_W=0.002, l1_ratio=l1_ratio, tol=1e-7, max_iter=20_000)
    W, H = model.fit_transform(X), model.components_
    errors = np.nan_to_num(W @ H - X)
    assert model.reconstruction_err_ == pytest.approx(np.linalg.norm(errors))
    for factor, slopes, size in (W, errors @ H.T, n_columns), (H, W.T @ errors, n_rows):
        slopes = slopes + 0.002 * size * (l1_ratio + (1 - l1_ratio) * factor)
        assert factor.min() >= 0
        assert abs(np.minimum(slopes, factor)).max() < 1e-4


@pytest.mark.parametrize("init", ["nndsvd", "nndsvda", "nndsvdar", "random"])
def test_the_error_is_as_low_as_scikit_learns(init):
    X, options = parts(), {"init": init, "random_state": 0, "max_iter": 2000, "shuffle": True}
    least = theirs.NMF(3, **options).fit(X).reconstruction_err_
    for held in X, sparse.csr_array(X), X.astype(np.float32):
        assert NMF(3, **options).fit(held).reconstruction_err_ < least * 1.001


@pytest.mark.parametrize("scale", [1e-9, 1e9])
def test_the_unit_does_not_matter(scale):
    errors = [NMF(3).fit(parts() * unit).reconstruction_err_ / unit for unit in (1, scale)]
    assert errors[1] == pytest.approx(errors[0], rel=1e-3)


def test_the_divergence_is_minimised_at_a_tiny_scale_too():
    model = NMF(3, solver="mu", beta_loss=1, init="random", random_state=0, tol=0, max_iter=20)
    assert_allclose(1e6 * model.fit_transform(1e-12 * parts()), model.fit_transform(parts()))


@pytest.mark.parametrize("beta", [0, 0.5, 1, 2, 3])
@pytest.mark.parametrize("form", [np.asarray, sparse.csr_array])
def test_multiplicative_updates_follow_scikit_learns(beta, form):
    X = parts() * (parts(seed=1) > (0.1 if beta >= 1 else 0))
    options = {"solver": "mu", "beta_loss": beta, "init": "random", "random_state": 0, "tol": 0}
    options |= {"max_iter": 15, "alpha_W": 0.001, "l1_ratio": 0.5}
    ours, other = NMF(3, **options).fit(form(X)), theirs.NMF(3, **options).fit(X)
    assert_allclose(ours.components_, other.components_, atol=1e-6)
    assert ours.reconstruction_err_ == pytest.approx(other.reconstruction_err_, rel=1e-5)


@pytest.mark.parametrize("options", [{}, {"solver": "mu", "beta_loss": 1}])
@pytest.mark.parametrize("form", [np.asarray, sparse.csr_array])
def test_missing_values_are_filled_in(options, form):
    X = parts(noise=0)
    model = NMF(3, max_iter=3000, **options).fit(form(with_gaps(X)))
    filled = model.inverse_transform(model.transform(form(with_gaps(X))))
    assert np.median(abs(filled - X)[np.isnan(with_gaps(X))]) < 0.01 * X.mean()


def test_empty_rows_and_columns_get_zero_weights():
    X = parts()
    X[0], X[1], X[:, 0] = np.nan, 0, np.nan
    model = NMF(2)
    assert not model.fit_transform(X)[:2].any()
    assert not model.components_[:, 0].any()
    assert not NMF(2).fit_transform(np.zeros((4, 3))).any()


def test_a_custom_start_is_used_and_left_alone():
    W, H = np.array([[1.0], [2.0]]), np.array([[3.0, 5.0]])
    assert_allclose(NMF(init="custom").fit(W @ H, W=W, H=H).components_, [[3, 5]])
    NMF(init="custom").fit(W @ H + 1, W=W, H=H)
    assert H.tolist() == [[3, 5]]


def test_stopping_early_warns():
    with pytest.warns(ConvergenceWarning, match="max_iter"):
        NMF(3, max_iter=2).fit(parts())


@pytest.mark.parametrize(
    ("model", "X", "message"),
    [
        (NMF(1), [[1, -2], [np.nan, 3]], "Negative values .* -2"),
        (NMF(3, init="nndsvd"), np.eye(2), "n_components <="),
        (NMF(1, beta_loss=1), np.eye(2), "solver='mu'"),
        (NMF(1, beta_loss=0, solver="mu"), np.eye(2), "zeros"),
        (NMF(1), [[np.nan]], "nothing to fit"),
        (NMF(1), [[1e-170]], "underflow"),
        (NMF(init="custom"), np.eye(2), "needs W and H"),
    ],
)
def test_a_refusal_names_the_cause(model, X, message):
    with pytest.raises(ValueError, match=message):
        model.fit(X)


@pytest.mark.parametrize("likeness", [0, 30], ids=["settled by sweeps", "nearly collinear"])
@pytest.mark.parametrize("form", [np.asarray, sparse.csr_array])
def test_transform_solves_each_rows_non_negative_least_squares(likeness, form):
    X, model = parts(), NMF(6, max_iter=1, tol=0).fit(parts())
    model.components_ = parts(6, seed=2) + likeness * parts(1, seed=3)
    expected = [nnls(model.components_.T, row)[0] for row in X]
    assert_allclose(model.transform(form(X)), expected, atol=1e-7)


@pytest.mark.parametrize("form", [np.asarray, sparse.csr_array])
def test_rows_with_gaps_are_solved_even_if_components_are_alike(form):
    H, model = parts(6, seed=2) + 100 * parts(1, seed=3), NMF(6, max_iter=1, tol=0).fit(parts())
    X, model.components_ = with_gaps(parts(30, 6) @ H), H
    expected = [nnls(H.T[~np.isnan(row)], row[~np.isnan(row)])[0] for row in X]
    assert_allclose(model.transform(form(X)), expected, atol=1e-5)


def test_a_transform_whose_exact_solver_stops_early_warns(monkeypatch):
    model = NMF(6, max_iter=1, tol=0).fit(parts())
    model.components_ = parts(6, seed=2) + 100 * parts(1, seed=3)
    monkeypatch.setattr("fastml._algorithms.latent.nmf._SOLVING_SWEEPS", 0)
    with pytest.warns(ConvergenceWarning, match="too alike"):
        model.transform(with_gaps(parts(30, 6) @ model.components_))


def test_a_multiplicative_fit_is_as_good_in_any_small_unit():
    model = NMF(3, solver="mu", max_iter=100, tol=0)
    errors = [model.fit(parts() * unit).reconstruction_err_ / unit for unit in (1e-2, 1e-12)]
    assert errors[1] == pytest.approx(errors[0])


def test_a_multiplicative_transform_that_stops_early_warns():
    model = NMF(3, solver="mu", max_iter=5, tol=0).fit(parts())
    with pytest.warns(ConvergenceWarning, match="max_iter"):
        model.set_params(tol=1e-4).transform(parts())
