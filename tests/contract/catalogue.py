"""Finds every public name, so that exporting an estimator is enough to hold it to the contract."""

import inspect
import pkgutil
from dataclasses import dataclass, field
from importlib import import_module
from pathlib import Path
from typing import Any

import numpy as np
from sklearn.base import BaseEstimator, clone, is_regressor
from sklearn.utils import get_tags

import fastml

MODULES = [fastml, *(getattr(fastml, family) for family in fastml._FAMILIES)]
PUBLIC = {
    f"{module.__name__}.{name}": getattr(module, name)
    for module in MODULES
    for name in module.__all__
}
ESTIMATORS = {
    path: member
    for path, member in PUBLIC.items()
    if inspect.isclass(member) and issubclass(member, BaseEstimator)
}
METHODS = [
    "predict",
    "predict_proba",
    "decision_function",
    "score_samples",
    "transform",
    "kneighbors",
    "apply",
]


@dataclass(frozen=True)
class Case:
    """An estimator to check. Files in cases/ list those whose defaults are too slow or too few."""

    estimator: Any
    expected_failures: dict[str, str] = field(default_factory=dict)  # scikit-learn's check: why
    own_data: Any = None  # makes n rows, for an estimator that takes tokens rather than features

    def __str__(self):
        return "".join(repr(self.estimator).split())

    def new(self, **params):
        model = clone(self.estimator)
        seed = {"random_state": 0} if "random_state" in model.get_params() else {}
        return model.set_params(**seed | params)

    def data(self, n_rows=90):
        """Return X and y that the estimator can fit. X holds small whole numbers."""
        if self.own_data:
            return self.own_data(n_rows), np.ones(n_rows)
        rng, tags = np.random.default_rng(0), get_tags(self.estimator)
        y = np.arange(n_rows) % 3
        X = np.rint(abs(12 + 4 * rng.normal(size=(n_rows, 5)) + 5 * np.eye(3, 5)[y]))
        if is_regressor(self.estimator):
            return X, 1 + X[:, 0] / 10 + rng.random(n_rows)
        return X, y % 2 if tags.classifier_tags and not tags.classifier_tags.multi_class else y


def _cases():
    files = pkgutil.iter_modules([Path(__file__).with_name("cases")])
    modules = [import_module(f"tests.contract.cases.{file.name}") for file in files]
    listed = [case for module in modules for case in module.CASES]
    covered = {type(case.estimator) for case in listed}
    return listed + [Case(kind()) for kind in ESTIMATORS.values() if kind not in covered]


CASES = _cases()
MATRIX_CASES = [case for case in CASES if not case.own_data]


def answers(model, X):
    """Return all that a fitted model says of X, and its fitted arrays of numbers."""
    said = {name: getattr(model, name)(X) for name in METHODS if hasattr(model, name)}
    learnt = {
        name: value
        for name, value in vars(model).items()
        if name.endswith("_") and not name.startswith("_")
        if isinstance(value, np.ndarray) and value.dtype.kind in "iuf"
    }
    assert said or learnt
    return said | learnt


def assert_same_answers(found, expected, tolerance=0):
    assert found.keys() == expected.keys()
    for name in expected:
        parts = (x if isinstance(x, tuple | list) else [x] for x in (found[name], expected[name]))
        for pair in zip(*parts, strict=True):
            dense = (part.toarray() if hasattr(part, "toarray") else part for part in pair)
            np.testing.assert_allclose(*dense, rtol=tolerance, atol=tolerance, err_msg=name)
