import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.datasets import make_blobs
from sklearn.metrics import adjusted_rand_score

from fastml.cluster import DBSCAN, AgglomerativeClustering, ConsensusClustering, KMeans


def combine(votes, **params):
    return ConsensusClustering(estimators="precomputed", random_state=0, **params).fit(votes)


def noisy_votes(error_rate):
    rng = np.random.default_rng(0)
    truth = rng.integers(4, size=300)
    is_wrong = rng.random((300, 15)) < error_rate
    return truth, np.where(is_wrong, rng.integers(4, size=is_wrong.shape), truth[:, None])


def test_the_consensus_is_better_than_any_of_its_clusterings():
    truth, votes = noisy_votes(0.35)
    assert max(adjusted_rand_score(truth, column) for column in votes.T) < 0.6
    assert adjusted_rand_score(truth, combine(votes).labels_) > 0.97


def test_the_names_of_clusters_change_nothing_even_when_there_is_no_structure():
    _, votes = noisy_votes(1)
    rng = np.random.default_rng(1)
    renumbered = np.column_stack([rng.permutation(99)[column] for column in votes.T])
    named = pd.DataFrame(renumbered).astype({0: str, 1: float, 2: "category"})
    for other in renumbered, named:
        assert_array_equal(combine(other).labels_, combine(votes).labels_)


def test_agreement_is_the_mean_co_association_with_the_rows_own_cluster():
    _, votes = noisy_votes(0.5)
    model = combine(votes, n_clusters=3)
    together = (votes[:, None] == votes).mean(axis=2)
    is_mate = model.labels_[:, None] == model.labels_
    assert_allclose(model.agreement_, together.mean(axis=1, where=is_mate))


def test_noise_stays_noise_and_rows_never_told_apart_stay_together():
    model = combine([[5, 1], [-1, -1], [5, 1], [2, -1]], n_clusters=3)
    assert_array_equal(model.labels_, [0, -1, 0, 1])
    assert_array_equal(model.agreement_, [1, 0, 1, 0.5])
    assert combine([[-1], [-1]]).n_clusters_ == 0


@pytest.mark.parametrize(
    "estimators", [None, KMeans(3), [KMeans(4), DBSCAN(1.0), AgglomerativeClustering(3)]]
)
def test_it_runs_the_clusterers_it_is_given(estimators):
    X, truth = make_blobs(200, centers=9 * np.eye(3), random_state=0)
    labels = ConsensusClustering(3, estimators=estimators, n_runs=4, random_state=0).fit_predict(X)
    assert adjusted_rand_score(truth, labels) == 1


@pytest.mark.parametrize(
    ("votes", "message"), [([0, 1], "column_stack"), ([[0], [np.nan]], "missing")]
)
def test_bad_labels_are_refused(votes, message):
    with pytest.raises(ValueError, match=message):
        combine(votes)
