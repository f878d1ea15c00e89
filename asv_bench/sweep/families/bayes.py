"""Naive Bayes, discriminant analysis, mixtures, decisions and the bootstrap."""

from dataclasses import replace
from functools import partial

import numpy as np
from sklearn.naive_bayes import GaussianNB as PeerNB

from asv_bench.sweep.subject import estimator, function
from asv_bench.sweep.tables import counts
from fastml.naive_bayes import GaussianNB

LDA = "discriminant_analysis.LinearDiscriminantAnalysis"
QDA = "discriminant_analysis.QuadraticDiscriminantAnalysis"
LOGS = {"predict_log_proba": lambda model, table: model.predict_log_proba(table.X)}
NAIVE = LOGS | {
    "predict_joint_log_proba": lambda model, table: model.predict_joint_log_proba(table.X),
    "partial_fit": lambda model, table: model.partial_fit(table.X, table.y),
}
DENSITY = {
    "bic": lambda model, table: model.bic(table.X),
    "sample": lambda model, table: model.sample(len(table.y)),
}
WIDE = {"columns": (10, 200)}
TEXT = WIDE | {"forms": ("float64", "sparse"), "content": counts}
WORDS = {"columns": (200,), "forms": ("sparse",), "classes": 5}
GENES = {"columns": (5000,), "large": 2000, "model_rows": 300}  # 100,000 rows would take 4 GB
LOSS = 1 + np.arange(25.0).reshape(5, 5) % 3 - np.eye(5)
N_REFITS = 5


def word_counts(X):
    """As CountVectorizer gives them: integers, with the columns of a row in no order."""
    shuffled = X[:, np.random.default_rng(0).permutation(X.shape[1])]
    shuffled.data = 1 + shuffled.data.astype(np.int64)
    return shuffled


def mixture(setting="", n_components=4, covariance_type="full", init_params="kmeans", **options):
    params = {"n_components": n_components, "covariance_type": covariance_type}
    params |= {"init_params": init_params, "max_iter": 3, "tol": 0}
    return estimator("mixture.GaussianMixture", setting, params=params, **options)


def least_risk_recipe(table):
    model, row = PeerNB().fit(table.X, table.y), table.X[:1]
    return {
        "predict one row": lambda: (model.predict_proba(row) @ LOSS).argmin(axis=1),
        "predict": lambda: (model.predict_proba(table.X) @ LOSS).argmin(axis=1),
        "predict_proba": partial(model.predict_proba, table.X),
        "fit": partial(model.fit, table.X, table.y),
    }


def bagged(kind, table, **params):
    """Bagging makes the same refits, and scores or keeps them."""
    return kind(PeerNB(), N_REFITS, random_state=0, **params).fit(table.X, table.y)


SUBJECTS = [
    estimator("naive_bayes.GaussianNB", more=NAIVE),
    estimator("naive_bayes.GaussianNB", "weights, 50 classes", weighted=True, classes=50),
    estimator("naive_bayes.GaussianNB", "very wide", **GENES),
    estimator("naive_bayes.MultinomialNB", "words", content=word_counts, **WORDS),
    estimator("naive_bayes.BernoulliNB", "words", content=word_counts, **WORDS),
    estimator("naive_bayes.MultinomialNB", content=counts, more=NAIVE),
    estimator(
        "naive_bayes.MultinomialNB", "weights, 50 classes", weighted=True, classes=50, **TEXT
    ),
    estimator("naive_bayes.BernoulliNB", content=counts, more=NAIVE),
    estimator("naive_bayes.BernoulliNB", "weights, 50 classes", weighted=True, classes=50, **TEXT),
    estimator(
        "naive_bayes.CategoricalNB", params={"min_categories": 50}, content=counts, more=NAIVE
    ),
    estimator(
        "naive_bayes.CategoricalNB",
        "weights, 50 classes",
        params={"min_categories": 50},
        weighted=True,
        classes=50,
        content=counts,
    ),
    estimator(LDA, more=LOGS),
    estimator(LDA, "5 classes", classes=5, forms=("float64", "float32"), **WIDE),
    estimator(LDA, "50 classes", classes=50, forms=("float64", "float32"), **WIDE),
    estimator(LDA, "lsqr", params={"solver": "lsqr", "shrinkage": 0.1}, methods=(), **WIDE),
    estimator(
        LDA, "Ledoit-Wolf", params={"solver": "eigen", "shrinkage": "auto"}, methods=(), **WIDE
    ),
    estimator(QDA, params={"reg_param": 0.01}, columns=(10, 100), more=LOGS),
    estimator(QDA, "20 classes", params={"reg_param": 0.01}, classes=20),
    estimator(QDA, "Ledoit-Wolf", params={"solver": "eigen", "shrinkage": "auto"}, methods=()),
    mixture(columns=(10, 100), more=DENSITY),
    mixture("tied", 8, "tied", **WIDE),
    mixture("diag", 8, "diag", forms=("float64", "float32"), **WIDE),
    mixture("diag, very wide", 2, "diag", **GENES),
    mixture("spherical", 8, "spherical", **WIDE),
    mixture("one component", 1, **WIDE),
    mixture("50 components", 50, init_params="k-means++"),
    mixture("random start", init_params="random", methods=()),
    replace(
        estimator(
            "decision.MinimumRiskClassifier",
            params={"estimator": GaussianNB(), "loss": LOSS},
            classes=5,
            columns=(10,),
        ),
        peer=least_risk_recipe,
    ),
    function(
        "evaluation.bootstrap",
        lambda call, table: call(GaussianNB(), table.X, table.y, n_resamples=N_REFITS),
        peer="sklearn.ensemble.BaggingClassifier",
        peer_call=partial(bagged, oob_score=True),
        classes=2,
        columns=(10,),
    ),
    function(
        "evaluation.bias_variance",
        lambda call, table: call(GaussianNB(), *table[:2], *table[:2], n_resamples=N_REFITS),
        peer="sklearn.ensemble.BaggingClassifier",
        peer_call=lambda kind, table: bagged(kind, table).predict(table.X),
        classes=2,
        columns=(10,),
    ),
]
