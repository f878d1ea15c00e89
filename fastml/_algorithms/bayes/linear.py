"""Models whose joint log-probability is linear in the row, and the counts behind them."""

from contextlib import nullcontext
from typing import Any

import numpy as np
from scipy import sparse

from fastml._algorithms.bayes.posterior import Finish, Joint
from fastml._algorithms.linear.design import Design, add_up
from fastml._kernels.bayes.sums import add_counts
from fastml._kernels.linear.products import multiply_matrix
from fastml._kernels.linear.rows import Rows
from fastml._runtime.blas import single_threaded_blas

_BLAS_STARTS_THREADS = 1 << 13  # multiply-adds
_CACHED_VALUES = 1 << 16


class LinearJoint(Joint):
    """The scores x @ coef.T + intercept. Given a `threshold`, x stands for `x > threshold`.

    Of two groups, the first may have an intercept alone.
    """

    def __init__(self, coef: Any, intercept: Any, threshold: float | None = None) -> None:
        self.columns = np.ascontiguousarray(np.transpose(coef), np.float64)
        self.intercept, self.threshold = np.asarray(intercept, np.float64), threshold
        self.n_groups = len(self.intercept)
        shapes = self.columns.shape[1:], self.intercept.shape
        if shapes not in (((self.n_groups,),) * 2, ((1,), (2,))) or not self.columns.size:
            raise ValueError("The shapes of the model's fitted attributes disagree. Fit again.")

    def row_ns(self, X: Any) -> float:
        """Return a guess of the time to score one row."""
        return X.size / X.shape[0] * (0.5 + self.n_groups * (0.2 if sparse.issparse(X) else 0.05))

    def fill(self, X: Any, start: int, stop: int, scores: np.ndarray) -> None:
        """Set each column of `scores` to the scores of a row."""
        if X.shape[1] != len(self.columns):
            raise ValueError(f"X has {X.shape[1]} features, but the model {len(self.columns)}.")
        n_rows, n_constant = stop - start, self.n_groups - self.columns.shape[1]
        scores[:n_constant] = scores[:, n_rows:] = 0
        multiply = self._multiply_sparse if sparse.issparse(X) else self._multiply_dense
        multiply(X, start, stop, scores[n_constant:, :n_rows])
        scores += self.intercept[:, None]

    def _multiply_dense(self, X: np.ndarray, start: int, stop: int, out: np.ndarray) -> None:
        step = max(_CACHED_VALUES // X.shape[1], 32)
        for first in range(start, stop, step):
            rows = self._counted(X[first : min(first + step, stop)]).astype(np.float64, copy=False)
            np.matmul(self.columns.T, rows.T, out=out[:, first - start :][:, : len(rows)])

    def _multiply_sparse(self, X: Any, start: int, stop: int, out: np.ndarray) -> None:
        indptr, products = X.indptr[start : stop + 1], np.empty(out.shape[::-1])
        stored = slice(indptr[0], indptr[-1])
        data = self._counted(X.data[stored]).astype(X.dtype, copy=False)
        rows = Rows(indptr - indptr[0], X.indices[stored], data, np.empty(0))
        multiply_matrix(rows, 0, stop - start, self.columns, np.empty(0), products)
        out[:] = products.T

    def _counted(self, values: np.ndarray) -> np.ndarray:
        return values if self.threshold is None else values > self.threshold

    def _collect(self, X: Any, finish: Finish, out: np.ndarray) -> np.ndarray:
        is_small = X.size * self.n_groups < _BLAS_STARTS_THREADS
        with nullcontext() if is_small else single_threaded_blas():
            return super()._collect(X, finish, out)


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
