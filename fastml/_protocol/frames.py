"""Reads pandas and polars objects that hold plain numbers, without importing either library."""

from typing import Any

import numpy as np

_POLARS_NUMBERS = {
    "Boolean",
    "Float32",
    "Float64",
    *(f"{sign}Int{bits}" for sign in ("", "U") for bits in (8, 16, 32, 64)),
}


def _library(data: Any, kind: str) -> str | None:
    """Return the package whose class of this name `data` is an instance of."""
    is_kind = type(data).__name__ == kind
    return type(data).__module__.partition(".")[0] if is_kind else None


def frame_numbers(X: Any) -> np.ndarray | None:
    """Return a frame as an array, if all of its columns hold plain numbers."""
    library = _library(X, "DataFrame")
    if library == "pandas":
        dtypes = set(X.dtypes.tolist())
        if dtypes and all(isinstance(t, np.dtype) and t.kind in "biuf" for t in dtypes):
            return X.to_numpy(np.result_type(*dtypes))
    elif library == "polars" and {t.__name__ for t in set(map(type, X.dtypes))} <= _POLARS_NUMBERS:
        return X.to_numpy().astype(np.float64, copy=False)  # float32 too, as in scikit-learn
    return None


def column_names(X: Any) -> list[Any] | None:
    """Return the names of X's columns, if it is a pandas or polars frame."""
    names = getattr(X, "columns", None)
    return names if names is None or isinstance(names, list) else names.tolist()


def unwrapped(y: Any) -> Any:
    """Return the array in a series of plain numbers, and anything else as it is."""
    library = _library(y, "Series")
    is_plain = (library == "pandas" and isinstance(y.dtype, np.dtype)) or (
        library == "polars" and type(y.dtype).__name__ in _POLARS_NUMBERS and not y.has_nulls()
    )
    return y.to_numpy() if is_plain else y
