"""Models whose joint log-probability is linear in the row, and the counts behind them."""

from types import SimpleNamespace
from typing import Any

import numpy as np
from scipy import sparse

from fastml._algorithms.bayes.posterior import Joint
from fastml._algorithms.linear.design import Design, add_up
from fastml._kernels.bayes.sums import add_counts
from fastml._runtime.blas import single_threaded_blas

_BLAS_STARTS_THREADS = 1 << 17  # multiply-adds


class LinearJoint(Joint):
    """The scores x @ coef.T + intercept. Given a `threshold`, x stands for `x > threshold`."""

    def __init__(self, coef: Any, intercept: Any, threshold: float | None = None) -> None:
        self.columns = np.ascontiguousarray(np.transpose(coef), np.float64)
        self.intercept, self.threshold = np.asarray(intercept, np.float64), threshold
        if self.columns.ndim != 2 or self.intercept.shape != self.columns.shape[1:]:
            raise ValueError("The shapes of the model's fitted attributes disagree. Fit again.")
        self.n_groups = len(self.intercept)

    def row_ns(self, X: Any) -> float:
        """Return a guess of the time to score one row."""
        return X.size / X.shape[0] * (0.5 + self.n_groups * (0.2 if sparse.issparse(X) else 0.05))

    def fill(self, X: Any, start: int, stop: int, scores: np.ndarray) -> None:
        """Set each column of `scores` to the scores of a row."""
        if X.shape[1] != len(self.columns):
            raise ValueError(f"X has {X.shape[1]} features, but the model {len(self.columns)}.")
        n_rows = stop - start
        design, products = Design(self._rows(X, start, stop)), np.empty((n_rows, self.n_groups))
        if design.is_sparse or n_rows * self.columns.size < _BLAS_STARTS_THREADS:
            design.block_times(0, n_rows, self.columns, products)
        else:
            with single_threaded_blas():
                design.block_times(0, n_rows, self.columns, products)
        np.add(products.T, self.intercept[:, None], out=scores[:, :n_rows])
        scores[:, n_rows:] = 0

    def _rows(self, X: Any, start: int, stop: int) -> Any:
        if not sparse.issparse(X):
            return self._counted(X[start:stop])
        indptr = X.indptr[start : stop + 1]
        stored = slice(indptr[0], indptr[-1])
        data = self._counted(X.data[stored]).astype(X.dtype, copy=False)
        return SimpleNamespace(  # making SciPy's matrix would take longer than scoring a few rows
            indptr=indptr - indptr[0],
            indices=X.indices[stored],
            data=data,
            shape=(stop - start, X.shape[1]),
        )

    def _counted(self, values: np.ndarray) -> np.ndarray:
        return values if self.threshold is None else values > self.threshold


def class_counts(
    X: Any, codes: np.ndarray, weights: np.ndarray, n_classes: int, threshold: float | None = None
) -> np.ndarray:
    """Return the weighted sum of each class's rows, or of `rows > threshold`."""
    design = Design(X)
    if threshold is not None:
        threshold = float(design.precision.type(threshold))  # as NumPy compares

    def add(start: int, stop: int) -> np.ndarray:
        counts = np.zeros((n_classes, design.n_columns))
        add_counts(*design.rows[:3], codes, weights, threshold, start, stop, counts)
        return counts

    return add_up(design.over_blocks(add, 1, n_classes * design.n_columns))


def one_hot(X: np.ndarray, sizes: np.ndarray) -> Any:
    """Return category codes, those of column j lying in range(sizes[j]), as a CSR matrix."""
    index_type: Any = np.int32 if max(X.size, sizes.sum()) < 2**31 else np.int64
    indices = X.astype(index_type)
    indices += (sizes.cumsum() - sizes).astype(index_type)
    parts = (
        np.ones(X.size, np.float32),
        indices.ravel(),
        np.arange(0, X.size + 1, len(sizes), dtype=index_type),
    )
    return sparse.csr_array(parts, shape=(len(X), sizes.sum()))
