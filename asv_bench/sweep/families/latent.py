"""Decompositions, maps and ratings."""

from functools import cache, partial

import numpy as np

from asv_bench.benchmarks.common import find
from asv_bench.sweep.subject import Subject, estimator
from asv_bench.sweep.tables import non_negative, with_missing

ARRAYS = ("float64", "float32")
# These peers are faster without workers: MDS has one start, and SparsePCA few rows to code.
ONE_JOB = {"n_jobs": None}
WIDE = {"columns": (200,)}
WIDE_AND_SPARSE = {"columns": (200,), "forms": ("float64", "sparse")}


def noise(X):
    """A flat spectrum: the worst case for an exact answer, and none for scikit-learn's sketch."""
    return np.random.default_rng(3).standard_normal(X.shape)


def distances(X):
    return find("sklearn.metrics.pairwise_distances")(X, metric="manhattan")


@cache
def _codes(n_rows, n_components, dtype):
    return np.random.default_rng(4).random((n_rows, n_components)).astype(dtype)


def _rebuild(model, table):
    atoms = np.asarray(model.dictionary if hasattr(model, "dictionary") else model.components_)
    # Rebuilt rows are dense, so those of a wide sparse table must be few.
    n_rows = min(len(table.y), 20_000_000 // atoms.shape[1])
    return model.inverse_transform(_codes(n_rows, len(atoms), atoms.dtype))


REBUILD = {"inverse_transform": _rebuild}
COVARIANCE = {
    "get_covariance": lambda model, table: model.get_covariance(),
    "get_precision": lambda model, table: model.get_precision(),
}


def pca(setting, n_components, methods=("transform",), params=None, **options):
    params = {"n_components": n_components, **(params or {})}
    return estimator("decomposition.PCA", setting, params=params, methods=methods, **options)


def nmf(setting, content=non_negative, more=None, large=100_000, peer="same", **params):
    options = {"columns": (50,), "forms": ("float64", "sparse")} if setting else {}
    if peer is None:
        options["forms"] = ("float64",)
    params = {"n_components": 5, "max_iter": 10, **params}
    options |= {"content": content, "more": more, "large": large, "peer": peer}
    return estimator("decomposition.NMF", setting, params=params, **options)


def coder(setting, large, **params):
    atoms = np.random.default_rng(5).normal(size=(96, 48))
    params["dictionary"] = atoms / np.linalg.norm(atoms, axis=1, keepdims=True)
    options = {"columns": (48,), "large": large, "more": None if setting else REBUILD}
    return estimator("decomposition.SparseCoder", setting, params=params, **options)


def learner(name, setting="", large=5_000, **params):
    """A step solves a lasso for each row, or has as many unknowns for each component."""
    params = {
        "n_components": 8,
        "max_iter": 5,
        **(ONE_JOB if name == "SparsePCA" else {}),
        **params,
    }
    options = {"large": large, "model_rows": 100, "more": None if setting else REBUILD}
    return estimator(f"decomposition.{name}", setting, params=params, **options)


def quadratic(name, setting="", *, peer="same", content=None, more=None, **params):
    """These maps hold all n x n distances."""
    options = {"large": 2_000, "power": 2, "peer": peer, "content": content, "more": more}
    params |= ONE_JOB if name == "MDS" else {}
    if not setting:
        options["forms"] = ("float64", "float32", "pandas")
    elif params.get("metric") == "precomputed":
        options["methods"] = ()
    return estimator(f"manifold.{name}", setting, params=params, model_rows=1_000, **options)


def tsne(setting, large=3_000, power=1, options=None, **params):
    """It takes at least 250 steps, each a tree walk for every row."""
    options = {"large": large, "power": power, "model_rows": 40, **(options or {})}
    return estimator("manifold.TSNE", setting, params={"max_iter": 250, **params}, **options)


def ratings(setting="", has_features=False, ids=np.asarray, **params):
    """No library here fits a factor model to scattered ratings."""

    def calls(table):
        rng, n_rows = np.random.default_rng(6), len(table.y)
        sizes = [n_rows // 20, n_rows // 50]
        pairs = (np.power(sizes, rng.random((n_rows, 2)))).astype(int)
        features = dict(enumerate(table.X[: sizes[1]])) if has_features else None
        model = find("fastml.recommend.MatrixFactorization")(max_iter=10, random_state=0, **params)
        fit = partial(model.fit, pairs := ids(pairs), table.y, item_features=features)
        fit()
        return {
            "predict one row": partial(model.predict, pairs[:1]),
            "predict": partial(model.predict, pairs),
            "recommend": partial(model.recommend, pairs[0, 0]),
            "fit": fit,
        }

    options = {"columns": (10,), "forms": ("float64",)}
    return Subject("recommend.MatrixFactorization", calls, None, setting, **options)


SUBJECTS = [
    pca("", 5, more=REBUILD),
    pca("likelihood", 5, ("score_samples",), more=COVARIANCE, columns=(10, 200)),
    pca("all, whitened", None, params={"whiten": True}, more=REBUILD, columns=(10, 200)),
    pca("share", 0.9, (), **WIDE),
    pca("mle", "mle", (), columns=(50,)),
    # Both sides are long, so a product with X costs as much as at 100,000 narrow rows.
    pca("very wide", 20, large=2_000, columns=(4_000,), forms=ARRAYS, model_rows=300),
    pca("flat spectrum", 20, (), large=2_000, columns=(4_000,), forms=ARRAYS, content=noise),
    estimator("decomposition.TruncatedSVD", params={"n_components": 5}, more=REBUILD),
    estimator(
        "decomposition.TruncatedSVD",
        "100 components",
        params={"n_components": 100},
        large=30_000,
        model_rows=300,
        **WIDE_AND_SPARSE,
    ),
    nmf("", more=REBUILD),
    nmf("40 components", n_components=40),
    nmf("penalised", alpha_W=1e-4, l1_ratio=0.5, init="random", shuffle=True),
    nmf("multiplicative", solver="mu"),
    nmf("kullback-leibler", solver="mu", beta_loss="kullback-leibler"),
    # Each step takes a power of every entry, even of a sparse table's zeros.
    nmf("beta 1.5", solver="mu", beta_loss=1.5, large=5_000),
    nmf("missing", content=lambda X: with_missing(abs(X)), peer=None),
    coder("", 100_000),
    coder("lasso", 10_000, transform_algorithm="lasso_cd", transform_alpha=0.3),
    coder("positive lasso", 10_000, transform_algorithm="lasso_cd", positive_code=True),
    coder("threshold", 100_000, transform_algorithm="threshold"),
    learner("DictionaryLearning"),
    learner("DictionaryLearning", "40 atoms by cd", n_components=40, fit_algorithm="cd"),
    learner("SparsePCA", large=20_000),
    learner("SparsePCA", "cd", large=100_000, method="cd"),
    quadratic("ClassicalMDS"),
    quadratic("ClassicalMDS", "manhattan", metric="manhattan"),
    quadratic("MDS", max_iter=10, init="random"),
    quadratic("MDS", "ordinal", max_iter=3, init="random", metric_mds=False),
    quadratic(
        "MDS",
        "precomputed",
        content=distances,
        max_iter=10,
        init="classical_mds",
        metric="precomputed",
    ),
    quadratic("Sammon", max_iter=10, peer=None),
    quadratic("Isomap", n_neighbors=10),
    quadratic(
        "Isomap",
        "radius",
        more={"reconstruction_error": lambda model, table: model.reconstruction_error()},
        n_neighbors=None,
        radius=0.5,
        metric="cosine",
    ),
    tsne("", options={"forms": ("float64", "sparse", "pandas")}),
    tsne("three dimensions", n_components=3),
    tsne("exact", large=1_000, power=2, method="exact"),
    tsne("four dimensions", large=500, power=2, method="exact", n_components=4, perplexity=10),
    ratings(),
    ratings("50 factors", n_components=50),
    ratings("features", has_features=True),
    ratings("text ids", ids=lambda pairs: pairs.astype(str).astype(object)),
]
