"""The kernel matrix of dense rows."""

from functools import partial
from typing import Any

import numpy as np
from numpy.typing import DTypeLike

from fastml._algorithms.gram.base import (
    ComputedGram,
    RowWriter,
    empty_chunk,
    panel_norms,
    panel_rows,
)
from fastml._algorithms.gram.columns import sample_rows
from fastml._algorithms.gram.function import Kernel, squared_norms
from fastml._kernels.common.tile import empty_panels, pack_panels
from fastml._kernels.gram.chunk import Terms
from fastml._kernels.gram.dense import (
    add_dot_products,
    dense_matrix,
    dense_product,
    squared_distances,
    take_centred,
)
from fastml._runtime.pool import per_thread, run_blocks

_CANCELLING = 1e5  # gamma times a squared norm, past which RBF's dot-product form loses digits
_PACKED_BYTES = 1 << 19  # a product packs its rows in pieces that stay in the cache


def direct_values(kernel: Kernel, X: np.ndarray, Y: np.ndarray) -> np.ndarray:
    """Return the matrix one row at a time, which for a very few rows beats filling a panel."""
    values = np.zeros((len(X), len(Y)))
    for row, out in zip(X.astype(np.float64), values, strict=True):
        if kernel.name == "rbf":
            squared_distances(Y, row, out)
        else:
            add_dot_products(Y, np.arange(len(Y)), row, out)
    return np.exp(-kernel.gamma * values) if kernel.name == "rbf" else kernel.of_products(values)


class DenseGram(ComputedGram):
    """Rows are centred, packed and narrowed as they are needed, so X is never copied whole."""

    def __init__(self, kernel: Kernel, X: np.ndarray, Y: np.ndarray) -> None:
        self._X, self._Y = X, Y
        self._origin = np.zeros(X.shape[1])
        if kernel.name == "rbf" and len(Y):
            self._origin = sample_rows(Y).mean(axis=0, dtype=np.float64)
        row_norms = squared_norms(X, self._origin)
        column_norms = row_norms if Y is X else squared_norms(Y, self._origin)
        self._by_differences = None
        if kernel.name == "rbf" and kernel.gamma * float(column_norms.max(initial=0)) > _CANCELLING:
            # With no norms, `single_errors` also declines float32.
            self._by_differences, self._origin = True, np.zeros(X.shape[1])
            row_norms, column_norms = np.zeros(len(X)), np.zeros(len(Y))
        super().__init__(kernel, (row_norms, column_norms), X.shape[1])
        self.entry_ns = (X.shape[1] + 20) / 100

    def row_writer(self, columns: np.ndarray, dtype: DTypeLike) -> RowWriter:
        """Pack the columns' rows of Y, once for all calls."""
        width, n_features = panel_rows(dtype), self._X.shape[1]
        panels = empty_panels(columns.size, n_features, dtype)
        norms = panel_norms(self._column_norms, columns, dtype)
        chunk = per_thread(partial(empty_chunk, dtype))

        def pack(first: int, stop: int) -> None:
            rows = columns[first * width : stop * width]
            pack_panels(self._Y, rows, self._origin, panels[first:stop])

        def write(rows: np.ndarray, out: np.ndarray) -> None:
            sources = self._centred(self._X, rows, dtype), self._row_norms[rows]

            def fill(first: int, stop: int) -> None:
                at = first * width
                targets = panels[first:stop], norms[at:]
                options = self._by_differences, chunk()
                dense_matrix(self._formula, *targets, *sources, *options, out, at)

            run_blocks(fill, len(panels), width * rows.size * self.entry_ns)

        run_blocks(pack, len(panels), width * n_features / 2)
        return write

    def _centred(self, X: np.ndarray, rows: np.ndarray, dtype: DTypeLike) -> np.ndarray:
        out = np.empty((rows.size, X.shape[1]), dtype)
        run_blocks(
            lambda a, b: take_centred(X, rows[a:b], self._origin, out[a:b]),
            rows.size,
            X.shape[1] / 2,
        )
        return out

    def _sum_terms(self, rows: np.ndarray, columns: np.ndarray, terms: Terms, out: Any) -> None:
        if self._kernel.name == "linear" and len(out) == 1 == len(terms.outputs):
            self._sum_linear(rows, columns, terms.coefficients[0], out[0])
            return
        dtype, n_features = terms.coefficients.dtype, self._X.shape[1]
        width = panel_rows(dtype)
        piece = width * max(_PACKED_BYTES // (width * n_features * dtype.itemsize), 1)
        sources = self._centred(self._Y, columns, dtype), self._column_norms[columns]
        norms = panel_norms(self._row_norms, rows, dtype)
        scratch = per_thread(
            lambda: (empty_panels(min(piece, rows.size), n_features, dtype), empty_chunk(dtype))
        )

        def add(start: int, stop: int) -> None:
            panels, chunk = scratch()
            for at in range(start, stop, piece):
                part = rows[at : min(at + piece, stop)]
                pack_panels(self._X, part, self._origin, panels)
                targets = panels[: -(-part.size // width)], norms[at:]
                options = self._by_differences, chunk
                dense_product(self._formula, *targets, *sources, *options, terms, out, at)

        row_ns = columns.size * (self.entry_ns + len(terms.coefficients) / 100)
        run_blocks(add, rows.size, row_ns, multiple_of=width)

    def _sum_linear(self, rows: np.ndarray, columns: np.ndarray, weights: Any, out: Any) -> None:
        normal = np.einsum("i,ij->j", weights, self._Y[columns], dtype=np.float64)
        run_blocks(
            lambda a, b: add_dot_products(self._X, rows[a:b], normal, out[a:b]),
            rows.size,
            normal.size / 4,
        )
