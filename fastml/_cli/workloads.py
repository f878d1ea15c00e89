"""Small jobs that between them call every kernel with the types that users' data brings."""

import contextlib
import inspect
import pickle
import warnings
from collections.abc import Callable, Iterator
from itertools import product
from typing import Any

import numpy as np
from scipy import sparse

import fastml
from fastml._algorithms.blockwise.least_squares import column_moments
from fastml._protocol.ecosystem import get_tags, is_regressor
from fastml._protocol.estimator import Estimator

# Dask runs the kernels of the others, and one that `_frames` reaches.
FAMILIES = [name for name in fastml._FAMILIES if name != "dask"]

_METHODS = [
    "predict",
    "predict_proba",
    "decision_function",
    "score_samples",
    "transform",
    "apply",
    "kneighbors",
    "radius_neighbors",
    "predict_quantiles",
    "decision_path",
]
_SMALL = [(100, 4)]
# Some drivers choose their method by the shape of the data. These estimators meet all of them.
_SHAPES = [*_SMALL, (4000, 3), (2500, 30), (1200, 300), (150, 3000)]
_BY_SHAPE = {
    "AgglomerativeClustering",
    "KMeans",
    "KNeighborsClassifier",
    "Lasso",
    "LinearDiscriminantAnalysis",
    "LinearSVC",
    "LogisticRegression",
    "PCA",
    "RandomForestClassifier",
    "RandomForestRegressor",
    "Ridge",
    "SVC",
    "SpectralEmbedding",
}
# These cut a fit short without changing which kernels it calls.
_BRIEF = {
    "max_iter": 3,
    "n_estimators": 2,
    "n_steps": 2,
    "n_init": 1,
    "n_components": 2,
    "random_state": 0,
}
# Where a default does not suit these small tables.
_NEEDS: dict[str, dict[str, Any]] = {
    "ConvNetClassifier": {"layers": [("conv", 2, 1)]},
    "LinearDiscriminantAnalysis": {"n_components": 1},
    "SparseCoder": {"dictionary": np.eye(4)},
    "TSNE": {"max_iter": 250},
}

# Besides its defaults, an estimator is run with each of the settings that have their own kernels.
_TREE: list[dict[str, Any]] = [{"min_samples_leaf": 2}, {"max_leaf_nodes": 9}, {"ccp_alpha": 0.01}]
_VARIANTS: dict[str, list[dict[str, Any]]] = {
    "DecisionTreeClassifier": [*_TREE, {"criterion": "entropy"}, {"categorical_features": [0]}],
    "DecisionTreeRegressor": [*_TREE, {"criterion": "poisson"}, {"criterion": "absolute_error"}],
    "RandomForestClassifier": [{"criterion": "entropy"}, {"class_weight": "balanced"}],
    "AgglomerativeClustering": [
        *({"linkage": linkage} for linkage in ("single", "average", "centroid")),
        {"connectivity": lambda X: fastml.neighbors.kneighbors_graph(X, 9)},
    ],
    "NMF": [{"solver": "mu", "beta_loss": "kullback-leibler"}],
    "KMeans": [{"n_clusters": 70}, {"metric": "cosine"}],
    "KernelRidge": [{"kernel": "rbf"}, {"kernel": "chi2"}],
    "LabelPropagation": [{"kernel": "knn"}],
    "LinearSVC": [{"loss": "hinge", "max_iter": 40, "tol": 1e-12}, {"penalty": "l1"}],
    "LogisticRegression": [{"l1_ratio": 1}],
    "NearestNeighbors": [{"metric": "cosine"}, {"metric": "manhattan"}],
    "SpectralClustering": [
        {"affinity": "nearest_neighbors", "assign_labels": "sweep", "n_components": None}
    ],
    "SVC": [{"kernel": "linear"}, {"kernel": "poly"}, {"probability": True}],
}


def run_workload(family: str) -> None:
    """Use each estimator and function of a public module."""
    module = getattr(fastml, family)
    with warnings.catch_warnings(action="ignore"):
        for name in module.__all__:
            member: Any = getattr(module, name)
            if name in _JOBS:
                _JOBS[name](member)
            elif hasattr(member, "fit"):
                _exercise(member)


def _tables(shapes: list[tuple[int, int]], takes_sparse: bool) -> Iterator[tuple[Any, np.ndarray]]:
    """Yield X in each shape and form, with two classes and with three."""
    rng = np.random.default_rng(0)
    for shape, dtype, n_classes in product(shapes, (np.float64, np.float32), (2, 3)):
        y = np.arange(shape[0]) % n_classes
        X = (rng.random(shape) + 0.7 * y[:, None]).astype(dtype)
        X[:, 0] = X[:, 0].round()
        yield X, y
        if takes_sparse:
            mostly_zero = X * (rng.random(shape) < 4 / shape[1])
            yield from ((sparse.csr_array(mostly_zero), y), (mostly_zero, y))


def _exercise(kind: type[Estimator]) -> None:
    name, accepted = kind.__name__, inspect.signature(kind).parameters
    brief = {parameter: value for parameter, value in _BRIEF.items() if parameter in accepted}
    for settings in {}, *_VARIANTS.get(name, []):
        model = kind(**brief | _NEEDS.get(name, {}) | settings)
        shapes = _SHAPES if name in _BY_SHAPE else _SMALL
        for X, y in _tables(shapes, get_tags(model).input_tags.sparse):
            # A setting may refuse a form of data, as chi2 does sparse rows: no kernel is missed.
            with contextlib.suppress(TypeError, ValueError):
                model.fit(X, y + 0.5 if is_regressor(model) else y)
                for method, rows in product(_METHODS, (X[:1], X)):
                    if hasattr(model, method):
                        getattr(model, method)(rows)
                if hasattr(model, "score"):
                    model.score(X, y)


def _trees(kind: type[Estimator]) -> None:
    _exercise(kind)
    for X, y in _tables(_SMALL, takes_sparse=False):
        kind().fit(X, y).prune(X, y).cost_complexity_pruning_path(X, y)
        kind(monotonic_cst=[1, 0, 0, 0]).fit(X, y % 2)


def _forests(kind: type[Estimator]) -> None:
    _exercise(kind)
    for X, y in _tables(_SMALL, takes_sparse=False):  # large leaves are packed for storing
        pickle.loads(pickle.dumps(kind(9, max_depth=1).fit(X, y + X[:, 1]))).predict_quantiles(X)


def _factors(kind: type[Estimator]) -> None:
    _exercise(kind)
    for X, _ in _tables(_SMALL, takes_sparse=False):
        kind(2, max_iter=3).fit(np.where(X > 1.5, np.nan, X))
    for k, dtype in (32, np.float32), (4, np.float32), (4, np.float64):
        kind(k, max_iter=2).fit(np.random.default_rng(0).random((8000, 300), dtype))


def _frames(kind: type[Estimator]) -> None:
    _exercise(kind)
    for X, y in _tables([(2500, 4)], takes_sparse=False):  # a data frame is in Fortran order
        kind().fit(X, y).predict(np.asfortranarray(X))
        column_moments(np.asfortranarray(X), np.ones(len(X)), None)


def _centres(kind: type[Estimator]) -> None:
    _exercise(kind)
    for dtype in np.float64, np.float32:  # too many rows for the seeding to pack
        kind(2, max_iter=1).fit(np.random.default_rng(0).random((1_100_000, 16), dtype))


def _search_tree(kind: type) -> None:
    for X, _ in _tables(_SMALL, takes_sparse=False):
        kind(X).query(X, k=3)


def _graphs(function: Callable[..., object]) -> None:
    line = sparse.diags_array([1.0, 1.0], offsets=[-1, 1], shape=(80, 80))
    random = sparse.random_array((3000, 3000), density=0.003, rng=0)
    for graph in line, sparse.kronsum(line, line), random + random.T:
        function(graph)


def _baskets(association_rules: Callable[..., object]) -> None:
    association_rules(fastml.association.frequent_itemsets([[1, 2], [1, 3]], min_support=0.5))


def _words(all_pairs: Callable[..., object]) -> None:
    sequence = fastml.sequence
    for measure, length in product((sequence.edit_distance, sequence.local_alignment), (2, 200)):
        all_pairs(["ab" * length, "ba" * length], measure=measure)
        measure("ab" * length, "ba" * length, return_alignment=True)
    for a, substitution in product(("ab" * 800, ["a", "b"] * 800), (1, 0.5)):
        sequence.edit_distance(a, "cd" * 800, substitution=substitution)


def _chain(kind: Any) -> None:
    chain = kind().fit([[0, 1, 1, 0]])
    chain.score([[0, 1]])
    chain.sample(3)
    chain.most_probable_path(3)


def _pairs(kind: Any) -> None:
    pairs = np.random.default_rng(0).integers(20, size=(100, 2))
    model = kind().fit(pairs, np.ones(len(pairs)))
    model.recommend(pairs[0, 0])
    model.predict(pairs)


def _generator(kind: Any) -> None:
    for X, _ in _tables(_SMALL, takes_sparse=False):
        kind(n_steps=2).fit(X).sample()


def _no_kernels(member: object) -> None:
    """Do nothing: it has no kernels of its own."""


# What takes something other than a table, or has more to it than the methods above.
_JOBS: dict[str, Callable[[Any], None]] = {
    "BeliefNetwork": _no_kernels,
    "MinimumRiskClassifier": _no_kernels,
    "DecisionTreeClassifier": _trees,
    "DecisionTreeRegressor": _trees,
    "GAN": _generator,
    "ItemToItem": _pairs,
    "MatrixFactorization": _pairs,
    "KDTree": _search_tree,
    "LinearRegression": _frames,
    "KMeans": _centres,
    "MarkovChain": _chain,
    "NMF": _factors,
    "RandomForestRegressor": _forests,
    "all_pairs": _words,
    "association_rules": _baskets,
    "pagerank": _graphs,
    "spectral_bisection": _graphs,
}
