"""The distance tile: many rows against four others, summed over the features in registers.

Neighbours, k-means and kernel machines all compare every row of one set with every row of
another. One set is packed into panels, each `panel_width` rows stored feature by feature, so a
lane is a row and nothing is summed across lanes. A tile returns four panel-wide vectors, and its
caller reduces them (to a minimum, a threshold test, an exponential) before they touch memory.
"""

from typing import Any

import numpy as np
from numba import types
from numpy.typing import DTypeLike

from fastml._kernels.common import simd
from fastml._kernels.common.simd.vector import Word, word
from fastml._runtime.cpu import REGISTER_BYTES, REGISTER_COUNT
from fastml._runtime.jit import inline, kernel
from fastml._runtime.memory import aligned_empty

TILE_ROWS = 4
# The sums fill half of the registers, which is enough to hide the latency of a multiply-add.
PANEL_BYTES = REGISTER_BYTES * REGISTER_COUNT // (2 * TILE_ROWS)

Tile = tuple[Any, Any, Any, Any]
Four = tuple[int, int, int, int]


def empty_panels(n_rows: int, n_features: int, dtype: DTypeLike) -> np.ndarray:
    """Return room for `n_rows` packed rows, shaped (panel, feature, lane)."""
    width = PANEL_BYTES // np.dtype(dtype).itemsize
    return aligned_empty((-(-n_rows // width), n_features, width), dtype)


@word
def panel_width(typing: Any, panels: Any) -> Word:
    """Return `panels.shape[2]` as a constant, which can be the width of a vector."""
    lanes = types.literal(8 * PANEL_BYTES // panels.dtype.bitwidth)
    return lanes(panels), lambda context, *_: context.get_constant(types.intp, lanes.literal_value)


@kernel
def pack_panels(X: np.ndarray, rows: np.ndarray, origin: np.ndarray, panels: np.ndarray) -> None:
    """Pack X[rows] - origin into the first panels, repeating the last row in any spare lanes.

    Subtracting before narrowing to the panels' type keeps the digits of data far from zero.
    """
    width = panel_width(panels)
    for panel in range((rows.size + width - 1) // width):
        # Four lanes at a time, since each feature's lanes lie in a cache line of their own.
        for lane in range(0, width, TILE_ROWS):
            a, b, c, d = four_from(min(panel * width + lane, rows.size - 1), rows.size)
            a, b, c, d = rows[a], rows[b], rows[c], rows[d]
            for feature in range(X.shape[1]):
                centre = origin[feature]
                panels[panel, feature, lane] = X[a, feature] - centre
                panels[panel, feature, lane + 1] = X[b, feature] - centre
                panels[panel, feature, lane + 2] = X[c, feature] - centre
                panels[panel, feature, lane + 3] = X[d, feature] - centre


@inline
def four_from(first: int, stop: int) -> Four:
    """Return the rows of the tile that starts at `first`, repeating the last one before `stop`."""
    last = stop - 1
    return first, min(first + 1, last), min(first + 2, last), min(first + 3, last)


@inline
def product_tile(panels: np.ndarray, panel: int, others: np.ndarray, rows: Four) -> Tile:
    """Return the dot products of a panel's rows with each of others[rows].

    Distances made from these cancel, so centre the data and recheck close calls exactly.
    """
    width = panel_width(panels)
    a = b = c = d = simd.full_like(simd.load(panels, 0, width), 0)
    for feature in range(panels.shape[1]):
        values = simd.load(panels, (panel, feature, 0), width)
        a = simd.fma(values, others[rows[0], feature], a)
        b = simd.fma(values, others[rows[1], feature], b)
        c = simd.fma(values, others[rows[2], feature], c)
        d = simd.fma(values, others[rows[3], feature], d)
    return a, b, c, d


@inline
def distance_tile(panels: np.ndarray, panel: int, others: np.ndarray, rows: Four) -> Tile:
    """Return the squared distances from a panel's rows to each of others[rows].

    Summing squared differences never cancels, for twice the instructions of `product_tile`.
    """
    width = panel_width(panels)
    a = b = c = d = simd.full_like(simd.load(panels, 0, width), 0)
    for feature in range(panels.shape[1]):
        values = simd.load(panels, (panel, feature, 0), width)
        a = _add_square(values - others[rows[0], feature], a)
        b = _add_square(values - others[rows[1], feature], b)
        c = _add_square(values - others[rows[2], feature], c)
        d = _add_square(values - others[rows[3], feature], d)
    return a, b, c, d


@inline
def _add_square(gap: Any, total: Any) -> Any:
    return simd.fma(gap, gap, total)
