"""k-means as the textbooks give it."""

import numpy as np


def squared_distances(X, centers):
    return ((X[:, None].astype(np.float64) - centers.astype(np.float64)) ** 2).sum(axis=2)


def lloyd(X, weights, centers, max_iter, spherical=False):
    """Return the centres, labels and iterations. An empty cluster takes the farthest row."""
    centers, n_iter = centers.astype(X.dtype), 0
    while n_iter < max_iter:
        n_iter += 1
        distances = squared_distances(X, centers)
        labels, costs = distances.argmin(axis=1), distances.min(axis=1) * (weights > 0)
        empty = np.setdiff1d(np.arange(len(centers)), labels[weights > 0])
        for cluster, row in zip(empty, np.argsort(-costs, kind="stable"), strict=False):
            if costs[row] > 0:
                labels[row] = cluster
        before = centers.copy()
        for cluster in np.unique(labels[weights > 0]):
            inside = labels == cluster
            mean = np.average(X[inside].astype(np.longdouble), axis=0, weights=weights[inside])
            centers[cluster] = mean / np.sqrt(mean @ mean) if spherical else mean
        if np.array_equal(centers, before):
            break
    return centers, squared_distances(X, centers).argmin(axis=1), n_iter
