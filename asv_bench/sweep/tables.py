"""The sweep's data: skewed, correlated, overlapping groups, in each form that users hold."""

from functools import lru_cache
from importlib import import_module
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

FORMS = ("float64", "float32", "sparse", "pandas", "polars")
DENSE = tuple(form for form in FORMS if form != "sparse")
_GROUPS, _FACTORS = 8, 6


class Shape(NamedTuple):
    """A sparse table of size `columns` has columns**2 / 2 of them, and fills columns / 5 + 3."""

    rows: int
    columns: int
    form: str

    @property
    def width(self):
        return self.columns**2 // 2 if self.form == "sparse" else self.columns

    def __str__(self):
        return f"{self.rows}x{self.width} {self.form}"


class Table(NamedTuple):
    X: Any
    y: np.ndarray
    weights: np.ndarray

    def head(self, n_rows):
        return Table(*(part[:n_rows] for part in self))


def make_table(shape, classes=0, content=None):
    """Return a table whose y is a number, or one of `classes` labels. `content` changes its X."""
    X, target = _numbers(shape.rows, shape.columns, shape.form == "sparse")
    edges = np.quantile(target, np.arange(1, classes) / max(classes, 1))
    y = np.digitize(target, edges) if classes else target
    weights = np.random.default_rng(1).uniform(0.2, 2, shape.rows)
    return Table(_held_as(content(X) if content else X, shape.form), y, weights)


def non_negative(X):
    return abs(X)


def counts(X):
    """Small whole numbers, for categories and word counts."""
    return (2 * abs(X)).astype(int).astype(float)


def with_missing(X):
    return np.where(np.random.default_rng(2).random(X.shape) < 0.1, np.nan, X)


@lru_cache(maxsize=4)
def _numbers(n_rows, columns, is_sparse):
    design, rng = np.random.default_rng(16), np.random.default_rng(n_rows)
    groups = rng.integers(_GROUPS, size=n_rows)
    factors = design.normal(0, 1.5, (_GROUPS, _FACTORS))[groups]
    factors += rng.normal(size=factors.shape)
    if is_sparse:
        width, filled = Shape(n_rows, columns, "sparse").width, columns // 5 + 3
        # Common columns that all groups share, and others that mark a group.
        places = (width ** rng.random((n_rows, filled))).astype(np.int32) - 1
        places[:, ::3] += groups[:, None].astype(np.int32) * (width // _GROUPS)
        values = rng.gamma(4, 0.5 / filled**0.5, places.size)
        starts = np.arange(n_rows + 1, dtype=np.int32) * filled
        X = sparse.csr_array((values, places.ravel() % width, starts), shape=(n_rows, width))
        X.sum_duplicates()
        signal = X @ design.normal(size=width)
    else:
        X = 0.4 * rng.standard_normal((n_rows, columns), np.float32).astype(np.float64)
        X += factors @ design.normal(0, 0.2, (_FACTORS, columns))
        X[:, ::4] += 0.2 * X[:, ::4] ** 2
        signal = factors[:, :3].sum(axis=1) + np.sin(factors[:, 3]) * factors[:, 4]
    return X, (signal - signal.mean()) / signal.std() + 0.3 * rng.normal(size=n_rows)


def _held_as(X, form):
    if form in ("pandas", "polars"):
        return import_module(form).DataFrame({f"x{i}": column for i, column in enumerate(X.T)})
    return X.astype(np.float32) if form == "float32" else X
