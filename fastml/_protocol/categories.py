"""Tables with categorical columns, read as floats in which a level is its place in a list.

Levels are matched by value, so the codes that a library gave them never matter.
"""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np
from scipy import sparse
from sklearn.utils.validation import validate_data

from fastml._protocol.frames import column_names
from fastml._protocol.inputs import check_features, check_matrix, has_usual_columns
from fastml._protocol.parameters import ARRAY, one_of
from fastml._protocol.state import require, require_array

CATEGORICAL_FEATURES = one_of("from_dtype", None) | ARRAY

Level = str | int | float | bool
_FEW_LEVELS = 20  # so few are never taken for identifiers


def check_table(
    estimator: Any, X: Any, wanted: Any, *, reset: bool, order: Any, accept_sparse: bool
) -> Any:
    """Check X like `check_features`, with NaN for missing values and unseen levels.

    With `reset`, follow `wanted`, a `categorical_features`, and set `categories_` (each column's
    levels or None; None if no column has any) and `is_categorical_` (which have no order, or None).
    """
    if reset:
        estimator.categories_ = estimator.is_categorical_ = None
        has_levels = wanted is not None and (
            not isinstance(wanted, str) or (is_frame(X) and _has_any_levels(X))
        )
    else:
        has_levels = estimator.categories_ is not None
    if not has_levels:
        options: dict[str, Any] = {
            "accept_sparse": accept_sparse,
            "allow_nan": not sparse.issparse(X),
        }
        return check_features(estimator, X, reset=reset, order=order, **options)

    if sparse.issparse(X):
        raise TypeError("Sparse X cannot have categorical features. Pass a frame or a dense array.")
    if not is_frame(X):
        X = X.astype(np.float64).filled(np.nan) if np.ma.is_masked(X) else X
        X = np.asarray(X, None if isinstance(X, np.ndarray) else object)
    if len(X.shape) != 2 or 0 in X.shape:
        check_matrix(np.empty(X.shape), "X")  # words the error
    check_names(estimator, X, reset=reset)
    columns = _columns(X)
    names = list(getattr(X, "columns", range(len(columns))))
    if reset:
        _learn_levels(estimator, wanted, columns, names)
    numeric = [
        j for j, levels in enumerate(estimator.categories_ or [None] * len(names)) if levels is None
    ]
    table = np.empty(X.shape, order=order or "F")
    if numeric:
        numbers = X.iloc[:, numeric] if hasattr(X, "iloc") else X[:, numeric]
        table[:, numeric] = check_matrix(numbers, "X", order=None, allow_nan=True)
    for j, levels in enumerate(estimator.categories_ or ()):
        if levels is not None:
            table[:, j] = _encoded(columns[j], levels, names[j])
    return table


def require_categories(estimator: Any) -> None:
    """Check the attributes that `check_table` set, for `_check_state`."""
    n_features, categories = estimator.n_features_in_, estimator.categories_
    if estimator.is_categorical_ is not None:
        require_array("is_categorical_", estimator.is_categorical_, bool, n_features)
    if categories is not None:
        require(len(categories) == n_features, "categories_ has an entry for each feature")
        levels = [level for listed in categories if listed is not None for level in listed]
        require(all(isinstance(level, Level) for level in levels), "levels are text or numbers")


def check_names(estimator: Any, X: Any, *, reset: bool) -> None:
    """Record or verify the width and column names of X, and nothing else."""
    shape: tuple[int, ...] = getattr(X, "shape", ())
    if len(shape) != 2 or not has_usual_columns(estimator, shape[1], column_names(X), reset):
        validate_data(estimator, X, reset=reset, skip_check_array=True)


def is_frame(X: Any) -> bool:
    """Return whether X is a pandas or polars frame."""
    return hasattr(X, "columns") and hasattr(X, "dtypes")


def _columns(X: Any) -> list[Any]:
    if isinstance(X, np.ndarray):
        return list(X.T)
    return X.get_columns() if hasattr(X, "get_columns") else [column for _, column in X.items()]


def _has_any_levels(frame: Any) -> bool:
    is_numeric = all(getattr(dtype, "kind", "O") in "biuf" for dtype in frame.dtypes)
    return not is_numeric and any(map(_has_levels, _columns(frame)))


def _has_levels(column: Any) -> bool:
    """Return whether a frame's column is categorical or holds text."""
    kind = str(column.dtype).lower()
    if kind == "object":
        return any(isinstance(value, str) for value in column.to_numpy())
    return kind.startswith(("categor", "enum", "str", "large_string", "dictionary"))


def _ordered_levels(column: Any) -> Sequence[Any] | None:
    """Return the levels of an ordered pandas categorical or a polars Enum."""
    is_ordered = getattr(column.dtype, "ordered", False) or str(column.dtype).startswith("Enum")
    return column.dtype.categories.to_list() if is_ordered else None


def _level(value: Any) -> Level | None:
    """Return a value in a form that can be stored and compared; None if it is missing."""
    value = value.item() if isinstance(value, np.generic) else value
    if value is None or str(value == value) != "True":  # pandas' NA equals itself as NA
        return None
    if isinstance(value, float) and math.isinf(value):
        raise ValueError("Input X contains infinity, which cannot be a level.")
    return value if type(value) in (str, int, float, bool) else str(value)


def _factorised(column: Any) -> tuple[list[Level | None], np.ndarray]:
    """Return a column's distinct values, and where each row's is among them; -1 if missing."""
    if hasattr(column, "factorize"):
        codes, values = column.factorize()
    elif hasattr(column, "replace_strict"):
        column = column.cast(str) if _has_levels(column) else column
        values = column.drop_nulls().unique()
        codes = column.replace_strict(values, range(len(values)), default=-1).to_numpy()
    elif column.dtype != object:
        values, codes = np.unique(column, return_inverse=True)
    else:
        places: dict[Any, int] = {}
        codes = np.array([places.setdefault(_level(value), len(places)) for value in column])
        values = list(places)
    return [_level(value) for value in values], codes


def _named(wanted: Any, names: list[Any]) -> np.ndarray:
    """Return the mask of the columns that `categorical_features` gives by name, number or mask."""
    is_named, wanted = (
        np.zeros(len(names), bool),
        np.asarray([] if isinstance(wanted, str) else wanted),
    )
    if wanted.dtype == bool and wanted.shape == is_named.shape:
        return wanted.copy()
    for feature in wanted.tolist():
        if type(feature) is int and 0 <= feature < len(names):
            is_named[feature] = True
        elif isinstance(feature, str) and feature in names:
            is_named[names.index(feature)] = True
        else:
            raise ValueError(
                f"categorical_features holds {feature!r}, which is not a column of X. Give names "
                f"of a frame's columns, numbers below {len(names)}, or a mask of that length."
            )
    return is_named


def _learn_levels(estimator: Any, wanted: Any, columns: list[Any], names: list[Any]) -> None:
    is_unordered = _named(wanted, names)
    categories: list[list[Any] | None] = [None] * len(columns)
    for j, column in enumerate(columns):
        is_named = is_unordered[j]
        if not is_named and (isinstance(column, np.ndarray) or not _has_levels(column)):
            continue
        if not is_named and (ordered := _ordered_levels(column)) is not None:
            categories[j] = [_level(value) for value in ordered]
            continue
        values, codes = _factorised(column)
        levels = sorted({v for v in values if v is not None}, key=lambda v: (type(v) is str, v))
        is_text = any(type(level) is str for level in levels)
        if is_text and not is_named and len(levels) > max(_FEW_LEVELS, (codes >= 0).sum() / 2):
            raise ValueError(
                f"The text column {names[j]!r} has {len(levels)} different values in "
                f"{len(codes)} rows, like an identifier, so a tree could only memorise it. Drop "
                "it, convert it to numbers, or name it in categorical_features."
            )
        categories[j], is_unordered[j] = levels, True
    if any(levels is not None for levels in categories):
        estimator.categories_ = categories
    if is_unordered.any():
        estimator.is_categorical_ = is_unordered


def _encoded(column: Any, levels: list[Level], name: Any) -> np.ndarray:
    values, codes = _factorised(column)
    found, known = ({type(v) is str for v in some if v is not None} for some in (values, levels))
    if found and known and found.isdisjoint(known):
        held, holds = ("text", "numbers") if True in known else ("numbers", "text")
        raise ValueError(
            f"The categorical column {name!r} held {held} in fit, such as {levels[0]!r}, but now "
            f"holds {holds}. Pass the same values as in fit."
        )
    places: dict[Level | None, int] = {level: place for place, level in enumerate(levels)}
    return np.array([*(places.get(value, np.nan) for value in values), np.nan])[codes]
