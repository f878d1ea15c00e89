"""k-means, k-medoids, and what is built on them."""

from dataclasses import replace

import numpy as np
from sklearn.metrics import (
    pairwise_distances,
    pairwise_distances_argmin,
    pairwise_distances_argmin_min,
)
from sklearn.preprocessing import OneHotEncoder, normalize

from asv_bench.benchmarks.common import find
from asv_bench.sweep.subject import estimator, function

STEPS = {"max_iter": 10}
RANDOM_STARTS = STEPS | {"init": "random", "n_init": 3}
SCORE = {"score": lambda model, table: model.score(table.X)}
STREAM = {"partial_fit": lambda model, table: model.partial_fit(table.X)}
BOTH = {"columns": (10, 200), "forms": ("float64", "sparse")}
NARROW = {"columns": (10,), "forms": ("float64",)}


def spherical_recipe(table):
    """The usual stand-in for spherical k-means: plain k-means of rows of unit length."""
    model = find("sklearn.cluster.KMeans")(random_state=0, **STEPS)
    model.fit(normalize(table.X[:3000]))
    return {
        "predict": lambda: model.predict(normalize(table.X)),
        "transform": lambda: model.transform(normalize(table.X)),
        "fit": lambda: model.fit(normalize(table.X)),
    }


def medoids(setting="", n_clusters=8, metric="euclidean", **options):
    """The peer is the kmedoids package's FasterPAM. Time is quadratic, so the rows are fewer."""

    def peer(table):
        X, faster_pam = table.X, find("kmedoids.fasterpam")
        centers, row = X[:n_clusters], X[:1]
        return {
            "predict one row": lambda: pairwise_distances_argmin(row, centers, metric=metric),
            "predict": lambda: pairwise_distances_argmin(X, centers, metric=metric),
            "score": lambda: -pairwise_distances_argmin_min(X, centers, metric=metric)[1].sum(),
            "transform": lambda: pairwise_distances(X, centers, metric=metric),
            "fit": lambda: faster_pam(
                pairwise_distances(X, metric=metric), n_clusters, random_state=0
            ),
        }

    params = {"n_clusters": n_clusters, "metric": metric}
    options |= {"large": 4000, "power": 2, "model_rows": 300, "more": SCORE}
    return replace(estimator("cluster.KMedoids", setting, params=params, **options), peer=peer)


def fit_each_count(kind, table):
    return [kind(k, n_init=1, random_state=0).fit(table.X).inertia_ for k in (2, 3, 4)]


def consensus_recipe(table):
    kind = find("sklearn.cluster.KMeans")

    def fit():
        runs = np.column_stack([kind(random_state=seed).fit_predict(table.X) for seed in range(3)])
        return kind(n_init=2, tol=0, random_state=0).fit(OneHotEncoder().fit_transform(runs))

    return {"fit": fit}


SUBJECTS = [
    estimator("cluster.KMeans", params=STEPS, more=SCORE),
    estimator("cluster.KMeans", "weights", params=STEPS, weighted=True, methods=()),
    estimator("cluster.KMeans", "2 clusters", params=STEPS | {"n_clusters": 2}, **BOTH),
    estimator("cluster.KMeans", "100 clusters", params={"n_clusters": 100, "max_iter": 3}, **BOTH),
    estimator("cluster.KMeans", "random starts", params=RANDOM_STARTS, methods=()),
    estimator("cluster.KMeans", "elkan", params={"algorithm": "elkan"}, methods=()),
    replace(
        estimator("cluster.KMeans", "cosine", params=STEPS | {"metric": "cosine"}, **BOTH),
        peer=spherical_recipe,
    ),
    estimator("cluster.MiniBatchKMeans", more=SCORE | STREAM),
    estimator(
        "cluster.MiniBatchKMeans",
        "weights, tol",
        params={"tol": 1e-4},
        weighted=True,
        methods=(),
        **BOTH,
    ),
    estimator(
        "cluster.MiniBatchKMeans",
        "100 clusters",
        params={"n_clusters": 100, "max_iter": 1},
        methods=(),
        **BOTH,
    ),
    medoids(),
    medoids("manhattan", metric="manhattan", **BOTH),
    medoids("cosine", metric="cosine", **BOTH),
    medoids("100 clusters", n_clusters=100),
    function("cluster.k_means", lambda call, table: call(table.X, 8, random_state=0), **NARROW),
    function(
        "cluster.kmeans_plusplus",
        lambda call, table: call(table.X, 8, random_state=0),
        forms=("float64", "float32", "sparse"),
    ),
    function(
        "cluster.choose_n_clusters",
        lambda call, table: call(table.X, (2, 3, 4), n_init=1, random_state=0),
        peer="sklearn.cluster.KMeans",
        peer_call=fit_each_count,
        **BOTH,
    ),
    replace(
        estimator("cluster.ConsensusClustering", params={"n_runs": 3, "n_init": 2}, columns=(10,)),
        peer=consensus_recipe,
    ),
]
