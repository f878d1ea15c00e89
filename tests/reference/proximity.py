"""DBSCAN and linkage from their definitions, on a full matrix of distances."""

import numpy as np
from scipy.sparse.csgraph import connected_components
from scipy.spatial.distance import cdist


def dbscan_labels(distances, eps, min_samples, weights=None):
    """Return the labels and the core rows."""
    weights = np.ones(len(distances)) if weights is None else weights
    near = distances <= eps
    cores = np.flatnonzero((near @ weights >= min_samples) & (weights != 0))
    n_clusters, clusters = connected_components(near[np.ix_(cores, cores)])
    lowest = np.where(near[:, cores], clusters, n_clusters).min(axis=1, initial=n_clusters)
    return np.where(lowest == n_clusters, -1, lowest), cores


def assert_greedy(merges, X, method):
    """Check that each merge joins two closest clusters at their distance, whatever the ties."""
    n = len(X)
    between, sizes, means = cdist(X, X), np.ones(n), X.astype(float)
    np.fill_diagonal(between, np.inf)
    places = list(range(n))
    for first, second, height, size in merges:
        a, b = places[int(first)], places[int(second)]
        assert abs(between[a, b] - height) < 1e-9
        assert height < between.min() + 1e-9
        assert size == sizes[a] + sizes[b]
        means[a] = (sizes[a] * means[a] + sizes[b] * means[b]) / size
        apart = np.linalg.norm(means - means[a], axis=1)
        row = {
            "single": np.minimum(between[a], between[b]),
            "complete": np.maximum(between[a], between[b]),
            "average": (sizes[a] * between[a] + sizes[b] * between[b]) / size,
            "centroid": apart,
            "ward": apart * np.sqrt(2 * size * sizes / (size + sizes)),
        }[method]
        sizes[a], sizes[b] = size, 0
        between[a] = between[:, a] = np.where(sizes > 0, row, np.inf)
        between[b] = between[:, b] = between[a, a] = np.inf
        places.append(a)
