"""Kernel functions of dense rows, on the distance tile. Targets come packed in panels."""

import numpy as np

from fastml._kernels.common import simd
from fastml._kernels.common.tile import (
    TILE_ROWS,
    distance_tile,
    four_from,
    panel_width,
    product_tile,
)
from fastml._kernels.gram.chunk import CHUNK, Formula, Terms, add_terms, apply_formula
from fastml._runtime.jit import REORDER, inline, kernel


@kernel(fastmath=REORDER)
def squared_distances(X: np.ndarray, origin: np.ndarray, out: np.ndarray) -> None:
    """Set out[i] to the squared distance of X[i] from `origin`, in float64."""
    for row in range(X.shape[0]):
        total = 0.0
        for feature in range(X.shape[1]):
            gap = X[row, feature] - origin[feature]
            total += gap * gap
        out[row] = total


@kernel(fastmath=REORDER)
def moments(
    edges: np.ndarray, values: np.ndarray, width: int, origin: float, shares: np.ndarray
) -> tuple[float, float]:
    """Return the weighted sums of the rows' gaps from `origin`, and of their squares.

    Each row holds the values between two `edges`, and as many zeros as make up its `width`.
    """
    total = squares = 0.0
    for row in range(shares.size):
        n_zeros = width - (edges[row + 1] - edges[row])
        own_total = -origin * n_zeros
        own_squares = origin * origin * n_zeros if n_zeros else 0.0
        for entry in range(edges[row], edges[row + 1]):
            gap = values[entry] - origin
            own_total += gap
            own_squares += gap * gap
        total += shares[row] * own_total
        squares += shares[row] * own_squares
    return total, squares


@kernel
def take_centred(X: np.ndarray, rows: np.ndarray, origin: np.ndarray, out: np.ndarray) -> None:
    """Set `out` to X[rows] - origin."""
    for position in range(rows.size):
        row = rows[position]
        for feature in range(X.shape[1]):
            out[position, feature] = X[row, feature] - origin[feature]


@inline
def _multiply(
    panels: np.ndarray,
    panel: int,
    sources: np.ndarray,
    first: int,
    stop: int,
    by_differences: bool | None,
    chunk: np.ndarray,
) -> None:
    """Fill the chunk with dot products, or with what they would be if all norms were zero."""
    width = panel_width(panels)
    for source in range(first, stop, TILE_ROWS):
        rows = four_from(source, stop)
        if by_differences is None:
            a, b, c, d = product_tile(panels, panel, sources, rows)
        else:
            a, b, c, d = distance_tile(panels, panel, sources, rows)
            a, b, c, d = a * -0.5, b * -0.5, c * -0.5, d * -0.5
        at = (source - first) * width
        simd.store(chunk, at, a)
        simd.store(chunk, at + width, b)
        simd.store(chunk, at + 2 * width, c)
        simd.store(chunk, at + 3 * width, d)


@kernel
def dense_matrix(
    formula: Formula,
    panels: np.ndarray,
    target_norms: np.ndarray,
    sources: np.ndarray,
    source_norms: np.ndarray,
    by_differences: bool | None,
    chunk: np.ndarray,
    out: np.ndarray,
    first_column: int,
) -> None:
    """Set out[s, first_column + t] to the kernel value of source s and target t."""
    width = panel_width(panels)
    for panel in range(panels.shape[0]):
        at = first_column + panel * width
        for first in range(0, sources.shape[0], CHUNK):
            stop = min(first + CHUNK, sources.shape[0])
            _multiply(panels, panel, sources, first, stop, by_differences, chunk)
            apply_formula(formula, chunk, source_norms[first:stop], target_norms, panel)
            for source in range(first, stop):
                values = simd.load(chunk, (source - first) * width, width)
                if at + width <= out.shape[1]:
                    simd.store(out, source * out.shape[1] + at, values)
                else:
                    simd.store_first(out, source * out.shape[1] + at, out.shape[1] - at, values)


@kernel
def dense_product(
    formula: Formula,
    panels: np.ndarray,
    target_norms: np.ndarray,
    sources: np.ndarray,
    source_norms: np.ndarray,
    by_differences: bool | None,
    chunk: np.ndarray,
    terms: Terms,
    out: np.ndarray,
    first_column: int,
) -> None:
    """Add each target's sums to its column of `out`, which has room for whole panels."""
    for panel in range(panels.shape[0]):
        at = first_column + panel * panel_width(panels)
        for group in range(terms.outputs.shape[0]):
            for first in range(terms.starts[group], terms.starts[group + 1], CHUNK):
                stop = min(first + CHUNK, terms.starts[group + 1])
                _multiply(panels, panel, sources, first, stop, by_differences, chunk)
                apply_formula(formula, chunk, source_norms[first:stop], target_norms, panel)
                add_terms(terms, group, first, stop, chunk, out, at)


@kernel(fastmath=REORDER)
def add_dot_products(X: np.ndarray, rows: np.ndarray, vector: np.ndarray, out: np.ndarray) -> None:
    """Add X[rows] @ vector to `out`."""
    for position in range(rows.size):
        row, total = rows[position], 0.0
        for feature in range(vector.size):
            total += X[row, feature] * vector[feature]
        out[position] += total


@kernel(fastmath=REORDER)
def chi_squared(X: np.ndarray, Y: np.ndarray, out: np.ndarray) -> None:
    """Set out[i, j] to the sum of (x - y)**2 / (x + y) over non-negative X[i] and Y[j]."""
    for i in range(X.shape[0]):
        for j in range(Y.shape[0]):
            total = 0.0
            for feature in range(X.shape[1]):
                x, y = np.float64(X[i, feature]), np.float64(Y[j, feature])
                total += (x - y) * (x - y) / (x + y + 1e-300)
            out[i, j] = total
