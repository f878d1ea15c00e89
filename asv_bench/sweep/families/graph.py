"""Graph methods.

A dense affinity costs the square of the rows, so those get fewer. So do neighbours in ten
dimensions, whose search costs nearly that, and whose graph scikit-learn factorises.
"""

from dataclasses import replace
from functools import lru_cache, partial

import numpy as np
from scipy import sparse
from scipy.sparse import csgraph, linalg

from asv_bench.benchmarks import graph as graphs
from asv_bench.benchmarks.common import find
from asv_bench.sweep.subject import Subject, estimator

dense = partial(estimator, large=2_000, model_rows=1_000, power=2)
NEIGHBOURS = {"affinity": "nearest_neighbors"}


@lru_cache(maxsize=2)
def graph_for(make, n_vertices):
    A = make(n_vertices)
    return A, A.sum(axis=1)


def on_graph(path, make, call, peer_call, **options):
    """Return the subject of `call(function, A, degrees)`, on a graph with the table's rows."""

    def ours(table):
        return {"call": partial(call, find(f"fastml.{path}"), *graph_for(make, len(table.y)))}

    def peer(table):
        return {"call": partial(peer_call, *graph_for(make, len(table.y)))}

    return Subject(path, ours, peer, make.__name__, columns=(10,), forms=("float64",), **options)


def scipy_fiedler(A, degrees):
    laplacian = csgraph.laplacian(A, normed=True).tocsc()
    # A factor would fill in on a graph with hubs.
    how = {"which": "SA"} if degrees.max() > 50 else {"sigma": -1e-9}
    return linalg.eigsh(laplacian, 2, tol=1e-7, **how)[1][:, 1] / np.sqrt(degrees)


def numpy_sweep(A, degrees, vector):
    order = np.argsort(vector)
    earlier = sparse.tril(A[order][:, order]).sum(axis=1)
    cuts, inside = np.cumsum([degrees[order] - 2 * earlier, degrees[order]], axis=1)[:, :-1]
    return (cuts / inside / (degrees.sum() - inside)).argmin()


def power_iteration(A, degrees):
    n, shares = len(degrees), 0.85 / degrees
    before, ranks = np.zeros(n), np.full(n, 1 / n)
    while abs(ranks - before).sum() * 0.85 / 0.15 > 1e-6:
        before, ranks = ranks, A.T @ (shares * ranks) + 0.15 / n
    return ranks


def like_scikit_learn(path, make, **params):
    def call(function, A, degrees):
        return function(A, random_state=0, **params)

    return on_graph(path, make, call, lambda *graph: call(find(f"sklearn.{path}"), *graph))


def diffusion(name, setting="", classes=3, **options):
    """Return the subject of a fit in which only every tenth row keeps its label."""
    subject = estimator(f"semi_supervised.{name}", setting, classes=classes, **options)

    def hiding(calls, table):
        return calls(table._replace(y=np.where(np.arange(len(table.y)) % 10, -1, table.y)))

    return replace(subject, ours=partial(hiding, subject.ours), peer=partial(hiding, subject.peer))


def clustering(setting, **params):
    return estimator(
        "cluster.SpectralClustering", setting, params=NEIGHBOURS | params, large=10_000
    )


RBF = {"large": 2_000, "model_rows": 1_000, "power": 2, "methods": ("predict_proba",)}
KNN = {"params": {"kernel": "knn"}, "large": 30_000, "power": 1.5}  # a search in 10 dimensions

SUBJECTS = [
    on_graph("graph.fiedler_vector", graphs.neighbours, lambda f, *graph: f(*graph), scipy_fiedler),
    on_graph("graph.fiedler_vector", graphs.social, lambda f, *graph: f(*graph), scipy_fiedler),
    on_graph("graph.pagerank", graphs.neighbours, lambda f, A, _: f(A), power_iteration),
    on_graph("graph.pagerank", graphs.social, lambda f, A, _: f(A), power_iteration),
    on_graph(
        "graph.sweep_cut",
        graphs.social,
        lambda f, A, degrees: f(A, np.sin(np.arange(len(degrees))), degrees),
        lambda A, degrees: numpy_sweep(A, degrees, np.sin(np.arange(len(degrees)))),
    ),
    on_graph(
        "graph.spectral_bisection",
        graphs.grid,
        lambda f, *graph: f(*graph),
        lambda *graph: numpy_sweep(*graph, scipy_fiedler(*graph)),
    ),
    like_scikit_learn("cluster.spectral_clustering", graphs.neighbours, n_clusters=8),
    like_scikit_learn("manifold.spectral_embedding", graphs.neighbours),
    like_scikit_learn("manifold.spectral_embedding", graphs.grid, n_components=40),
    dense("cluster.SpectralClustering"),
    dense("cluster.SpectralClustering", "smooth rbf", params={"gamma": 0.05}),
    clustering("neighbours"),
    clustering("neighbours, 50 clusters", n_clusters=50, assign_labels="cluster_qr"),
    clustering("neighbours, discretize", assign_labels="discretize"),
    estimator(
        "cluster.SpectralClustering",
        "neighbours, sweep",
        params=NEIGHBOURS | {"assign_labels": "sweep"},
        peer_params=NEIGHBOURS,
        large=10_000,
    ),
    dense("manifold.SpectralEmbedding"),
    dense("manifold.SpectralEmbedding", "rbf", params={"affinity": "rbf"}),
    estimator(
        "manifold.SpectralEmbedding",
        "15 neighbours",
        params={"n_neighbors": 15},
        large=30_000,
        power=1.5,
    ),
    diffusion("LabelPropagation", params={"max_iter": 100}, **RBF),
    diffusion("LabelPropagation", "gamma=1, 10 classes", 10, params={"gamma": 1}, **RBF),
    diffusion("LabelPropagation", "knn", **KNN),
    diffusion("LabelSpreading", **RBF),
    diffusion("LabelSpreading", "knn, 30 classes", 30, **KNN),
]
