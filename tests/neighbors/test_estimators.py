"""The estimators beside scikit-learn's, on data without ties, and what they add to them."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn import config_context
from sklearn import neighbors as theirs

from fastml import neighbors as ours
from tests.reference import neighbors as reference

RNG = np.random.default_rng(0)
X, QUERIES = np.split(RNG.normal(size=(360, 3)), [300])
QUERIES = np.vstack([QUERIES.clip(-1, 1), X[:3]])
LABELS = np.array(["a", "b", "c"])[np.digitize(X[:, 0] + RNG.normal(size=300), [-1, 0.5])]
TARGETS = X[:, :2] ** 2
WEIGHTS = ["uniform", "distance", lambda distances: 1 / (1 + distances)]


def both(name, *data, **params):
    return (getattr(library, name)(**params).fit(*data) for library in (ours, theirs))


@pytest.mark.parametrize("weights", WEIGHTS)
@pytest.mark.parametrize("y", [LABELS, np.column_stack([LABELS, LABELS[::-1]])], ids=["1d", "2d"])
@pytest.mark.parametrize("kind", ["K", "Radius"])
def test_classifiers_agree(kind, y, weights):
    found, expected = both(f"{kind}NeighborsClassifier", X, y, weights=weights)
    assert_allclose(found.predict_proba(QUERIES), expected.predict_proba(QUERIES))
    assert_array_equal(found.predict(QUERIES), expected.predict(QUERIES))


@pytest.mark.parametrize("weights", WEIGHTS)
@pytest.mark.parametrize("y", [TARGETS[:, 0], TARGETS[:, :1], TARGETS], ids=["1d", "column", "2d"])
@pytest.mark.parametrize("kind", ["K", "Radius"])
def test_regressors_agree(kind, y, weights):
    found, expected = both(f"{kind}NeighborsRegressor", X, y, weights=weights)
    assert_allclose(found.predict(QUERIES), expected.predict(QUERIES), strict=True)


def test_no_queries_means_each_training_row_from_the_others():
    found, expected = both("KNeighborsClassifier", X, LABELS)
    assert found.score(None, LABELS) == expected.score(None, LABELS)


@pytest.mark.parametrize("include_self", [False, True, "auto"])
@pytest.mark.parametrize("mode", ["connectivity", "distance"])
@pytest.mark.parametrize(
    ("name", "size"), [("kneighbors_graph", 4), ("radius_neighbors_graph", 0.5)]
)
def test_graphs_agree(name, size, mode, include_self):
    options = {"mode": mode, "include_self": include_self, "p": 1}
    expected = getattr(theirs, name)(X, size, **options)
    for given in X, ours.NearestNeighbors(p=1).fit(X):
        found = getattr(ours, name)(given, size, **options)
        assert (type(found), found.nnz) == (type(expected), expected.nnz)
        assert_allclose(found.toarray(), expected.toarray())


def test_graphs_follow_the_configured_sparse_interface():
    with config_context(sparse_interface="sparray"):
        assert isinstance(ours.kneighbors_graph(X, 2), sparse.csr_array)


@pytest.mark.parametrize("kind", ["K", "Radius"])
def test_precomputed_matrices_and_graphs_give_the_direct_answer(kind):
    make = getattr(ours, f"{kind}NeighborsRegressor")
    expected = make(weights="distance").fit(X, TARGETS).predict(QUERIES)
    graphs = getattr(ours, f"{kind}NeighborsTransformer")().fit(X).transform
    for distances in graphs, lambda rows: reference.minkowski(rows, X):
        model = make(weights="distance", metric="precomputed").fit(distances(X), TARGETS)
        assert_allclose(model.predict(distances(QUERIES)), expected)


@pytest.mark.parametrize("contamination", ["auto", 0.1])
def test_local_outlier_factors_agree(contamination):
    found, expected = both("LocalOutlierFactor", X, novelty=True, contamination=contamination)
    assert_allclose(found.negative_outlier_factor_, expected.negative_outlier_factor_)
    assert_allclose(found.decision_function(3 * QUERIES), expected.decision_function(3 * QUERIES))
    assert_array_equal(found.predict(3 * QUERIES), expected.predict(3 * QUERIES))


def test_local_outlier_factors_do_not_depend_on_the_unit():
    large, tiny = (ours.LocalOutlierFactor().fit(unit * X) for unit in (1, 1e-15))
    assert_allclose(tiny.negative_outlier_factor_, large.negative_outlier_factor_)


@pytest.mark.parametrize("convert", [np.asarray, sparse.csr_array])
@pytest.mark.parametrize(
    "params",
    [{}, {"metric": "manhattan"}, {"shrink_threshold": 0.5}, {"priors": "empirical"}],
    ids=str,
)
def test_nearest_centroids_agree(params, convert):
    rows = np.maximum(X + np.array([0, 0.5, -0.3]), 0)
    found = ours.NearestCentroid(**params).fit(convert(rows), LABELS)
    expected = theirs.NearestCentroid(**params).fit(rows, LABELS)
    for name in "centroids_", "deviations_", "within_class_std_dev_", "class_prior_":
        assert_allclose(getattr(found, name), getattr(expected, name), atol=1e-12)
    assert_array_equal(found.predict(convert(QUERIES)), expected.predict(QUERIES))
    if "metric" not in params:
        assert_allclose(found.predict_proba(convert(QUERIES)), expected.predict_proba(QUERIES))


def test_a_tied_vote_goes_to_the_first_class():
    model = ours.KNeighborsClassifier(2).fit([[0], [1]], ["b", "a"])
    assert model.predict([[0]]) == "a"


@pytest.mark.parametrize("model", [ours.KNeighborsClassifier(4), ours.RadiusNeighborsClassifier(9)])
@pytest.mark.parametrize(
    ("class_weight", "share"), [(None, 1 / 4), ("balanced", 1 / 2), ({7: 9}, 3 / 4)]
)
def test_class_weights_multiply_the_votes(model, class_weight, share):
    model.set_params(class_weight=class_weight).fit([[0], [1], [2], [3]], [5, 5, 5, 7])
    assert_allclose(model.predict_proba([[0]]), [[1 - share, share]])
    assert model.predict([[0]]) == (7 if share > 1 / 2 else 5)


def test_rows_with_no_neighbours():
    far = [[50, 50, 50]]
    with pytest.warns(UserWarning, match="no neighbors"):
        assert np.isnan(ours.RadiusNeighborsRegressor().fit(X, TARGETS).predict(far)).all()
    with pytest.raises(ValueError, match="outlier_label"):
        ours.RadiusNeighborsClassifier().fit(X, LABELS).predict(far)
    model = ours.RadiusNeighborsClassifier(outlier_label="unknown").fit(X, LABELS)
    assert model.predict(far) == "unknown"
    with pytest.warns(UserWarning, match="not in training classes"):
        assert not model.predict_proba(far).any()
    model.set_params(outlier_label="most_frequent").fit(X, LABELS)
    assert_array_equal(model.predict_proba(far), [[0, 1, 0]])


@pytest.mark.parametrize(("rank", "has_tree"), [(2, True), (60, False)])
def test_a_tree_is_built_for_wide_rows_only_if_they_lie_near_a_surface(rank, has_tree):
    rows = RNG.normal(size=(5000, rank)) @ RNG.normal(size=(rank, 60))
    assert (ours.NearestNeighbors().fit(rows)._index_.nodes is not None) == has_tree


def search(X=X, **params):
    return ours.NearestNeighbors(**params).fit(X)


def vote(**params):
    return ours.KNeighborsClassifier(**params).fit(X, LABELS).predict(X)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: search().kneighbors(X, 301), "n_neighbors = 301, n_samples_fit = 300"),
        (lambda: search().kneighbors(None, 300), "n_neighbors < n_samples_fit"),
        (lambda: search().set_params(n_neighbors=-2).kneighbors(), "n_neighbors must be"),
        (lambda: search().radius_neighbors(X, -1), "negative"),
        (lambda: search(radius=-1), "radius must be"),
        (lambda: search(metric="correlation"), "use 'cosine'"),
        (lambda: search(metric="jaccard"), "'precomputed'"),
        (lambda: search(metric="precomputed"), "square"),
        (lambda: search(X[:3], metric="precomputed"), "Negative"),
        (lambda: search(sparse.eye(9), metric="precomputed").kneighbors(), "hold only 1"),
        (lambda: search(sparse.eye(9), boxsize=1), "dense"),
        (lambda: ours.kneighbors_graph(search(), 2, p=1), "the estimator has 2"),
        (lambda: vote(weights=np.zeros_like), "zero weights"),
        (lambda: vote(weights=np.sum), "one weight for each"),
        (lambda: vote(class_weight={"a": -1}), "not negative"),
        (lambda: vote(class_weight=["even"]), "Each output's class_weight"),
    ],
)
def test_bad_input_gets_a_clear_error(call, message):
    with pytest.raises(ValueError, match=message):
        call()


@pytest.mark.parametrize("convert", [np.asarray, sparse.csr_array])
def test_a_constant_column_does_not_sway_the_centroids_probabilities(convert):
    padded = convert(np.column_stack([X, np.full(len(X), 0.1)]))
    model = ours.NearestCentroid().fit(padded, LABELS)
    assert_allclose(
        model.predict_proba(padded), ours.NearestCentroid().fit(X, LABELS).predict_proba(X)
    )


@pytest.mark.parametrize("convert", [np.asarray, sparse.csr_array])
@pytest.mark.parametrize("units", [1e-170, 1e170, np.array([1e-200, 1, 1e200])])
def test_the_centroids_probabilities_do_not_depend_on_the_units(units, convert):
    model = ours.NearestCentroid().fit(convert(X * units), LABELS)
    expected = theirs.NearestCentroid().fit(X, LABELS).predict_proba(X)
    assert_allclose(model.predict_proba(convert(X * units)), expected)


@pytest.mark.parametrize(("scale", "offset"), [(1e-170, 0), (1e170, 0), (1, [1.7e9, 0, 0])])
def test_sparse_rows_find_their_centroid_at_any_scale_and_origin(scale, offset):
    rows = sparse.csr_array(X * scale + offset)
    expected = theirs.NearestCentroid().fit(X, LABELS).predict(X)
    assert_array_equal(ours.NearestCentroid().fit(rows, LABELS).predict(rows), expected)


def test_copies_have_an_outlier_factor_of_one_and_a_row_beside_them_a_huge_one():
    with pytest.warns(UserWarning, match="Duplicate values"):
        model = ours.LocalOutlierFactor(3).fit([[0.0]] * 5 + [[1.0]])
    assert_allclose(model.negative_outlier_factor_[:5], -1)
    assert model.negative_outlier_factor_[5] < -1e9


def test_a_narrow_integer_count_does_not_wrap():
    assert ours.KNeighborsTransformer(n_neighbors=np.uint8(255)).fit_transform(X).nnz == 256 * 300
