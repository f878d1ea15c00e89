"""fastml.dask, on Dask's threads, with the blocks in memory.

A large fit is set beside scikit-learn's on the same rows in one array. On 300 rows the time is all
the scheduler's, so the peer is dask-ml's estimator, where it has one. Lazy answers are set beside
those that dask-ml's wrapper gets from scikit-learn's model.
"""

from functools import partial

import numpy as np

from asv_bench.benchmarks.common import find
from asv_bench.sweep.subject import SMALL, Subject

N_BLOCKS = 4
MODEL_ROWS = 3000
METHODS = "predict", "transform"
FOREST = {"n_estimators": 8, "max_depth": 12, "max_features": "sqrt", "random_state": 0}


def in_blocks(data):
    size = -(-data.shape[0] // N_BLOCKS)
    if hasattr(data, "columns"):
        return find("dask.dataframe.from_pandas")(data, chunksize=size).persist()
    # Without a name, Dask would hash the data.
    return find("dask.array.from_array")(
        data, (size, *data.shape[1:]), name=False, asarray=False
    ).persist()


def computed(method, X):
    return find("dask.compute")(method(X))


def wrapped(model):
    return find("dask_ml.wrappers.ParallelPostFit")(model)


def answers(model, table, made_lazy=lambda model: model):
    """Time the first of the lazy methods: the others take the same road."""
    name = next(name for name in METHODS if hasattr(model, name))
    return {name: partial(computed, getattr(made_lazy(model), name), in_blocks(table.X))}


def blockwise(voting):
    """dask-ml's forest: a small one for each block."""

    def new(**params):
        kind = find(f"sklearn.ensemble.RandomForest{voting}")
        forest = kind(**params | {"n_estimators": params["n_estimators"] // N_BLOCKS})
        options = {"classes": [0, 1]} if voting == "Classifier" else {}
        return find(f"dask_ml.ensemble.BlockwiseVoting{voting}")(forest, **options)

    return new


def dask_ml(path, **own):
    return lambda **params: find(f"dask_ml.{path}")(**own or params)


def estimator(path, on_dask, setting="", params=None, **options):
    """`path` is scikit-learn's, and `on_dask` makes the peer for small tables."""
    name, params = f"dask.{path.split('.')[1]}", params or {}

    def ours(table):
        new, head = partial(find(f"fastml.{name}"), **params), table.head(MODEL_ROWS)
        X, y = in_blocks(table.X), in_blocks(table.y)
        return answers(new().fit(head.X, head.y), table) | {"fit": lambda: new().fit(X, y)}

    def peer(table):
        new, head = partial(find(f"sklearn.{path}"), **params), table.head(MODEL_ROWS)
        calls = answers(new().fit(head.X, head.y), table, wrapped)
        if len(table.y) > SMALL:
            cores = {"n_jobs": -1} if "Forest" in path else {}
            calls["fit"] = lambda: new(**cores).fit(table.X, table.y)
        elif on_dask:
            X, y = in_blocks(np.asarray(table.X)), in_blocks(table.y)
            calls["fit"] = lambda: on_dask(**params).fit(X, y)
        return calls

    usual = {"columns": (10,), "forms": ("float64",)} if setting else {"columns": (10, 100)}
    options = {"forms": ("float64", "float32", "pandas")} | usual | options
    return Subject(name, ours, peer, setting, **options)


def neighbours(table):
    new, X = find("fastml.dask.NearestNeighbors"), in_blocks(table.X)
    search = partial(new().fit(X).kneighbors, return_distance=False)
    return {
        "kneighbors": partial(computed, search, in_blocks(table.X[:MODEL_ROWS])),
        "fit": lambda: new().fit(X),
    }


def gathered_neighbours(table):
    new, X = partial(find("sklearn.neighbors.NearestNeighbors"), n_jobs=-1), in_blocks(table.X)
    search = partial(new().fit(table.X).kneighbors, return_distance=False)
    found = in_blocks(table.X[:MODEL_ROWS]).map_blocks(search, meta=np.empty((0, 5), int))
    return {"kneighbors": found.compute, "fit": lambda: new().fit(X.compute())}


def lazy(method, path):
    """The peer is dask-ml's wrapper around scikit-learn's model."""

    def fitted(library, table):
        head = table.head(MODEL_ROWS)
        return find(f"{library}.{path}")().fit(head.X, head.y)

    def ours(table):
        answer = partial(find(f"fastml.dask.{method}"), fitted("fastml", table))
        return {"call": partial(computed, answer, in_blocks(table.X))}

    def peer(table):
        wrapper = wrapped(fitted("sklearn", table))
        return {"call": partial(computed, getattr(wrapper, method), in_blocks(table.X))}

    return Subject(
        f"dask.{method}", ours, peer, columns=(10,), forms=("float64", "pandas"), classes=3
    )


STEPS = {"max_iter": 10, "random_state": 0}
NEWTON = dask_ml("linear_model.LogisticRegression", solver="newton")
LEAST_SQUARES = dask_ml("linear_model.LinearRegression", solver="newton")
FLOAT32 = {"columns": (10,), "forms": ("float32",)}

SUBJECTS = [
    estimator("cluster.KMeans", dask_ml("cluster.KMeans"), params=STEPS),
    estimator("cluster.KMeans", None, "100 clusters", STEPS | {"n_clusters": 100}),
    estimator("cluster.KMeans", None, "sparse", STEPS, forms=("sparse",), columns=(50,)),
    estimator("linear_model.LinearRegression", LEAST_SQUARES),
    estimator("linear_model.Ridge", LEAST_SQUARES),
    estimator("linear_model.LogisticRegression", NEWTON, classes=2),
    estimator("linear_model.LogisticRegression", None, "10 classes", classes=10),
    estimator(
        "linear_model.LogisticRegression",
        None,
        "sparse",
        classes=2,
        forms=("sparse",),
        columns=(50,),
    ),
    estimator("decomposition.PCA", dask_ml("decomposition.PCA"), params={"n_components": 5}),
    estimator("naive_bayes.GaussianNB", dask_ml("naive_bayes.GaussianNB"), classes=3),
    estimator(
        "ensemble.RandomForestClassifier",
        blockwise("Classifier"),
        params=FOREST,
        classes=2,
        **FLOAT32,
    ),
    estimator("ensemble.RandomForestRegressor", blockwise("Regressor"), params=FOREST, **FLOAT32),
    Subject(
        "dask.NearestNeighbors", neighbours, gathered_neighbours, columns=(10,), forms=("float64",)
    ),
    lazy("predict", "tree.DecisionTreeClassifier"),
    lazy("predict_proba", "linear_model.LogisticRegression"),
    lazy("transform", "decomposition.PCA"),
]
