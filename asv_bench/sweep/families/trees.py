"""Trees, forests and AdaBoost.

scikit-learn needs minutes for a full tree on 100,000 wide rows, so wide tables get trees of few
features a node, and ensembles get few trees.
"""

from copy import copy
from dataclasses import replace
from functools import partial

import numpy as np
from matplotlib.backends.backend_agg import FigureCanvasAgg
from matplotlib.figure import Figure
from sklearn.preprocessing import OrdinalEncoder

from asv_bench.benchmarks.common import find
from asv_bench.sweep.subject import Subject, estimator
from asv_bench.sweep.tables import FORMS, counts, with_missing

CLASSIFIER, REGRESSOR = "tree.DecisionTreeClassifier", "tree.DecisionTreeRegressor"
FEW = {"n_estimators": 4}
NARROW = {"columns": (10,)}
WIDE = {"columns": (200,), "forms": ("float32", "sparse"), "large": 20_000}
RISING = {"monotonic_cst": [1, -1] + [0] * 8}
INSIGHTS = {
    "decision_path": lambda model, table: model.decision_path(table.X),
    "feature_importances_": lambda model, table: model.feature_importances_,
}
PATH = {"pruning_path": lambda model, table: model.cost_complexity_pruning_path(table.X, table.y)}
PRUNE = {"prune": lambda model, table: copy(model).prune(table.X, table.y)}
QUANTILES = {"predict_quantiles": lambda model, table: model.predict_quantiles(table.X)}


def setting(path, name, more=None, **options):
    """Return the subject of fit and predict with some parameters, and few trees."""
    names = "classes", "content", "weighted", "large", "columns", "forms"
    general = {key: options.pop(key) for key in names if key in options}
    params = options | FEW if path.startswith("ensemble") else options
    return estimator(path, name, params=params, methods=("predict",), more=more, **general)


def with_targets(subject, change):
    """Return the subject with `change(y)` as its y."""

    def changed(calls, table):
        return calls(table._replace(y=change(table.y)))

    return replace(
        subject, ours=partial(changed, subject.ours), peer=partial(changed, subject.peer)
    )


def text_columns(library, table):
    """scikit-learn has no categorical splits; its usual recipe numbers the levels."""
    X = table.X.assign(**{name: table.X[name].round(1).astype(str) for name in ("x1", "x2")})
    X = X.assign(x3=X["x3"].round().astype(int).astype("category"))
    model = find(f"{library}.{REGRESSOR}")(random_state=0)
    if library == "sklearn":
        encoder = OrdinalEncoder(handle_unknown="use_encoded_value", unknown_value=-1)
        levels = find("sklearn.compose.make_column_transformer")(
            (encoder, ["x1", "x2", "x3"]), remainder="passthrough"
        )
        model = find("sklearn.pipeline.make_pipeline")(levels, model)
    model.fit(X[:3000], table.y[:3000])
    return {
        "predict one row": partial(model.predict, X[:1]),
        "predict": partial(model.predict, X),
        "fit": partial(model.fit, X, table.y),
    }


def picture(name, **options):
    """The rows only decide the size of the tree, which is drawn to a depth that people read."""

    def calls(library, table):
        model = find(f"{library}.{CLASSIFIER}")(random_state=0).fit(table.X, table.y)
        axes = {"ax": FigureCanvasAgg(Figure()).figure.subplots()} if name == "plot_tree" else {}
        return {"call": partial(find(f"{library}.tree.{name}"), model, **options, **axes)}

    shapes = {"large": 10_000, "forms": ("float64",), "classes": 3} | NARROW
    return Subject(f"tree.{name}", partial(calls, "fastml"), partial(calls, "sklearn"), **shapes)


def forest(name):
    path = f"ensemble.{name}"
    yield estimator(path, params=FEW | {"max_features": "sqrt"}, forms=FORMS[:4], **NARROW)
    yield setting(path, "wide", max_features="sqrt", **WIDE)


SUBJECTS = [
    estimator(CLASSIFIER, more=INSIGHTS, **NARROW),
    estimator(REGRESSOR, more=INSIGHTS, forms=FORMS[:3], **NARROW),
    setting(CLASSIFIER, "wide", max_features=0.1, **WIDE),
    setting(REGRESSOR, "wide", max_features=0.1, **WIDE),
    setting(CLASSIFIER, "entropy, 50 classes", criterion="entropy", classes=50, large=30_000),
    setting(CLASSIFIER, "weights, missing", weighted=True, content=with_missing),
    setting(CLASSIFIER, "stump", max_depth=1, content=counts),
    setting(CLASSIFIER, "pruned", PATH, ccp_alpha=1e-3, large=20_000),
    estimator(CLASSIFIER, "validated", peer=None, methods=(), more=PRUNE),
    estimator(REGRESSOR, "validated", peer=None, methods=(), more=PRUNE),
    setting(REGRESSOR, "best first", max_leaf_nodes=200),
    setting(REGRESSOR, "random splits", splitter="random"),
    setting(REGRESSOR, "monotonic", **RISING),
    setting(REGRESSOR, "absolute error", criterion="absolute_error", max_depth=6, large=30_000),
    with_targets(setting(REGRESSOR, "poisson", criterion="poisson", min_samples_leaf=20), np.exp),
    with_targets(
        setting(REGRESSOR, "20 outputs", max_depth=8), lambda y: np.sin(np.outer(y, range(1, 21)))
    ),
    with_targets(
        setting(CLASSIFIER, "5 labels", max_depth=8, classes=32),
        lambda y: y[:, None] >> np.arange(5) & 1,
    ),
    Subject(
        REGRESSOR,
        partial(text_columns, "fastml"),
        partial(text_columns, "sklearn"),
        "text columns",
        forms=("pandas",),
        **NARROW,
    ),
    estimator("tree.ObliqueTreeClassifier", peer=None, forms=FORMS[:1], **NARROW),
    picture("export_text"),
    picture("export_graphviz", max_depth=6, filled=True),
    picture("plot_tree", max_depth=2),
    *forest("RandomForestClassifier"),
    *forest("ExtraTreesRegressor"),
    setting("ensemble.RandomForestRegressor", "large leaves", min_samples_leaf=50),
    estimator(
        "ensemble.RandomForestRegressor",
        "quantiles",
        params=FEW | {"min_samples_leaf": 5},
        peer=None,
        methods=(),
        more=QUANTILES,
    ),
    setting("ensemble.RandomForestRegressor", "small samples", INSIGHTS, max_samples=200),
    setting("ensemble.ExtraTreesClassifier", "20 classes", INSIGHTS, classes=20),
    setting("ensemble.RandomForestClassifier", "balanced", class_weight="balanced_subsample"),
    estimator(
        "ensemble.RandomForestClassifier",
        "out of bag",
        params={"n_estimators": 40, "max_depth": 3, "max_samples": 0.1, "oob_score": True},
    ),
    estimator("ensemble.AdaBoostClassifier", params=FEW, forms=FORMS[:4], **NARROW),
    estimator("ensemble.AdaBoostRegressor", params=FEW, forms=FORMS[:4], **NARROW),
    setting("ensemble.AdaBoostClassifier", "wide, 5 classes", classes=5, **WIDE),
]
