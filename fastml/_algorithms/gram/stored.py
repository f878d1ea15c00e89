"""A kernel matrix that is stored whole: precomputed, made by a user's function, or small."""

from typing import Any

import numpy as np
from numpy.typing import DTypeLike

from fastml._algorithms.gram.base import (
    Gram,
    Groups,
    RowWriter,
    finite_diagonal,
)
from fastml._kernels.gram.chunk import Terms
from fastml._kernels.gram.stored import stored_matrix, stored_product
from fastml._runtime.blas import single_threaded_blas
from fastml._runtime.pool import run_blocks

_FEW_TERMS = 4096  # too few for BLAS to start its threads


def count_rows(X: Any) -> int:
    """Return the rows of a matrix, or the length of a list of any objects."""
    return X.shape[0] if hasattr(X, "shape") else len(X)


class StoredGram(Gram):
    """Reads the values from a finite C array."""

    entry_ns = 1.0

    def __init__(self, values: np.ndarray) -> None:
        self.values = values
        self.shape = values.shape[0], values.shape[1]

    def diagonal(self) -> np.ndarray:
        """Return the diagonal of a square matrix."""
        return finite_diagonal(self.values.diagonal().astype(np.float64))

    def single_errors(self) -> None:
        """Return None: narrowing stored values would save nothing."""

    def row_writer(self, columns: np.ndarray, dtype: DTypeLike) -> RowWriter:
        """Prepare to copy rows."""

        def write(rows: np.ndarray, out: np.ndarray) -> None:
            run_blocks(
                lambda a, b: stored_matrix(self.values, rows[a:b], columns, out[a:b]),
                rows.size,
                columns.size * self.entry_ns,
            )

        return write

    def product(
        self,
        coefficients: np.ndarray,
        rows: np.ndarray | None = None,
        columns: np.ndarray | None = None,
        dtype: DTypeLike = np.float64,
        groups: Groups | None = None,
    ) -> np.ndarray:
        """Return what `Gram.product` does, through BLAS for the whole matrix or a few terms."""
        if rows is groups is None and self.shape[0] * coefficients.size < _FEW_TERMS:
            values = self.values if columns is None else self.values.take(columns, axis=1)
            return np.matmul(coefficients, values.T, dtype=np.float64)
        if not (rows is columns is groups is None):
            return super().product(coefficients, rows, columns, dtype, groups)
        out = np.empty((*coefficients.shape[:-1], self.shape[0]))

        def multiply(start: int, stop: int) -> None:
            out[..., start:stop] = coefficients @ self.values[start:stop].T

        with single_threaded_blas():
            run_blocks(
                multiply, self.shape[0], self.shape[1] / 2 + coefficients.size / 30, multiple_of=64
            )
        return out

    def _sum_terms(self, rows: np.ndarray, columns: np.ndarray, terms: Terms, out: Any) -> None:
        def add(start: int, stop: int) -> None:
            values = np.empty(columns.size)
            stored_product(self.values, rows[start:stop], columns, values, terms, out, start)

        run_blocks(add, rows.size, columns.size * self.entry_ns)
