"""Neighbours from the whole matrix of distances, each computed from its definition."""

import numpy as np


def minkowski(queries, X, p=2, boxsize=None):
    gaps = abs(queries[:, None].astype(float) - X[None].astype(float))
    if boxsize is not None:
        gaps = np.minimum(gaps % boxsize, boxsize - gaps % boxsize)
    if p == np.inf:
        return gaps.max(axis=2)
    total = (gaps**p).cumsum(axis=2)[:, :, -1]  # in order, unlike sum
    return np.sqrt(total) if p == 2 else total ** (1 / p)


def cosine(queries, X):
    lengths = np.outer(np.linalg.norm(queries, axis=1), np.linalg.norm(X, axis=1))
    return 1 - queries @ X.T / lengths


def haversine(queries, X):
    (lat1, lon1), (lat2, lon2) = queries.T[:, :, None], X.T[:, None]
    across = np.cos(lat1) * np.cos(lat2) * np.sin((lon1 - lon2) / 2) ** 2
    return 2 * np.arcsin(np.sqrt(np.sin((lat1 - lat2) / 2) ** 2 + across))


def k_nearest(matrix, k):
    rows = np.argsort(matrix, axis=1, kind="stable")[:, :k]
    return np.take_along_axis(matrix, rows, axis=1), rows
