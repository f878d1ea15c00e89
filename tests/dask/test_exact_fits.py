"""Fits from per-block statistics equal the single-machine ones."""

import dask
import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn.exceptions import ConvergenceWarning

import fastml
import fastml.dask as fd
from tests.contract.catalogue import answers, assert_same_answers
from tests.dask.helpers import problem, split


@pytest.fixture(params=[None, "synchronous"])
def with_and_without_scheduler(request):
    with dask.config.set(scheduler=request.param):
        yield


def both(model, X, y=None, tolerance=1e-8, **weights):
    """Return the fits on blocks and on the whole, after comparing all that they say."""
    local = model.to_local().fit(X, y, **weights)
    pieces = {name: split(values) for name, values in weights.items()}
    model.fit(split(X), None if y is None else split(y), **pieces)
    expected = answers(local, X)
    if "labels_" in expected:
        assert_array_equal(model.labels_, expected.pop("labels_"))
    found = answers(model, X)
    if isinstance(model, fd.LogisticRegression):  # passes cost more, so the steps differ
        del found["n_iter_"], expected["n_iter_"]
    assert_same_answers(found, expected, tolerance)
    return model, local


@pytest.mark.parametrize(
    "model",
    [
        fd.LinearRegression(),
        fd.LinearRegression(fit_intercept=False),
        fd.LinearRegression(positive=True),
        fd.Ridge(30),
        fd.Ridge([1, 300]),
        fd.Ridge([0, 1, 2, 3, 400]),
    ],
    ids=repr,
)
@pytest.mark.parametrize("form", [np.asarray, sparse.csr_array])
def test_least_squares(model, form):
    X, labels, y, weights = problem()
    both(model, form(X), np.column_stack([y, labels]), sample_weight=weights)


@pytest.mark.parametrize(
    "change",
    [
        lambda X: X + 1e6,
        lambda X: np.column_stack([X, X[:, 0] + X[:, 1], np.ones(len(X))]),
        lambda X: np.column_stack([X, X[:, 0] + X[:, 1]]).astype(np.float32),
        lambda X: np.column_stack([X[:, :4], X[:, 0] + 1e-7 * X[:, 4]]),
    ],
    ids=["distant", "collinear", "collinear-in-float32", "nearly-collinear"],
)
def test_least_squares_keeps_its_digits(change):
    X, _, y, _ = problem()
    model, local = both(fd.LinearRegression(), change(X), y, 1e-6)
    assert model.rank_ == local.rank_ == 5
    assert_allclose(model.summary().standard_error, local.summary().standard_error, 1e-6)


def test_tiny_errors_are_measured_on_the_rows():
    X, _, y, _ = problem()
    model, local = both(fd.LinearRegression(), X[:, :4], X[:, 0] + 1e-9 * y)
    assert_allclose(model.summary().standard_error, local.summary().standard_error, 1e-4)


@pytest.mark.parametrize(
    "params",
    [{}, {"class_weight": "balanced", "fit_intercept": False}, {"l1_ratio": 0.9, "C": 0.05}],
    ids=str,
)
@pytest.mark.parametrize("n_classes", [2, 3])
def test_logistic_regression(params, n_classes):
    X, y, _, weights = problem(n_classes)
    both(fd.LogisticRegression(tol=1e-9, **params), X, y, 1e-6, sample_weight=weights)


@pytest.mark.parametrize(("n_classes", "n_features"), [(2, 4100), (9, 500)])
def test_logistic_regression_too_wide_for_a_hessian(n_classes, n_features):
    X, y, *_ = problem(n_classes, n_features)
    both(fd.LogisticRegression(C=0.002, tol=1e-8), sparse.csr_array(X * (X > 2)), y, 1e-5)


@pytest.mark.parametrize("n_classes", [2, 3])
def test_an_unpenalised_fit_has_standard_errors_or_warns(n_classes):
    X, y, *_ = problem(n_classes)
    model, local = both(fd.LogisticRegression(None, tol=1e-9), X + 1e4, y, 1e-6)
    assert_allclose(model.summary().standard_error, local.summary().standard_error, 1e-5)
    with pytest.warns(ConvergenceWarning, match="separable"):
        model.fit(split(X + 50 * y[:, None]), split(y))


@pytest.mark.parametrize("n_components", [None, 2, 0.8, "mle"])
@pytest.mark.parametrize("form", [lambda X: X + 1e6, sparse.csr_array], ids=["distant", "sparse"])
def test_principal_components(n_components, form):
    both(fd.PCA(n_components, whiten=True), form(problem()[0]), tolerance=1e-7)


@pytest.mark.parametrize("form", [np.asarray, np.float32, sparse.csr_array])
@pytest.mark.parametrize(("value", "name"), [(np.nan, "NaN"), (np.inf, "infinity")])
@pytest.mark.parametrize("n_features", [3, 70])
def test_principal_components_name_a_value_that_is_not_finite(form, value, name, n_features):
    for row in 0, 170, 599:
        X = np.eye(600, n_features)
        X[row, 1] = value
        with pytest.raises(ValueError, match=name):
            fd.PCA(2).fit(split(form(X)))


def test_weak_components_keep_their_digits():
    X = problem()[0]
    X[:, 4] = X[:, 0] + 1e-9 * X[:, 4]
    least = np.linalg.svdvals(X - X.mean(axis=0))[-1]
    assert fd.PCA().fit(split(X)).singular_values_[-1] == pytest.approx(least, rel=1e-4)


def test_naive_bayes():
    X, y, _, weights = problem()
    y[-10:] = 3  # a class without weight
    both(fd.GaussianNB(), X + 1e6, y, sample_weight=weights)


@pytest.mark.parametrize(
    "form",
    [np.asarray, np.float32, sparse.csr_array, lambda X: X + 1e9],
    ids=["plain", "float32", "sparse", "distant"],
)
@pytest.mark.parametrize("metric", ["euclidean", "cosine"])
@pytest.mark.parametrize("most", [1, 2])  # other weights than 0 and 1 keep the blocks apart
@pytest.mark.usefixtures("with_and_without_scheduler")
def test_lloyds_iterations(form, metric, most):
    X, *_, weights = problem()
    weights = weights.clip(0, most)
    X[7] = 0
    X = form(X)
    both_fits = both(fd.KMeans(4, init=X[:4], metric=metric), X, sample_weight=weights)
    assert both_fits[0].n_iter_ == both_fits[1].n_iter_
    assert both_fits[0].inertia_ == pytest.approx(both_fits[1].inertia_)
    assert both_fits[0].cluster_centers_.dtype == X.dtype


@pytest.mark.parametrize("weights", [None, np.arange(600) % 3 / 10], ids=["plain", "weighted"])
def test_no_bit_of_the_centres_depends_on_the_scheduler(weights):
    for seed in range(6):
        rng = np.random.default_rng(seed)
        X = split(np.exp(-100 * rng.random((600, 3))) * (rng.random((600, 3)) < 0.5))
        model = fd.KMeans(10, init="random", n_init=1, random_state=seed)
        centers = model.fit(X, sample_weight=weights).cluster_centers_
        with dask.config.set(scheduler="synchronous"):
            assert_array_equal(model.fit(X, sample_weight=weights).cluster_centers_, centers)


def test_k_means_takes_dense_blocks_beside_sparse_ones():
    X = problem()[0]
    mixed = split(X).map_blocks(lambda b: sparse.csr_array(b) if len(b) == 60 else b, meta=X[:0])
    centers = fd.KMeans(3, init=X[:3]).fit(mixed.persist()).cluster_centers_
    assert_allclose(centers, fastml.cluster.KMeans(3, init=X[:3]).fit(X).cluster_centers_)


@pytest.mark.parametrize(
    "change",
    [
        lambda frame: frame + 1e6,
        lambda frame: frame.astype(np.float32),
        lambda frame: frame.astype(np.float32).assign(a=frame["a"] > 0),
        lambda frame: frame.round().astype(int),
        lambda frame: frame.assign(a=0.1),
        lambda frame: frame.iloc[:, ::-2],
        lambda frame: frame[["a"]],
    ],
    ids=["distant", "float32", "flag", "whole", "constant", "reversed", "one"],
)
@pytest.mark.parametrize("is_weighted", [False, True])
def test_moments_of_frames(change, is_weighted):
    X, labels, y, weights = problem()
    frame, y = change(pd.DataFrame(X, columns=list("abcde"))), np.column_stack([y, labels])
    blocks, weights = (
        dd.from_pandas(frame, chunksize=299).persist(),
        weights if is_weighted else None,
    )
    local = fastml.linear_model.Ridge().fit(frame, y, weights)
    assert_allclose(fd.Ridge().fit(blocks, y, weights).coef_, local.coef_, 1e-7, 1e-12)
    found, expected = (fd.PCA(1).fit(rows).components_ for rows in (blocks, frame))
    assert found.dtype == expected.dtype
    assert_allclose(found, expected, atol=1e-6)


@pytest.mark.parametrize(("value", "name"), [(np.nan, "NaN"), (-np.inf, "infinity")])
@pytest.mark.parametrize("row", [0, 1, 599])
def test_moments_name_a_bad_value_even_if_it_has_no_weight(value, name, row):
    X, _, y, weights = problem()
    X[row, 2] = value
    for blocks in split(X), dd.from_pandas(pd.DataFrame(X), 2).persist():
        for given in None, weights + 1, (weights + 1) * (np.arange(600) != row):
            with pytest.raises(ValueError, match=f"X contains {name}"):
                fd.Ridge().fit(blocks, y, given)


@pytest.mark.usefixtures("with_and_without_scheduler")
def test_empty_clusters_take_the_farthest_rows():
    X = problem()[0]
    both(fd.KMeans(4, init=np.vstack([X[:2], X[:2] + 100])), X)


@pytest.mark.parametrize("seed", range(3))
def test_seeding_finds_small_clusters_that_lie_in_one_block(seed):
    X = problem()[0]
    X[-20:] += 200 * np.eye(5).repeat(4, axis=0)
    model = fd.KMeans(6, random_state=seed).fit(split(X))
    assert sorted(np.bincount(model.labels_.compute())) == [4] * 5 + [580]


def test_more_random_starts_do_better():
    X = split(problem(5)[0] * [1, 1, 1, 1, 9])
    one, many = (fd.KMeans(9, init="random", n_init=n, tol=0.1, random_state=1) for n in (1, 6))
    assert many.fit(X).inertia_ < one.fit(X).inertia_


@pytest.mark.usefixtures("with_and_without_scheduler")
def test_k_means_says_what_went_wrong():
    X, y, *_ = problem()
    with pytest.warns(ConvergenceWarning, match="only 3 of the 5"):
        assert fd.KMeans(5).fit(split(y[:, None] * 0.1)).inertia_ == 0
    with pytest.warns(ConvergenceWarning, match="max_iter"):
        fd.KMeans(5, init=X[:5], max_iter=1).fit(split(X))
    with pytest.raises(ValueError, match="n_samples=600 should be >= n_clusters=601"):
        fd.KMeans(601).fit(split(X))
    for init in "random-partition", "k-means||", print:
        with pytest.raises(ValueError, match="On Dask"):
            fd.KMeans(init=init).fit(split(X))


@pytest.mark.parametrize("metric", ["euclidean", "manhattan", "cosine"])
def test_neighbours_with_many_ties(metric):
    X = problem()[0].round()
    model = fd.NearestNeighbors(n_neighbors=12, metric=metric, radius=1).fit(split(X))
    local = fastml.neighbors.NearestNeighbors(**model.get_params()).fit(X)
    if metric == "cosine":  # its ties differ in their last bits
        assert_allclose(model.kneighbors(X)[0], local.kneighbors(X)[0], atol=1e-12)
        return
    for given, plain in (X, X), (split(X[:50], (20, 0, 30)), X[:50]), (None, None):
        assert_array_equal(dask.compute(*model.kneighbors(given)), local.kneighbors(plain))
    assert (model.kneighbors_graph(X) != local.kneighbors_graph(X)).nnz == 0
    found, expected = (m.radius_neighbors(X[:30], sort_results=True) for m in (model, local))
    assert_array_equal(np.hstack(found[1]), np.hstack(expected[1]))
    assert_array_equal(model.to_local().kneighbors(X), local.kneighbors(X))
    assert_array_equal(model.fit(X).kneighbors(split(X))[1], local.kneighbors(X)[1])
    with pytest.raises(ValueError, match="n_neighbors must be"):
        model.fit(split(X)).kneighbors(n_neighbors=600)


def test_unpenalised_logistic_regression_refuses_only_columns_that_are_tiny_in_all_blocks():
    rng = np.random.default_rng(0)
    X, y = rng.normal(size=(600, 3)), rng.integers(2, size=600)
    X[:400, 1] *= 1e-200
    both(fd.LogisticRegression(C=np.inf, tol=1e-10), X, y, 1e-6)
    X[400:, 1] = 0
    with pytest.raises(ValueError, match="Column 1 of X has values so small"):
        fd.LogisticRegression(C=np.inf).fit(split(X), split(y))
    both(fd.LogisticRegression(tol=1e-10), X, y, 1e-6)
