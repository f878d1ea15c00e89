import numpy as np
import pytest
from matplotlib.figure import Figure
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse, stats
from sklearn.datasets import make_blobs

from fastml.cluster import KMeans, choose_n_clusters

X, _ = make_blobs(600, n_features=6, centers=4, random_state=1)


@pytest.mark.parametrize("form", [np.asarray, sparse.csr_array])
@pytest.mark.parametrize("n_blobs", [2, 4, 7])
def test_both_rules_count_the_blobs_despite_constant_columns(form, n_blobs):
    rows, _ = make_blobs(600, n_features=6, centers=n_blobs, random_state=1)
    curve = choose_n_clusters(form(np.hstack([rows, np.ones((600, 40))])), random_state=0)
    assert curve.elbow == curve.best_by_bic == n_blobs


def test_the_criterion_is_that_of_the_gaussian_likelihood():
    curve = choose_n_clusters(X, [5, 2, 3], random_state=0)
    model = KMeans(3, n_init=3, random_state=0).fit(X)
    spread = np.sqrt(model.inertia_ / X.size)
    likelihood = stats.norm.logpdf(X, model.cluster_centers_[model.labels_], spread).sum()
    likelihood += np.log(np.bincount(model.labels_) / 600)[model.labels_].sum()
    assert_array_equal(curve.n_clusters, [2, 3, 5])
    assert curve.inertia[1] == model.inertia_
    assert curve.bic[1] == pytest.approx((3 * 6 + 2 + 1) * np.log(600) - 2 * likelihood)


def test_whole_weights_repeat_rows():
    doubled = choose_n_clusters(X, [1, 3, 4], sample_weight=2, random_state=0)
    assert_allclose(
        doubled.bic, choose_n_clusters(np.tile(X, (2, 1)), [1, 3, 4], random_state=0).bic
    )


@pytest.mark.filterwarnings("ignore:Number of distinct clusters")
@pytest.mark.parametrize("n_distinct", [1, 3])
def test_a_perfect_fit_is_chosen_with_the_fewest_clusters(n_distinct):
    curve = choose_n_clusters(np.tile(X[:n_distinct], (13, 1)), range(1, 7), random_state=0)
    assert curve.elbow == curve.best_by_bic == n_distinct


def test_the_plot_shows_both_curves_and_choices():
    curve, figure = choose_n_clusters(X, random_state=0), Figure()
    left, right = curve.plot(figure.subplots()), figure.axes[1]
    assert_array_equal(left.lines[0].get_ydata(), curve.inertia)
    assert_array_equal(right.lines[0].get_ydata(), curve.bic)
    assert [text.get_text() for text in right.get_legend().texts] == ["Elbow: 4", "Lowest BIC: 4"]


@pytest.mark.parametrize("counts", [5, [2, 3], [0, 1, 2], [1.5, 2, 3], [1, 2, 601]])
def test_unusable_counts_are_refused(counts):
    with pytest.raises(ValueError, match="n_clusters"):
        choose_n_clusters(X, counts)
