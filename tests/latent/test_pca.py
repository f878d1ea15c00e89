from itertools import product

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from scipy import sparse
from sklearn import decomposition as theirs

from fastml._algorithms.latent.svd import axes_of_moments
from fastml._algorithms.linear.moments import merge_moments, moments
from fastml.decomposition import PCA, TruncatedSVD


def decaying(n_rows, n_columns, seed=0):
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(n_rows, n_columns)) / np.sqrt(1 + np.arange(n_columns))
    return X * (rng.random(X.shape) < 0.5) + (rng.random(X.shape) < 0.1) / 10


def assert_singular(model, X, rtol=1e-9):
    k, axes = len(model.components_), model.components_.astype(np.float64)
    exact = np.linalg.svd(X, compute_uv=False)[:k]
    assert_allclose(model.singular_values_, exact, rtol=rtol, atol=1e-13 * exact[0])
    assert_allclose(np.linalg.norm(X @ axes.T, axis=0), exact, rtol=rtol, atol=1e-13 * exact[0])
    assert_allclose(axes @ axes.T, np.eye(k), atol=10 * rtol)


@given(st.integers(1, 30), st.integers(1, 30), st.floats(0.01, 1), st.booleans())
def test_components_are_singular_vectors(n_rows, n_columns, share, is_sparse):
    X, k = decaying(n_rows, n_columns), int(np.ceil(share * min(n_rows, n_columns)))
    held = sparse.csr_array(X) if is_sparse else X
    assert_singular(PCA(k).fit(held), X - X.mean(axis=0))
    assert_singular(TruncatedSVD(k).fit(held), X)


@pytest.mark.parametrize("shape", [(400, 340), (340, 400), (50, 300), (300, 20)])
@pytest.mark.parametrize("form", [np.asarray, sparse.csr_matrix])
def test_every_route_sees_past_a_huge_column_far_from_zero(shape, form, monkeypatch):
    monkeypatch.setattr("fastml._algorithms.latent.scatter._HELD_SCORES", 2000)
    X = decaying(*shape)
    X[:, 5] = 1.7e9 + 1e7 * np.random.default_rng(1).random(len(X))
    assert_singular(PCA(3).fit(form(X)), X - X.mean(axis=0), 1e-6)
    assert_singular(TruncatedSVD(3).fit(form(X)), X, 1e-4)


def test_iteration_finds_every_copy_of_a_repeated_value():
    X = sparse.diags_array(np.r_[np.full(12, 3.0), 0.99 ** np.arange(700)]).tocsr()
    assert_allclose(TruncatedSVD(14).fit(X).singular_values_, [3] * 12 + [1, 0.99])


def test_iteration_survives_a_low_rank():
    X = decaying(400, 2) @ decaying(2, 400)
    model = PCA(4).fit(sparse.csr_array(X))
    assert_allclose(model.singular_values_, np.linalg.svd(X - X.mean(axis=0))[1][:4], atol=1e-9)
    assert_allclose(model.components_ @ model.components_.T, np.eye(4), atol=1e-11)


@pytest.mark.parametrize("n_columns", [3, 140])
@pytest.mark.parametrize("scale", [1, 1e-15, 1e18])
def test_float32_far_from_the_origin_keeps_even_its_weak_components(n_columns, scale):
    rng = np.random.default_rng(0)
    turn = np.linalg.qr(rng.normal(size=(n_columns, n_columns)))[0]
    X = rng.normal(size=(2500, n_columns)) * np.geomspace(10, 0.003, n_columns) @ turn
    X = ((X + 2e3) * scale).astype(np.float32)
    model, exact = PCA().fit(X), X - X.mean(axis=0, dtype=np.float64)
    assert model.components_.dtype == np.float32
    assert_singular(model, exact, 1e-3)


@pytest.mark.parametrize("n_components", [None, 0, 3, 0.8, "mle"])
def test_pca_agrees_with_scikit_learn(n_components):
    X = decaying(200, 8)
    ours, other = PCA(n_components).fit(X), theirs.PCA(n_components, svd_solver="full").fit(X)
    for name in filter(lambda name: name.endswith("_"), vars(other)):
        assert_allclose(getattr(ours, name), getattr(other, name), atol=1e-10, err_msg=name)
    for name in "transform", "score_samples":
        assert_allclose(getattr(ours, name)(X), getattr(other, name)(X), atol=1e-9)
    assert_allclose(ours.get_covariance(), other.get_covariance(), atol=1e-10)
    assert_allclose(ours.get_precision(), other.get_precision(), atol=1e-8)


@pytest.mark.parametrize("seed", range(4))
def test_the_evidence_chooses_scikit_learns_rank(seed):
    X = decaying(60, 12, seed)
    assert PCA("mle").fit(X).n_components_ == theirs.PCA("mle").fit(X).n_components_


def test_whitening_gives_unit_variances_and_can_be_undone():
    X = np.c_[decaying(100, 4), np.full(100, 7.0)]
    model = PCA(whiten=True).fit(X)
    assert_allclose(model.transform(X).var(axis=0, ddof=1), [1, 1, 1, 1, 0], atol=1e-10)
    assert_allclose(model.inverse_transform(model.transform(X)), X, atol=1e-10)
    assert_allclose(model.transform(sparse.csr_array(X)), model.transform(X), atol=1e-10)
    assert PCA(2, whiten=True).fit(X).score(X) == pytest.approx(PCA(2).fit(X).score(X))


@pytest.mark.parametrize("shift", [0, 1e4])
def test_truncated_svd_agrees_with_scikit_learn(shift):
    X = sparse.csr_array(decaying(80, 12) + shift)
    ours, other = TruncatedSVD(4).fit(X), theirs.TruncatedSVD(4).fit(X)
    for name in "components_", "explained_variance_", "explained_variance_ratio_":
        assert_allclose(getattr(ours, name), getattr(other, name), atol=1e-6)


def test_merged_moments_give_the_same_model():
    X = decaying(90, 6) + 1e6
    merged = merge_moments([moments(block, np.ones(30)) for block in np.split(X, 3)])
    axes = axes_of_moments(merged, 2, lambda weak: np.cov(weak @ X.T, ddof=0) * len(X))
    assert_allclose(axes.components, PCA(2).fit(X).components_, atol=1e-8)


@pytest.mark.parametrize(
    ("model", "X", "message"),
    [
        (PCA(4), np.eye(3), r"n_components=4 must be between 0 and .*=3"),
        (TruncatedSVD(4), np.eye(3), "n_components=4"),
        (PCA("mle"), np.eye(2, 3), "n_samples >= n_features"),
        (PCA(), np.eye(3) * 1e200, "overflow"),
        (PCA(), np.eye(3) * 1e-170, "underflow"),
        (PCA(), sparse.eye_array(10**6), "GB of memory"),
    ],
)
def test_a_refusal_names_the_cause(model, X, message):
    with pytest.raises(ValueError, match=message):
        model.fit(X)


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_whitening_does_not_magnify_the_rounding_of_a_dependent_column(dtype):
    X = np.random.default_rng(0).normal(size=(500, 3)) * [1, 1, 1e-5] + [100, 0, 0]
    X = np.c_[X, X[:, 0] + X[:, 1]].astype(dtype)
    X[:, 2] *= 100
    assert_allclose(PCA(whiten=True).fit_transform(X).std(axis=0), [1, 1, 1, 0], atol=0.01)


def timestamps(X):
    X[:, 2] = 1.7e18 + 3e16 * np.random.default_rng(1).random(len(X))
    X[:, 4] = X[:, 2] + 1e10 * np.random.default_rng(2).random(len(X))
    return X, min(X.shape)


def three_columns(X):
    X[:, 3:] = 0
    return X, 3


def two_rows(X):
    return np.ones_like(X) + np.arange(len(X))[:, None] % 2, 1


def nearly_dependent(X):
    X[:, 1] = X[:, 0] + 1e-3 * X[:, 1]
    X[:, 2] = X[:, 1] - X[:, 0] + X[:, 3]
    return X, min(X.shape) - 1


@pytest.mark.parametrize("change", [timestamps, three_columns, two_rows, nearly_dependent])
@pytest.mark.parametrize("shape", [(200, 6), (30, 200), (400, 380), (380, 400)])
@pytest.mark.parametrize("form", [np.asarray, sparse.csr_array])
def test_every_route_whitens_the_real_axes_and_no_others(change, shape, form):
    X, rank = change(decaying(*shape))
    model = PCA(6, whiten=True).fit(form(X))
    assert_allclose(np.cov(model.transform(X).T), np.diag(np.arange(6) < rank), atol=1e-5)
    assert_allclose(model.components_ @ model.components_.T, np.eye(6), atol=1e-10)


def test_wide_float32_rows_with_one_hot_columns_keep_their_empty_axis():
    X = np.c_[decaying(900, 130), np.eye(3)[np.arange(900) % 3]].astype(np.float32)
    assert_allclose(PCA(whiten=True).fit_transform(X).std(axis=0)[-2:], [1, 0], atol=0.01)


def test_float32_rows_are_whitened_although_their_variances_underflow():
    X = (decaying(50, 3) * 1e-25).astype(np.float32)
    assert_allclose(PCA(whiten=True).fit_transform(X).std(axis=0, ddof=1), 1, rtol=1e-5)


def test_a_large_dense_matrix_is_only_multiplied():
    X = decaying(1060, 1070)
    model, centred = PCA(1).fit(X), X - X.mean(axis=0)
    axis, square = model.components_[0], model.singular_values_[0] ** 2
    assert_allclose(centred @ axis @ centred, square * axis, atol=1e-7 * square)
    assert abs(axis).argmax() == 0


@pytest.mark.parametrize("shape", [(60, 500), (400, 500)])
@pytest.mark.parametrize("first", [1, 1e4, 1e18])
def test_wide_float32_rows_keep_their_digits(shape, first):
    X = (decaying(*shape) * np.r_[first, np.ones(499)] + 100).astype(np.float32)
    rest = X[:, first > 1 :] - X[:, first > 1 :].mean(axis=0, dtype=np.float64)
    if first > 1:  # so great a column is an axis of its own, and is regressed out of the others
        column = X[:, :1] - X[:, 0].mean(dtype=np.float64)
        rest -= column @ np.linalg.lstsq(column, rest, rcond=None)[0]
    found = PCA(5).fit(X).singular_values_[first > 1 :]
    assert_allclose(found, np.linalg.svd(rest, compute_uv=False)[: len(found)], rtol=1e-5)


@pytest.mark.parametrize("shape", [(30, 200), (400, 340)])
@pytest.mark.parametrize("form", [np.asarray, sparse.csr_array])
def test_a_timestamp_does_not_hide_the_noise(shape, form):
    X = decaying(*shape)
    X[:, 5] = 1.7e18 + 3e16 * np.random.default_rng(1).random(len(X))
    variances = PCA().fit(X).explained_variance_
    for k in 1, 3:
        assert PCA(k).fit(form(X)).noise_variance_ == pytest.approx(variances[k:].mean())


def test_the_evidence_sees_past_a_timestamp_and_stops_at_rounding():
    X = np.random.default_rng(0).normal(size=(120, 9))
    assert PCA("mle").fit(X * [1e16, 9, 9, 1, 1, 1, 1, 1, 1]).n_components_ == 3
    assert PCA("mle").fit(X[:, :4] @ X[:4]).n_components_ == 4


@pytest.mark.parametrize("kind", [PCA, TruncatedSVD])
@pytest.mark.parametrize("shape", [(40, 3), (500, 130), (30, 200), (1200, 1300)])
@pytest.mark.parametrize("form", [np.float64, np.float32, sparse.csr_array])
def test_every_route_names_a_value_that_is_not_finite(kind, shape, form):
    rng = np.random.default_rng(0)
    for share, (row, value) in product([1, 0.03], [(0, np.inf), (-1, np.nan), (0, np.nan)]):
        X = rng.random(shape) * (rng.random(shape) < share)
        X[row, 1] = value
        with pytest.raises(ValueError, match=r"contains (NaN|infinity)"):
            kind(1).fit(form(X))


@pytest.mark.parametrize("n_rows", [1, 20_000])
@pytest.mark.parametrize("form", [np.asarray, sparse.csr_array])
@pytest.mark.parametrize(
    ("value", "cause"), [(np.nan, "NaN"), (np.inf, "inf"), (1e308, "overflow")]
)
def test_coordinates_that_give_no_finite_row_are_refused(n_rows, form, value, cause):
    model = PCA(2, whiten=True).fit(np.random.default_rng(0).normal(0, 99, (50, 3)))
    codes = np.ones((n_rows, 2))
    codes[-1, 0] = value
    with pytest.raises(ValueError, match=cause):
        model.inverse_transform(form(codes))
