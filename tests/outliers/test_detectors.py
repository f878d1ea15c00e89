import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse, stats
from scipy.spatial.distance import cdist
from sklearn.base import clone
from sklearn.datasets import make_blobs

from fastml._algorithms.z_scores import mean_and_deviation
from fastml.neighbors import LocalOutlierFactor
from fastml.outliers import ClusterDetector, OutliernessRatio, ZScoreDetector

each_detector = pytest.mark.parametrize(
    "detector",
    [
        ZScoreDetector(),
        ZScoreDetector(robust=True),
        OutliernessRatio(10),
        ClusterDetector(3, random_state=0),
        ClusterDetector(3, method="mixture", random_state=0),
    ],
    ids=repr,
)


def blobs(n_rows=297):
    return make_blobs(n_rows, centers=12 * np.eye(3), random_state=0)[0]


@each_detector
@pytest.mark.parametrize(("scale", "shift"), [(1, 0), (1e-12, 0), (1, 1e9)])
def test_planted_outliers_are_found_at_any_scale_and_origin(detector, scale, shift):
    X = np.vstack([blobs(), 300 * np.eye(3)]) * scale + shift
    model = clone(detector).set_params(contamination=0.01)
    assert_array_equal(np.flatnonzero(model.fit_predict(X) < 0), [297, 298, 299])
    assert_array_equal(model.predict(X), model.fit_predict(X))
    assert_array_equal(model.predict(np.array([[12, 0, 0], [0, -900, 0]]) * scale + shift), [1, -1])


@each_detector
@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
def test_copies_of_one_row_are_ordinary_and_any_other_row_is_not(detector):
    model = clone(detector)
    assert (model.fit_predict(np.full((30, 2), 0.1)) == 1).all()
    assert_array_equal(model.predict([[0.1, 0.1], [0.1, 0.2]]), [1, -1])


@pytest.mark.parametrize("n_rows", [5, 40_000])
@pytest.mark.parametrize("scale", [1, 1e-200, 1e200])
def test_z_scores_are_scipys(n_rows, scale):
    X = blobs(n_rows)
    robust = (X - np.median(X, axis=0)) / stats.median_abs_deviation(X, scale="normal")
    for model, z in (ZScoreDetector(), stats.zscore(X)), (ZScoreDetector(robust=True), robust):
        assert_allclose(model.fit(X * scale).score_samples(X * scale), -abs(z).max(axis=1))
        assert_array_equal(model.predict(X * scale) < 0, abs(z).max(axis=1) > 3)


def test_a_column_that_is_mostly_one_value_keeps_a_robust_scale():
    X = np.array([[0, 0, 0, 0, 0, 1, 1, 1]]).T
    assert_allclose(ZScoreDetector(robust=True).fit(X).scale_, 3 / 8 * np.sqrt(np.pi / 2))


@pytest.mark.parametrize("metric", ["euclidean", "cityblock", "cosine"])
@pytest.mark.parametrize("convert", [np.array, sparse.csr_array])
def test_the_ratio_follows_its_definition(metric, convert):
    X, new = blobs()[:200], blobs()[200:]
    inner, outer = cdist(X, X, metric) + np.diag([np.inf] * 200), cdist(new, X, metric)
    spacings = np.sort(inner)[:, :4].mean(axis=1)

    def ratios(distances):
        return np.sort(distances)[:, :4].mean(1) / spacings[distances.argsort()[:, :4]].mean(1)

    model = OutliernessRatio(4, metric=metric).fit(convert(X))
    assert_allclose(model.outlierness_, ratios(inner))
    assert_allclose(-model.score_samples(convert(X)), ratios(inner))
    assert_allclose(-model.score_samples(convert(new)), ratios(outer))


def test_too_many_neighbours_are_cut_with_a_warning():
    with pytest.warns(UserWarning, match="cut to 4"):
        assert OutliernessRatio().fit(blobs(5)).n_neighbors_ == 4


def test_cluster_scores_are_distances_or_log_densities():
    X = blobs()
    model = ClusterDetector(3, random_state=0).fit(X)
    assert_allclose(-model.score_samples(X), cdist(X, model.estimator_.cluster_centers_).min(1))
    mixture = model.set_params(method="mixture").fit(X).estimator_
    parts = zip(mixture.weights_, mixture.means_, mixture.covariances_, strict=True)
    density = sum(w * stats.multivariate_normal(mean, cov).pdf(X) for w, mean, cov in parts)
    assert_allclose(model.score_samples(X), np.log(density))


def test_a_far_row_is_denied_a_centre_of_its_own():
    X = np.vstack([blobs(), [1e4, 0, 0]])
    assert ClusterDetector(3, random_state=0).fit_predict(X)[-1] == -1
    assert ClusterDetector(3, min_cluster_size=1, random_state=0).fit_predict(X)[-1] == 1


@pytest.mark.parametrize("order", "CF")
@pytest.mark.parametrize("n_features", [3, 37])
def test_z_scores_are_right_in_any_layout_unit_and_origin(order, n_features):
    rows = np.random.default_rng(0).integers(1000, size=(700, n_features)).astype(float)
    expected = abs((rows - rows.mean(axis=0)) / rows.std(axis=0)).max(axis=1)
    rows[:, :3] = rows[:, :3] * [1e-170, 1e170, 1] + [0, 0, 2.0**33]
    rows = np.asarray(np.column_stack([rows, np.full(700, 0.1)]), order=order)
    assert_allclose(ZScoreDetector().fit(rows).score_samples(rows), -expected)


@pytest.mark.parametrize("kind", [OutliernessRatio, LocalOutlierFactor])
@pytest.mark.parametrize("mark", [1e30, 1e200, -np.finfo(np.float64).max])
@pytest.mark.parametrize("n_columns", [1, 3])
def test_a_mark_for_missing_data_spoils_no_other_rows_verdict(kind, mark, n_columns):
    rows = np.random.default_rng(0).normal(size=(102, 3))
    rows[100:, :n_columns] = mark
    assert_array_equal(kind().fit_predict(rows), [*kind().fit_predict(rows[:100]), -1, -1])


def test_a_wild_row_does_not_hide_a_row_beside_copies():
    rows = np.array([[0.0] * 6 + [1, 1e30]]).T
    assert_array_equal(OutliernessRatio(3).fit_predict(rows), [1] * 6 + [-1, -1])


@pytest.mark.parametrize("n_columns", [3, 20])
@pytest.mark.parametrize("scale", [1e-300, 1, 1e306])
def test_deviations_follow_the_weights_at_any_scale(n_columns, scale):
    rng = np.random.default_rng(0)
    rows, weights = rng.normal(size=(900, n_columns)), rng.integers(3, size=900)
    rows[:, 1], weights[0] = 0.1, 0
    repeated, rows = rows.repeat(weights, axis=0), rows * scale
    rows[0] = np.finfo(np.float64).max
    means, deviations = mean_and_deviation(rows, weights.astype(float))
    assert_allclose(means / scale, repeated.mean(axis=0))
    assert_allclose(deviations / scale, repeated.std(axis=0), atol=1e-13)
    assert deviations[1] == 0
