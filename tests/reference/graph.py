"""Graphs to test on, and slow, obvious twins of the graph algorithms."""

import numpy as np
from scipy import linalg, sparse
from scipy.spatial import KDTree
from scipy.spatial.distance import cdist


def joined(heads, tails, weights, n):
    half = sparse.csr_array((weights * np.ones(len(heads)), (heads, tails)), shape=(n, n))
    return half + half.T


def grid(*shape, decades=0):
    """Return a lattice whose weights span so many orders of magnitude."""
    numbers = np.arange(np.prod(shape)).reshape(shape)
    heads, tails = (
        np.concatenate([np.delete(numbers, end, axis).ravel() for axis in range(len(shape))])
        for end in (-1, 0)
    )
    weights = 10 ** np.random.default_rng(0).uniform(-decades, 0, len(heads))
    return joined(heads, tails, weights, numbers.size)


def star(n):
    return joined(np.zeros(n - 1, int), np.arange(1, n), 1, n)


def hypercube(dimension):
    return grid(*[2] * dimension)


def cliques(sizes, bridges):
    """Return complete graphs in a row, each joined to the next by one edge."""
    ends = np.cumsum(sizes)[:-1]
    blocks = sparse.block_diag([1 - np.eye(size) for size in sizes], "csr")
    return sparse.csr_array(blocks + joined(ends - 1, ends, np.array(bridges), sum(sizes)))


def expander(n):
    tails = np.random.default_rng(0).integers(n, size=4 * n)
    return joined(np.arange(n).repeat(4), tails, 1, n)


def power_law(n, edges_each):
    heads = np.arange(1, n).repeat(edges_each)
    tails = heads * np.random.default_rng(0).random(len(heads)) ** 3
    return joined(heads, tails.astype(int), 1, n)


def neighbours(n, n_features):
    X = np.random.default_rng(0).random((n, n_features))
    return joined(np.arange(n).repeat(8), KDTree(X).query(X, 8)[1].ravel(), 0.5, n)


def rbf(n, n_features, gamma):
    X = np.random.default_rng(0).uniform(0, 8, (n, n_features))
    return np.exp(-gamma * cdist(X, X, "sqeuclidean"))


def dense(A):
    return A.toarray() if sparse.issparse(A) else np.asarray(A, float)


def degrees(A):
    return A.sum(axis=1) - A.diagonal()


def laplacian(A):
    A = dense(A)
    return np.diag(A.sum(axis=1)) - A


def eigenvalues(A, masses, count):
    return linalg.eigvalsh(laplacian(A), np.diag(masses), subset_by_index=(0, count - 1))


def energy(A, vector):
    """Return v'Lv, without cancellation."""
    edges = sparse.triu(A).tocoo()
    return edges.data @ (vector[edges.row] - vector[edges.col]) ** 2


def sweep_profile(A, vector, masses, criterion):
    A, order = dense(A), np.argsort(vector, kind="stable")
    combine = np.multiply if criterion == "sparsity" else min
    sides = [(order[:k], order[k:]) for k in range(1, len(A))]
    return np.array(
        [A[np.ix_(a, b)].sum() / combine(masses[a].sum(), masses[b].sum()) for a, b in sides]
    )


def pagerank(A, damping, restart):
    A, restart = dense(A), restart / restart.sum()
    walk = np.array([row / row.sum() if row.any() else restart for row in A])
    return np.linalg.solve(np.eye(len(A)) - damping * walk.T, (1 - damping) * restart)
