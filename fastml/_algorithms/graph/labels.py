"""From eigenvectors to cluster labels."""

import numpy as np
from scipy import linalg, sparse

from fastml._runtime.blas import single_threaded_blas

_MOST_ROTATIONS = 30


def unit_length(rows: np.ndarray) -> np.ndarray:
    """Return the rows scaled to unit length. The constant vector keeps each from being zero."""
    return rows / np.linalg.norm(rows, axis=1, keepdims=True)


@single_threaded_blas()
def pivoted_labels(vectors: np.ndarray) -> np.ndarray:
    """Label by the axes nearest to the rows that pivoted QR picks (Damle and others, 2019)."""
    pivots = linalg.qr(vectors.T, mode="r", pivoting=True)[1][: vectors.shape[1]]
    return abs(vectors @ _nearest_rotation(vectors[pivots].T)).argmax(axis=1)


@single_threaded_blas()
def rotated_labels(vectors: np.ndarray, seed: int) -> np.ndarray:
    """Label by the nearest axis, and turn the axes to fit, until settled (Yu and Shi, 2003)."""
    rows = unit_length(vectors / np.linalg.norm(vectors, axis=0))
    n, count = rows.shape
    axes, overlaps = [rows[np.random.RandomState(seed).randint(n)]], np.zeros(n)
    while len(axes) < count:
        overlaps += abs(rows @ axes[-1])
        axes.append(rows[overlaps.argmin()])
    labels = (rows @ np.transpose(axes)).argmax(axis=1)
    for _ in range(_MOST_ROTATIONS):
        members = sparse.csc_array((np.ones(n), labels, np.arange(n + 1)), shape=(count, n))
        before, labels = labels, (rows @ _nearest_rotation((members @ rows).T)).argmax(axis=1)
        if np.array_equal(labels, before):
            break
    return labels


def _nearest_rotation(matrix: np.ndarray) -> np.ndarray:
    left, _, right = np.linalg.svd(matrix)
    return left @ right
