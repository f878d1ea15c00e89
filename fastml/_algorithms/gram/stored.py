"""A kernel matrix that is stored whole: precomputed, made by a user's function, or small."""

from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import DTypeLike
from scipy import sparse

from fastml._algorithms.gram.base import Gram, RowWriter, empty_chunk, finite_diagonal, panel_rows
from fastml._kernels.gram.chunk import Terms
from fastml._kernels.gram.stored import stored_matrix, stored_product
from fastml._runtime.memory import require_memory
from fastml._runtime.pool import run_blocks


def count_rows(X: Any) -> int:
    """Return the rows of a matrix, or the length of a list of any objects."""
    return X.shape[0] if hasattr(X, "shape") else len(X)


def call_kernel(function: Callable[[Any, Any], Any], X: Any, Y: Any) -> np.ndarray:
    """Return function(X, Y), checked."""
    shape = count_rows(X), count_rows(Y)
    if 0 in shape:
        return np.empty(shape)
    what = "The {:,} x {:,} matrix of a callable kernel".format(*shape)
    require_memory(8 * shape[0] * shape[1], what, "Use fewer rows or a built-in kernel.")
    values = function(X, Y)
    values = np.ascontiguousarray(values.toarray() if sparse.issparse(values) else values, float)
    if values.shape != shape:
        raise ValueError(
            f"kernel must return a matrix of the shape {shape}, with a value for each pair of rows "
            f"of its two arguments; got {values.shape}."
        )
    if not np.isfinite(values).all():
        raise ValueError(
            "kernel returned NaN or infinity; it must give finite values for all rows."
        )
    return values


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

    def _sum_terms(self, rows: np.ndarray, columns: np.ndarray, terms: Terms, out: Any) -> None:
        dtype = terms.coefficients.dtype

        def add(start: int, stop: int) -> None:
            chunk = empty_chunk(dtype)
            chunk[:] = 0  # spare lanes must not hold subnormal numbers, which are slow
            stored_product(self.values, rows[start:stop], columns, chunk, terms, out, start)

        run_blocks(add, rows.size, columns.size * self.entry_ns, multiple_of=panel_rows(dtype))
