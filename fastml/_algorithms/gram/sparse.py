"""The kernel matrix of sparse rows."""

from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import DTypeLike
from scipy import sparse

from fastml._algorithms.directions import reduce_rows
from fastml._algorithms.gram.base import (
    ComputedGram,
    RowWriter,
    empty_chunk,
    panel_norms,
    panel_rows,
)
from fastml._algorithms.gram.columns import far_origin, sample_rows, shifted
from fastml._algorithms.gram.function import Kernel
from fastml._kernels.common.csr import Csr, csr_parts
from fastml._kernels.gram.chunk import Terms
from fastml._kernels.gram.sparse import (
    SparseRows,
    Spread,
    partial_distances,
    sparse_matrix,
    sparse_product,
    store_nonzeros,
)
from fastml._runtime.memory import aligned_empty
from fastml._runtime.pool import block_size, per_thread, run_blocks

_REPAYING_ROWS = 2000  # with fewer on either side, a sparse copy costs more than it saves
_SPARSE_SHARE = 0.2
# Gamma times a squared norm, past which RBF's dot-product form keeps under nine digits. Dense rows
# leave that form sooner, since for them the alternative costs little.
_CANCELLING = 1e7


def is_mostly_zero(kernel: Kernel, X: np.ndarray, Y: np.ndarray) -> bool:
    """Return whether dense matrices, such as one-hot codes, are quicker to use as sparse ones."""
    if min(len(X), len(Y)) < _REPAYING_ROWS:
        return False
    sample = sample_rows(Y)
    is_tame = kernel.gamma * float(np.einsum("ij,ij->i", sample, sample).max()) < 1e3
    share = max(np.count_nonzero(part) / part.size for part in (sample, sample_rows(X)))
    return kernel.name != "linear" and is_tame and share < _SPARSE_SHARE


def _as_csr(X: Any) -> Any:
    if sparse.issparse(X):
        return X.astype(np.float64, copy=False)
    n_stored = np.count_nonzero(X != 0)
    index = np.int32 if n_stored < 2**31 - 1 else np.int64
    parts = Csr(np.zeros(len(X) + 1, index), np.empty(n_stored + 1, index), np.empty(n_stored + 1))
    step = block_size(len(X), X.shape[1])
    for start in range(0, len(X), step):  # in order, since each block writes one element too many
        store_nonzeros(X, start, min(start + step, len(X)), parts)
    return sparse.csr_array((parts.data[:-1], parts.indices[:-1], parts.indptr), X.shape)


@np.errstate(over="ignore", invalid="ignore")
def direct_sparse_values(kernel: Kernel, X: Any, Y: Any) -> np.ndarray | None:
    """Return the matrix of a very few rows against a sparse Y, unless digits would cancel."""
    X, values = _as_csr(X), np.empty((X.shape[0], Y.shape[0]))
    for start, stop, out in zip(X.indptr, X.indptr[1:], values, strict=False):
        vector, stored = np.zeros(X.shape[1]), X.data[start:stop]
        vector[X.indices[start:stop]] = stored
        if kernel.name != "rbf":
            out[:] = kernel.of_products(Y @ vector)
        elif kernel.gamma * (norm := (stored * stored).sum()) <= _CANCELLING:
            partial_distances(csr_parts(Y), vector, out)
            out[:] = np.exp(-kernel.gamma * np.maximum(out + norm, 0))
        else:
            return None
    return values


@np.errstate(over="ignore")
def _squared_norms(X: Any) -> np.ndarray:
    return reduce_rows(np.add, X.data**2, X.indptr)


class SparseGram(ComputedGram):
    """A value costs one multiply-add for each number stored in one of its two rows."""

    batch_rows = 64

    def __init__(self, kernel: Kernel, X: Any, Y: Any) -> None:
        origin = far_origin(Y) if kernel.name == "rbf" else None
        self._X = shifted(_as_csr(X), origin)
        self._Y = self._X if Y is X else shifted(_as_csr(Y), origin)
        row_norms = _squared_norms(self._X)
        column_norms = row_norms if Y is X else _squared_norms(self._Y)
        self.entry_ns = (self._Y.nnz / max(Y.shape[0], 1) + 10) / 50
        self._by_differences = None
        if kernel.name == "rbf" and kernel.gamma * float(column_norms.max(initial=0)) > _CANCELLING:
            # With no norms, `single_errors` also declines float32.
            self._by_differences, self._X, self._Y = True, _as_csr(X), _as_csr(Y)
            row_norms, column_norms = np.zeros(X.shape[0]), np.zeros(Y.shape[0])
            self.entry_ns *= 20
        super().__init__(kernel, (row_norms, column_norms), int(np.diff(self._X.indptr).max()))

    def _scratch(self, dtype: DTypeLike) -> Callable[[], tuple[Spread, np.ndarray]]:
        n_features, width = self._X.shape[1], panel_rows(dtype)
        shape = min(n_features, width * self._n_terms) + 1, width
        return per_thread(
            lambda: (
                Spread(np.zeros(n_features, np.int32), aligned_empty(shape, dtype)),
                empty_chunk(dtype),
            )
        )

    def _targets(self, rows: np.ndarray, dtype: DTypeLike) -> SparseRows:
        return SparseRows(csr_parts(self._X), rows, panel_norms(self._row_norms, rows, dtype))

    def _sources(self, columns: np.ndarray) -> SparseRows:
        return SparseRows(csr_parts(self._Y), columns, self._column_norms[columns])

    def row_writer(self, columns: np.ndarray, dtype: DTypeLike) -> RowWriter:
        """Prepare to compute rows, a panel of them at a time."""
        sources, scratch = self._sources(columns), self._scratch(dtype)

        def write(rows: np.ndarray, out: np.ndarray) -> None:
            def fill(start: int, stop: int) -> None:
                targets = self._targets(rows[start:stop], dtype)
                options = self._by_differences, *scratch()
                sparse_matrix(self._formula, targets, sources, *options, out[start:stop])

            run_blocks(fill, rows.size, columns.size * self.entry_ns, multiple_of=panel_rows(dtype))

        return write

    def _sum_terms(self, rows: np.ndarray, columns: np.ndarray, terms: Terms, out: Any) -> None:
        if self._kernel.name == "linear" and len(out) == 1 == len(terms.outputs):
            out[0, : rows.size] += self._X[rows] @ (terms.coefficients[0] @ self._Y[columns])
            return
        dtype = terms.coefficients.dtype
        sources, scratch = self._sources(columns), self._scratch(dtype)

        def add(start: int, stop: int) -> None:
            targets = self._targets(rows[start:stop], dtype)
            options = self._by_differences, *scratch()
            sparse_product(self._formula, targets, sources, *options, terms, out, start)

        run_blocks(add, rows.size, columns.size * self.entry_ns, multiple_of=panel_rows(dtype))
