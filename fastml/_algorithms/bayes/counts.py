"""The features of discrete naive Bayes, and their sums in each class."""

import copy
from typing import Any

import numpy as np
from scipy import sparse

from fastml._algorithms.linear.design import Design, add_up
from fastml._kernels.bayes.sums import add_counts, repeats_a_column
from fastml._runtime.pool import run_blocks

LARGEST = float(np.finfo(np.float64).max)
_CACHED_VALUES = 1 << 16


def class_counts(
    X: Any,
    codes: np.ndarray,
    weights: np.ndarray,
    n_classes: int,
    allowed: tuple[float, float] = (0.0, LARGEST),
    threshold: float | None = None,
) -> np.ndarray | None:
    """Return the weighted sum of each class's rows, or of `rows > threshold`.

    Returns None if X has a value outside the closed interval `allowed`.
    """
    design = Design(X)
    if threshold is not None:
        threshold = float(design.precision.type(threshold))  # as NumPy compares

    def add(start: int, stop: int) -> tuple[np.ndarray, int]:
        counts = np.zeros((n_classes, design.n_columns))
        rows = *design.rows[:3], codes, weights
        return counts, add_counts(*rows, allowed, threshold, start, stop, counts)

    parts, n_refused = zip(*design.over_blocks(add, 1, n_classes * design.n_columns), strict=True)
    return None if any(n_refused) else add_up(list(parts))


def without_repeats(X: Any) -> Any:
    """Return X with each value stored in one piece. Vectorisers leave rows unsorted but whole."""
    if sparse.issparse(X) and repeats_a_column(X.indptr, X.indices, np.zeros(X.shape[1], np.int32)):
        X = X.copy()
        X.has_sorted_indices = X.has_canonical_format = False
        X.sum_duplicates()
    return X


def binarised(X: Any, threshold: float) -> Any:
    """Return `X > threshold` as float32, in X's layout. Refuses values that are not finite."""
    values = X.data if sparse.issparse(X) else X
    marks = np.empty_like(values, np.float32)
    flat, flat_marks = values.ravel("K"), marks.ravel("K")

    def mark(start: int, stop: int) -> None:
        for first in range(start, stop, _CACHED_VALUES):
            some = slice(first, min(first + _CACHED_VALUES, stop))
            if not np.isfinite(flat[some]).all():
                raise ValueError("X has values that are not finite.")
            flat_marks[some] = flat[some] > threshold

    run_blocks(mark, flat.size, 0.3)
    if values is X:
        return marks
    X = copy.copy(X)
    X.data = marks
    return X


def one_hot(X: np.ndarray, sizes: np.ndarray) -> Any:
    """Return category codes, those of column j lying in range(sizes[j]), as a CSR matrix."""
    index_type: Any = np.int32 if max(X.size, sizes.sum()) < 2**31 else np.int64
    indices = X.astype(index_type, order="C")
    indices += (sizes.cumsum() - sizes).astype(index_type)
    parts = (
        np.ones(X.size, np.float32),
        indices.ravel(),
        np.arange(0, X.size + 1, len(sizes), dtype=index_type),
    )
    return sparse.csr_array(parts, shape=(len(X), sizes.sum()))
