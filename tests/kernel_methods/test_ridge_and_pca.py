import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import sparse
from sklearn import decomposition, kernel_ridge
from sklearn.exceptions import ConvergenceWarning, NotFittedError

from fastml._algorithms.kernel_methods import components, ridge
from fastml.decomposition import KernelPCA
from fastml.kernel_ridge import KernelRidge
from tests.reference.kernel_functions import kernel_matrix


def counts(n_rows, seed=0):
    rng = np.random.default_rng(seed)
    X = rng.random((n_rows, 4)) * (rng.random((n_rows, 4)) < 0.8)
    return X, np.c_[np.sin(3 * X[:, 0]), X[:, 1] * X[:, 2]] + 0.1 * rng.normal(size=(n_rows, 2))


def cauchy(row, other, width):
    return 1 / (width + ((row - other) ** 2).sum())


OPTIONS = [
    {},
    {"kernel": "rbf"},
    {"kernel": "poly", "gamma": 2, "coef0": 0.5},
    {"kernel": "cosine"},
    {"kernel": cauchy, "kernel_params": {"width": 1}},
]
RIDGE_OPTIONS = [
    {"kernel": "polynomial", "degree": 1.5},
    {"kernel": "sigmoid"},
    {"kernel": "laplacian"},
    {"kernel": "chi2", "gamma": 0.5},
    {"kernel": "additive_chi2", "alpha": 500},
    {"kernel": "rbf", "alpha": [0.1, 3]},
    {"alpha": [0.1, 3]},
]


@pytest.mark.parametrize("options", OPTIONS + RIDGE_OPTIONS)
def test_ridge_agrees_with_scikit_learn(options):
    (X, y), queries, weights = counts(60), counts(20, seed=1)[0], np.arange(60) % 3
    expected = kernel_ridge.KernelRidge(**options).fit(X, y, weights)
    takes_sparse = options.get("kernel") not in (cauchy, "chi2", "additive_chi2")
    for form in [np.asarray] + [sparse.csr_array] * takes_sparse:
        found = KernelRidge(**options).fit(form(X), y, weights)
        assert_allclose(found.dual_coef_, expected.dual_coef_, atol=1e-9)
        assert_allclose(found.predict(form(queries)), expected.predict(queries), atol=1e-9)


@pytest.mark.parametrize(("alpha", "precisions"), [(0.1, [32]), (1e-6, [32, 64])])
def test_a_large_ridge_system_is_solved_to_float64_accuracy(alpha, precisions, monkeypatch):
    (X, y), weights = counts(1600), np.arange(1600) % 3
    factorise, used = ridge.factorise, []
    monkeypatch.setattr(ridge, "_REFINING_ROWS", 1000)
    monkeypatch.setattr(ridge, "factorise", lambda A: used.append(8 * A.itemsize) or factorise(A))
    found = KernelRidge(alpha, kernel="rbf", gamma=1).fit(X, y, weights).dual_coef_
    gradient = weights[:, None] * (kernel_matrix(X, X, "rbf") @ found - y) + alpha * found
    assert abs(gradient).max() < 1e-11 * abs(found).max()
    assert used == precisions


@pytest.mark.parametrize("form", [np.asarray, sparse.csr_array])
@pytest.mark.parametrize("alpha", [1e-8, 0])
def test_linear_ridge_keeps_small_columns_beside_a_timestamp(form, alpha):
    X = counts(100)[0] * [1, 1, 1, 3e7] + [0, 0, 0, 1.7e9]
    model = KernelRidge(alpha).fit(form(X), X[:, 0])
    assert_allclose(model.predict(form(X)), X[:, 0], atol=1e-6)


@pytest.mark.parametrize("form", [np.asarray, sparse.csr_array])
def test_linear_ridge_without_a_penalty_has_the_shortest_coefficients(form):
    (X, y), weights = counts(30), np.arange(30) % 3
    X, roots = np.c_[X, X[:, 0]], np.sqrt(weights)[:, None]
    found = KernelRidge([0, 1]).fit(form(X), y, weights).dual_coef_
    for target, alpha in enumerate([0, 1]):
        inverse = np.linalg.pinv(roots * (X @ X.T) * roots.T + alpha * np.eye(30), rtol=1e-12)
        assert_allclose(found[:, target], roots * inverse * roots.T @ y[:, target], atol=1e-9)


def beside_a_timestamp(n_rows, n_columns):
    """Return a table, and what is left of its small columns once the timestamp is fitted."""
    X = np.random.default_rng(0).normal(size=(n_rows, n_columns))
    trend = np.c_[np.ones(n_rows), X[:, 0]]
    rest = X[:, 1:] - trend @ np.linalg.lstsq(trend, X[:, 1:])[0]
    return np.c_[1.7e9 + 3e7 * X[:, 0], X[:, 1:]], rest


@pytest.mark.parametrize("form", [np.asarray, sparse.csr_array])
@pytest.mark.parametrize("seconds", [3e7, 100, 0])
def test_wide_linear_ridge_keeps_small_columns_beside_a_timestamp(form, seconds):
    X = np.random.default_rng(0).normal(size=(20, 500))
    X[:, 0] = 1.7e9 + seconds * X[:, 0]
    found = KernelRidge().fit(form(X), X[:, 1]).predict(form(X))
    mild = np.c_[X[:, 0] * 1e-5, X[:, 1:]]
    expected = X[:, 1] - np.linalg.solve(mild @ mild.T + np.eye(20), X[:, 1])
    assert_allclose(found, expected, atol=1e-6)


@pytest.mark.parametrize("form", [np.asarray, sparse.csr_array])
@pytest.mark.parametrize(("shape", "k"), [((200, 5), None), ((200, 5), 3), ((20, 50), None)])
def test_linear_pca_keeps_small_components_beside_a_timestamp(form, shape, k):
    X, rest = beside_a_timestamp(*shape)
    model = KernelPCA(k).fit(form(X))
    left, singular, _ = np.linalg.svd(rest, full_matrices=False)
    n_small = (k or min(shape[0] - 1, shape[1])) - 1
    assert_allclose(model.eigenvalues_[1:], singular[:n_small] ** 2, rtol=1e-6)
    expected = abs(left * singular)[:, :n_small]
    assert_allclose(abs(model.transform(form(X)))[:, 1:], expected, atol=1e-5)


def test_linear_pca_keeps_small_components_beside_nanoseconds():
    X, rest = beside_a_timestamp(200, 4)
    values = KernelPCA().fit(X * [1e9, 1, 1, 1]).eigenvalues_
    assert_allclose(values[1:], np.linalg.svdvals(rest) ** 2, rtol=1e-6)


@pytest.mark.parametrize("form", [np.asarray, sparse.csr_array])
@pytest.mark.parametrize("factors", [[1], [2], [0.3, -7]])
@pytest.mark.parametrize("shape", [(200, 4), (20, 50)])
def test_linear_pca_keeps_small_components_beside_repeated_nanoseconds(form, factors, shape):
    X, rest = beside_a_timestamp(*shape)
    times = 1e9 * X[:, :1] * [1, *factors]
    model = KernelPCA().fit(X := form(np.c_[X[:, 1:], times]))
    left, singular, _ = np.linalg.svd(rest, full_matrices=False)
    expected = np.append(len(times) * times.var(axis=0).sum(), singular[:18] ** 2)
    assert_allclose(model.eigenvalues_, expected, rtol=1e-6)
    assert_allclose(abs(model.transform(X))[:, 1:], abs(left * singular)[:, :18], atol=1e-5)


def test_linear_pca_keeps_the_gap_between_two_timestamps():
    X, rest = beside_a_timestamp(200, 2)
    values = KernelPCA().fit(X.cumsum(axis=1)).eigenvalues_
    assert_allclose(values[1], (rest**2).sum() / 2, rtol=1e-5)


def test_the_linear_inverse_keeps_small_columns_beside_a_timestamp():
    X = beside_a_timestamp(200, 4)[0]
    model = KernelPCA(alpha=1e-6, fit_inverse_transform=True).fit(X)
    assert_allclose(model.inverse_transform(model.transform(X)), X - X.mean(axis=0), atol=1e-5)


@pytest.mark.parametrize("dtype", [np.float64, np.float32])
def test_linear_pca_finds_no_component_in_rounding(dtype):
    X = np.random.default_rng(0).normal(size=(200, 3)) * [1, 1e-3, 30] + 100
    assert (
        KernelPCA().fit(np.c_[X, X.sum(axis=1), 0.1 + 0 * X].astype(dtype)).eigenvalues_.size == 3
    )
    with pytest.raises(ValueError, match="underflow"):
        KernelPCA().fit(X * 1e-170)


def test_a_precomputed_kernel_is_left_unchanged():
    X, y = counts(40)
    K = kernel_matrix(X, X, "rbf", 0.25)
    K.flags.writeable = False
    found = KernelRidge(kernel="precomputed").fit(K, y[:, 0]).predict(K)
    assert_allclose(found, KernelRidge(kernel="rbf").fit(X, y[:, 0]).predict(X), atol=1e-12)
    found = KernelPCA(3, kernel="precomputed").fit(K).transform(K)
    assert_allclose(found, KernelPCA(3, kernel="rbf").fit_transform(X), atol=1e-10)


def test_a_singular_ridge_system_warns_and_fits_by_least_squares():
    with pytest.warns(UserWarning, match="Raise alpha"):
        model = KernelRidge(0, kernel="poly", degree=1, coef0=0).fit([[1], [1], [2]], [0, 2, 2])
    assert_allclose(model.predict([[3]]), 3)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"alpha": [1, 2, 3]}, "alpha must have the shape"),
        ({"alpha": [1, -1]}, "must not be negative"),
        ({"kernel": "chi2"}, "negative values"),
        ({"kernel": "poly", "degree": 0.5, "coef0": -9}, "NaN"),
    ],
)
def test_bad_ridge_settings_get_a_clear_error(options, message):
    X, y = counts(20)
    with pytest.raises(ValueError, match=message):
        KernelRidge(**options).fit(X - 0.5, y)


@pytest.mark.parametrize("options", OPTIONS)
@pytest.mark.parametrize(("n_rows", "n_components"), [(30, None), (30, 3), (220, 3)])
def test_pca_agrees_with_scikit_learn(options, n_rows, n_components):
    X, queries = counts(n_rows)[0], counts(20, seed=1)[0]
    found, expected = (
        kind(n_components, fit_inverse_transform=True, **options).fit(X)
        for kind in (KernelPCA, decomposition.KernelPCA)
    )
    assert_allclose(found.eigenvalues_, expected.eigenvalues_, atol=1e-9)
    assert_allclose(found.eigenvectors_[:, :3], expected.eigenvectors_[:, :3], atol=1e-8)
    scores = expected.transform(queries)
    assert_allclose(found.transform(queries), scores, atol=1e-6)
    assert_allclose(found.inverse_transform(scores), expected.inverse_transform(scores), atol=1e-7)


@pytest.mark.parametrize("form", [np.asarray, sparse.csr_array])
@pytest.mark.parametrize("name", ["linear", "rbf"])
@pytest.mark.parametrize("few_rows", [0, 1000], ids=["computed", "stored"])
def test_eigenpairs_hold_past_the_rank_and_far_from_zero(form, name, few_rows, monkeypatch):
    monkeypatch.setattr(components, "_FEW_ROWS", few_rows)
    X = counts(400)[0].round(1) + np.array([0, 1e7, 0, 0])
    model = KernelPCA(6, kernel=name, gamma=3, random_state=0).fit(form(X))
    centring = np.eye(400) - 1 / 400
    K = centring @ kernel_matrix(X - X[0], X - X[0], name, 3) @ centring
    values, vectors = model.eigenvalues_, model.eigenvectors_
    assert_allclose(values, np.linalg.eigvalsh(K)[:-7:-1], atol=1e-9)
    assert_allclose(K @ vectors, vectors * values, atol=1e-9)
    assert_allclose(vectors.T @ vectors, np.eye(6), atol=1e-9)
    assert_allclose(model.transform(form(X)), vectors * np.sqrt(values), atol=1e-9)


def test_hundreds_of_components_transform_the_rows_to_their_scores():
    X, model = counts(260)[0], KernelPCA(kernel="rbf", gamma=30)
    scores = model.fit_transform(X)
    assert scores.shape[1] > 200
    assert_allclose(model.transform(X), scores, atol=1e-8)


def test_pca_says_what_it_cannot_do(monkeypatch):
    monkeypatch.setattr(components, "_FEW_ROWS", 0)
    X = counts(300)[0]
    with pytest.warns(ConvergenceWarning, match="Raise max_iter"):
        model = KernelPCA(2, kernel="rbf", max_iter=1).fit(X)
    with pytest.raises(NotFittedError, match="fit_inverse_transform=True"):
        model.inverse_transform(X[:, :2])
    with pytest.raises(ValueError, match="negative eigenvalues"):
        KernelPCA(kernel="sigmoid", gamma=2).fit(X)
    with pytest.raises(ValueError, match="needs dense rows"):
        KernelPCA(kernel="precomputed", fit_inverse_transform=True).fit(X @ X.T)


def test_rows_without_variance_have_no_components():
    assert KernelPCA(kernel="rbf").fit(np.ones((5, 2))).transform([[0, 1]]).shape == (1, 0)


def test_float32_rows_keep_their_lesser_components():
    X = (counts(100)[0] * [1e4, 100, 1, 1]).astype(np.float32)
    model = KernelPCA()
    scores = model.fit_transform(X)
    assert scores.dtype == model.transform(X).dtype == np.float32
    assert_allclose(model.transform(X), scores, atol=1e-5, rtol=1e-6)
