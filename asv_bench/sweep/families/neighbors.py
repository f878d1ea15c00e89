"""Neighbour search and all that rests on it: DBSCAN, linkage and the outlier detectors.

Exact search among wide or sparse rows compares every pair, so those tables have fewer rows.
"""

from dataclasses import replace
from functools import partial

import numpy as np
from scipy.spatial.distance import pdist, squareform
from sklearn.base import clone
from sklearn.cluster import KMeans
from sklearn.mixture import GaussianMixture
from sklearn.neighbors import NearestNeighbors, kneighbors_graph
from sklearn.preprocessing import RobustScaler, StandardScaler

from asv_bench.benchmarks.common import find
from asv_bench.sweep.subject import Subject, estimator, function
from asv_bench.sweep.tables import FORMS

NARROW = {"columns": (3,), "forms": ("float64",)}
PAIRS = {"large": 10_000, "power": 2}
SOME_FORMS = {"columns": (10, 200), "forms": ("float64", "sparse")}
# scikit-learn's fit only keeps wide or sparse rows, where fastml's prepares the search.
FIRST_ANSWERS = {"fit and 100 queries": lambda m, t: clone(m).fit(t.X).kneighbors(t.X[:100])}
SEARCH = {"methods": ("kneighbors",), "more": FIRST_ANSWERS, **PAIRS}
WHOLE_MODEL = {"model_rows": 100_000, **NARROW}
PROBABILITIES = ("predict", "predict_proba")


def evenly_spaced(X):
    """Rescale so that a row has about ten others within a distance of 1, whatever the shape."""
    search = NearestNeighbors(algorithm="brute").fit(X[:10_000])
    k = max(round(10 * search.n_samples_fit_ / X.shape[0]), 1)
    return X / np.median(search.kneighbors(X[:50], k + 1)[0][:, -1])


def places(X):
    return np.tanh(X) * [1.5, 3]


def distances(X):
    return squareform(pdist(X))


def search(setting, params, **options):
    return estimator("neighbors.NearestNeighbors", setting, params=params, **SEARCH | options)


def by_radius(path, setting, params=None, **options):
    options = {"content": evenly_spaced, "model_rows": 100_000} | options
    return estimator(path, setting, params=params, **options)


def tree_calls(path, options, table):
    build, X = partial(find(path), table.X, **options), np.asarray(table.X)
    tree, few = build(), X[:100] + 0.1
    return {
        "build": build,
        "query one row": partial(tree.query, few[:1], 5),
        "query 100 rows": partial(tree.query, few, 5),
        "query": partial(tree.query, X, 5),
        "query_radius one row": partial(tree.query_radius, few[:1], 1.0),
        "query_radius": partial(tree.query_radius, X, 1.0, return_distance=True),
        "query_radius counts": partial(tree.query_radius, X, 2.0, count_only=True),
        "kernel_density": partial(tree.kernel_density, few, 1.0),
        "kernel_density wide": partial(tree.kernel_density, few, 30.0),
        "kernel_density compact": partial(tree.kernel_density, few, 3.0, "epanechnikov"),
        "two_point_correlation": partial(tree.two_point_correlation, few, np.linspace(0.5, 5, 20)),
    }


def tree(name, setting="", params=None, **options):
    path = f"neighbors.{name}"
    sides = (partial(tree_calls, f"{side}.{path}", params or {}) for side in ("fastml", "sklearn"))
    return Subject(path, *sides, setting, content=evenly_spaced, **options)


def agglomerative(setting, params=None, **options):
    return estimator("cluster.AgglomerativeClustering", setting, params=params, **options)


def along_graph(linkage):
    def calls(side, table):
        model = find(f"{side}.cluster.AgglomerativeClustering")
        graph = kneighbors_graph(table.X, 10)
        return {"fit": partial(model(linkage=linkage, connectivity=graph).fit, table.X)}

    sides = partial(calls, "fastml"), partial(calls, "sklearn")
    return Subject("cluster.AgglomerativeClustering", *sides, f"{linkage}, graph", **NARROW)


def linkage(method, peer="scipy.cluster.hierarchy.linkage", **options):
    options = {"columns": (3, 200), "forms": ("float64",), "large": 4_000, "power": 2} | options
    return function("cluster.linkage", lambda f, t: f(t.X, method), method, peer=peer, **options)


def condensed_calls(path, table):
    return {"call": partial(find(path), pdist(table.X), "average")}


def detector(name, setting, recipe, params=None, **options):
    """`recipe(X)` fits scikit-learn's parts, and returns the function that scores rows."""

    def calls(table):
        score = recipe(table.X[:3_000])
        return {
            "score_samples one row": partial(score, table.X[:1]),
            "score_samples": partial(score, table.X),
            "fit": partial(recipe, table.X),
        }

    options |= {"params": params, "peer": None, "methods": ("score_samples",)}
    return replace(estimator(f"outliers.{name}", setting, **options), peer=calls)


def z_score_recipe(scaler, X):
    model = scaler().fit(X)
    return lambda rows: -abs(model.transform(rows)).max(axis=1)


def kmeans_recipe(X):
    model = KMeans(8, random_state=0)
    model.offset_ = np.quantile(-model.fit_transform(X).min(axis=1), 0.1)
    return lambda rows: -model.transform(rows).min(axis=1)


def mixture_recipe(X):
    model = GaussianMixture(8, random_state=0).fit(X)
    model.offset_ = np.quantile(model.score_samples(X), 0.1)
    return model.score_samples


def ratio_recipe(X):
    model = NearestNeighbors(n_neighbors=20, n_jobs=-1).fit(X)
    spacings = model.kneighbors()[0].mean(axis=1)

    def score(rows):
        lengths, neighbors = model.kneighbors(rows)
        return -lengths.mean(axis=1) / spacings[neighbors].mean(axis=1)

    return score


SUBJECTS = [
    estimator("neighbors.KNeighborsClassifier", methods=PROBABILITIES, large=30_000),
    estimator("neighbors.KNeighborsClassifier", "narrow", methods=PROBABILITIES, **WHOLE_MODEL),
    estimator(
        "neighbors.KNeighborsClassifier",
        "by distance, 50 classes, k=100",
        params={"n_neighbors": 100, "weights": "distance"},
        classes=50,
        methods=PROBABILITIES,
        large=30_000,
        columns=(10, 200),
    ),
    estimator("neighbors.KNeighborsRegressor", "narrow", methods=("predict",), **WHOLE_MODEL),
    estimator(
        "neighbors.KNeighborsRegressor",
        "by distance",
        params={"weights": "distance"},
        methods=("predict",),
        **SOME_FORMS | PAIRS,
    ),
    search("many rows", {}, model_rows=100_000, large=100_000, columns=(10,)),
    search("many wide rows", {}, methods=(), large=100_000, columns=(200,), power=1),
    search("k=290", {"n_neighbors": 290}, **SOME_FORMS),
    search("cosine", {"metric": "cosine"}, **SOME_FORMS),
    search("manhattan", {"metric": "manhattan"}, **SOME_FORMS),
    search("chebyshev", {"metric": "chebyshev"}, columns=(3, 200)),
    search("p=1.5", {"p": 1.5}, columns=(3, 30), large=3_000),
    search("p=3", {"p": 3}, columns=(3, 30)),
    search("p=20", {"p": 20}, columns=(3, 30), large=3_000),
    search("weighted columns", {"metric_params": {"w": np.arange(1.0, 11)}}),
    search(
        "haversine", {"metric": "haversine"}, columns=(2,), content=places, large=100_000, power=1
    ),
    search("precomputed", {"metric": "precomputed"}, content=distances, large=3_000),
    by_radius(
        "neighbors.NearestNeighbors",
        "radius",
        methods=(),
        more={"radius_neighbors": lambda model, table: model.radius_neighbors(table.X)},
        **SOME_FORMS | PAIRS,
    ),
    by_radius("neighbors.RadiusNeighborsClassifier", "narrow", **NARROW),
    by_radius("neighbors.RadiusNeighborsRegressor", "narrow", {"weights": "distance"}, **NARROW),
    by_radius("neighbors.RadiusNeighborsTransformer", "narrow", **NARROW),
    estimator("neighbors.KNeighborsTransformer", "narrow", methods=("transform",), **WHOLE_MODEL),
    by_radius(
        "neighbors.NearestNeighbors",
        "graphs",
        methods=("kneighbors_graph", "radius_neighbors_graph"),
        **NARROW,
    ),
    function("neighbors.kneighbors_graph", lambda f, t: f(t.X, 10, n_jobs=-1), **NARROW),
    function(
        "neighbors.radius_neighbors_graph",
        lambda graph, table: graph(table.X, 1.0, n_jobs=-1),
        content=evenly_spaced,
        **NARROW,
    ),
    estimator("neighbors.LocalOutlierFactor", methods=(), **PAIRS),
    estimator(
        "neighbors.LocalOutlierFactor",
        "novelty",
        params={"novelty": True},
        methods=("predict", "decision_function", "score_samples"),
        **NARROW,
    ),
    estimator("neighbors.NearestCentroid", classes=5, forms=FORMS[:2] + FORMS[3:]),
    # scikit-learn makes sparse rows dense, so wider ones would not fit in memory.
    estimator("neighbors.NearestCentroid", "sparse", forms=("sparse",), columns=(10, 50)),
    estimator(
        "neighbors.NearestCentroid",
        "manhattan, shrunken, 50 classes",
        params={"metric": "manhattan", "shrink_threshold": 0.2},
        classes=50,
        columns=(10, 200),
    ),
    tree("KDTree", columns=(3,), forms=("float64", "float32")),
    tree("KDTree", "manhattan", {"metric": "manhattan"}, **NARROW),
    tree("BallTree", columns=(30,), forms=("float64",), **PAIRS),
    estimator("cluster.DBSCAN", params={"eps": 1.0}, content=evenly_spaced, **PAIRS),
    by_radius("cluster.DBSCAN", "narrow, weights", {"eps": 1.0}, weighted=True, **NARROW),
    by_radius("cluster.DBSCAN", "weights", {"eps": 1.0}, weighted=True, **SOME_FORMS | PAIRS),
    by_radius("cluster.DBSCAN", "p=3", {"eps": 1.0, "metric": "minkowski", "p": 3}, **NARROW),
    estimator(
        "cluster.DBSCAN", "cosine", params={"eps": 0.2, "metric": "cosine"}, **SOME_FORMS | PAIRS
    ),
    estimator(
        "cluster.DBSCAN",
        "precomputed",
        params={"eps": 1.5, "metric": "precomputed"},
        content=distances,
        large=3_000,
        power=2,
    ),
    function("cluster.dbscan", lambda f, t: f(t.X, 1.0), content=evenly_spaced, **NARROW),
    # The peers of linkage hold all distances, as fastml's complete and average linkages do.
    agglomerative("", large=4_000, power=2),
    agglomerative("single", {"linkage": "single"}, **NARROW),
    agglomerative("single, wide", {"linkage": "single"}, columns=(200,), large=4_000, power=2),
    agglomerative("average, cosine", {"linkage": "average", "metric": "cosine"}, **PAIRS),
    agglomerative(
        "complete, precomputed",
        {"linkage": "complete", "metric": "precomputed"},
        content=distances,
        large=3_000,
        power=2,
    ),
    *map(along_graph, ["ward", "average", "single"]),
    *map(linkage, ["complete", "centroid"]),
    linkage("ward", "fastcluster.linkage_vector", large=100_000, power=1, columns=(3,)),
    Subject(
        "cluster.linkage",
        partial(condensed_calls, "fastml.cluster.linkage"),
        partial(condensed_calls, "scipy.cluster.hierarchy.linkage"),
        "condensed",
        large=4_000,
        power=2,
        **NARROW,
    ),
    detector("ZScoreDetector", "", partial(z_score_recipe, StandardScaler)),
    detector("ZScoreDetector", "robust", partial(z_score_recipe, RobustScaler), {"robust": True}),
    detector("ClusterDetector", "", kmeans_recipe),
    detector("ClusterDetector", "mixture", mixture_recipe, {"method": "mixture"}),
    detector("OutliernessRatio", "narrow", ratio_recipe, **NARROW),
    detector("OutliernessRatio", "wide", ratio_recipe, **SOME_FORMS | PAIRS),
]
