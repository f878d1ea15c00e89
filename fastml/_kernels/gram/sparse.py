"""Kernel functions of sparse rows.

A panel of targets is spread out over just the features that it uses. Each stored value of a source
then costs one multiply-add for the whole panel, with no merging of index lists.
"""

from typing import NamedTuple

import numpy as np

from fastml._kernels.common import simd
from fastml._kernels.common.csr import Csr
from fastml._kernels.common.tile import panel_width
from fastml._kernels.gram.chunk import CHUNK, Formula, Terms, add_terms, apply_formula
from fastml._runtime.jit import inline, kernel


class Spread(NamedTuple):
    """A feature's values are lanes[slots[feature]]. Slot 0 is all zero, as `slots` is at rest."""

    slots: np.ndarray
    lanes: np.ndarray


class SparseRows(NamedTuple):
    """Some rows of a matrix, and their squared norms."""

    matrix: Csr
    rows: np.ndarray
    norms: np.ndarray


@inline
def _spread_out(X: Csr, rows: np.ndarray, spread: Spread) -> None:
    slots, lanes = spread
    width = panel_width(lanes)
    zeros = simd.full_like(simd.load(lanes, 0, width), 0)
    simd.store(lanes, 0, zeros)
    n_slots = 0
    for lane in range(rows.size):
        for entry in range(X.indptr[rows[lane]], X.indptr[rows[lane] + 1]):
            feature = X.indices[entry]
            if slots[feature] == 0:
                n_slots += 1
                slots[feature] = n_slots
                simd.store(lanes, n_slots * width, zeros)
            lanes[slots[feature], lane] = X.data[entry]


@inline
def _release(X: Csr, rows: np.ndarray, spread: Spread) -> None:
    for row in rows:
        for entry in range(X.indptr[row], X.indptr[row + 1]):
            spread.slots[X.indices[entry]] = 0


@inline
def _multiply(spread: Spread, X: Csr, rows: np.ndarray, chunk: np.ndarray) -> None:
    width = panel_width(chunk)
    for source in range(rows.size):
        total = simd.full_like(simd.load(chunk, 0, width), 0)
        for entry in range(X.indptr[rows[source]], X.indptr[rows[source] + 1]):
            values = simd.load(spread.lanes, spread.slots[X.indices[entry]] * width, width)
            total = simd.fma(values, X.data[entry], total)
        simd.store(chunk, source * width, total)


@inline
def _subtract(X: Csr, targets: np.ndarray, Y: Csr, sources: np.ndarray, chunk: np.ndarray) -> None:
    """Fill the chunk with what the dot products would be if all norms were zero."""
    for source in range(sources.size):
        for lane in range(chunk.shape[1]):
            row = targets[min(lane, targets.size - 1)]
            i, i_stop = X.indptr[row], X.indptr[row + 1]
            j, j_stop = Y.indptr[sources[source]], Y.indptr[sources[source] + 1]
            total = 0.0
            while i < i_stop or j < j_stop:
                in_x = j == j_stop or (i < i_stop and X.indices[i] <= Y.indices[j])
                in_y = i == i_stop or (j < j_stop and Y.indices[j] <= X.indices[i])
                gap = (X.data[i] if in_x else 0.0) - (Y.data[j] if in_y else 0.0)
                total, i, j = total + gap * gap, i + in_x, j + in_y
            chunk[source, lane] = -0.5 * total


@kernel
def sparse_matrix(
    formula: Formula,
    targets: SparseRows,
    sources: SparseRows,
    by_differences: bool | None,
    spread: Spread,
    chunk: np.ndarray,
    out: np.ndarray,
) -> None:
    """Set out[t, s] to the kernel value of target t and source s."""
    width = panel_width(chunk)
    for panel in range((targets.rows.size + width - 1) // width):
        rows = targets.rows[panel * width : (panel + 1) * width]
        _spread_out(targets.matrix, rows, spread)
        for first in range(0, sources.rows.size, CHUNK):
            stop = min(first + CHUNK, sources.rows.size)
            if by_differences is None:
                _multiply(spread, sources.matrix, sources.rows[first:stop], chunk)
            else:
                _subtract(targets.matrix, rows, sources.matrix, sources.rows[first:stop], chunk)
            apply_formula(formula, chunk, sources.norms[first:stop], targets.norms, panel)
            for lane in range(rows.size):
                for source in range(stop - first):
                    out[panel * width + lane, first + source] = chunk[source, lane]
        _release(targets.matrix, rows, spread)


@kernel
def sparse_product(
    formula: Formula,
    targets: SparseRows,
    sources: SparseRows,
    by_differences: bool | None,
    spread: Spread,
    chunk: np.ndarray,
    terms: Terms,
    out: np.ndarray,
    first_column: int,
) -> None:
    """Add each target's sums to its column of `out`, which has room for whole panels."""
    width = panel_width(chunk)
    for panel in range((targets.rows.size + width - 1) // width):
        rows = targets.rows[panel * width : (panel + 1) * width]
        _spread_out(targets.matrix, rows, spread)
        for group in range(terms.outputs.shape[0]):
            for first in range(terms.starts[group], terms.starts[group + 1], CHUNK):
                stop = min(first + CHUNK, terms.starts[group + 1])
                if by_differences is None:
                    _multiply(spread, sources.matrix, sources.rows[first:stop], chunk)
                else:
                    _subtract(targets.matrix, rows, sources.matrix, sources.rows[first:stop], chunk)
                apply_formula(formula, chunk, sources.norms[first:stop], targets.norms, panel)
                add_terms(terms, group, first, stop, chunk, out, first_column + panel * width)
        _release(targets.matrix, rows, spread)


@kernel
def partial_distances(Y: Csr, vector: np.ndarray, out: np.ndarray) -> None:
    """Set out[i] to the squared distance of Y[i] from `vector`, less the vector's squared norm."""
    for row in range(out.size):
        total = 0.0
        for entry in range(Y.indptr[row], Y.indptr[row + 1]):
            total += Y.data[entry] * (Y.data[entry] - 2 * vector[Y.indices[entry]])
        out[row] = total


@kernel
def store_nonzeros(X: np.ndarray, start: int, stop: int, out: Csr) -> None:
    """Append the rows start:stop of X to `out`, whose arrays have one element to spare."""
    entry = out.indptr[start]
    for row in range(start, stop):
        for feature in range(X.shape[1]):
            out.indices[entry], out.data[entry] = feature, X[row, feature]
            entry += X[row, feature] != 0
        out.indptr[row + 1] = entry
