"""The nearest centre by a float32 tile, for only the rows whose label may have changed.

A row's `slack` is a lower bound on how much farther its second centre is than its own: Hamerly's
two bounds (2010) in one number. Moving centres erode it. Rows left with none are packed into a
panel, straight from X, and meet every centre in float32. Where the rounding error of that screen
could hide another winner, float64 decides, so the labels are those of plain Lloyd's.
"""

from typing import Any, NamedTuple

import numpy as np

from fastml._kernels.common import simd
from fastml._kernels.common.simd import LANES
from fastml._kernels.common.tile import (
    PANEL_BYTES,
    TILE_ROWS,
    four_from,
    product_tile,
)
from fastml._kernels.common.transpose import transpose
from fastml._kernels.kmeans.distances import nearest_center, prefetch_row
from fastml._runtime.jit import REORDER, inline, kernel
from fastml._runtime.memory import aligned_empty

WIDTH = PANEL_BYTES // 4
BATCH = 4096  # rows whose bounds are tested before any of them is packed
_CACHED_BYTES = 1 << 22  # rows this small come quickly enough without prefetching
ROUND_DOWN = np.float32(1 - 2.0**-22)
# Squared lengths between these two neither overflow float32 nor lose digits to underflow.
_TINY, _HUGE = 1e-30, 1e30


class Stage(NamedTuple):
    """One thread's space for packing rows."""

    rows: np.ndarray  # a batch's rows that need distances
    square: np.ndarray
    panel: np.ndarray
    norms: np.ndarray  # of the panel's rows, squared
    found: np.ndarray  # an integer for each of the panel's rows


def new_stage(n_features: int) -> Stage:
    """Return an unfilled stage."""
    space = aligned_empty((LANES * LANES + WIDTH * (1 + n_features),), np.float32)
    square, lanes = space[: LANES * LANES], space[LANES * LANES :].reshape(1, -1, WIDTH)
    rows, found = np.empty(BATCH, np.int32), np.empty(WIDTH, np.int32)
    return Stage(rows, square.reshape(LANES, -1), lanes[:, 1:], lanes[0, 0], found)


@inline
def list_stale(
    labels: np.ndarray, slack: np.ndarray, erosion: np.ndarray, span: Any, rows: np.ndarray
) -> int:
    """Erode the slack of the rows in range(*span); list and count those that have none left."""
    n_stale = 0
    for row in range(span[0], span[1]):
        left = slack[row] * ROUND_DOWN - erosion[labels[row]]
        slack[row] = left
        rows[n_stale] = row
        n_stale += not left > 0
    return n_stale


@inline
def pack_rows(X: np.ndarray, origin: np.ndarray, stage: Stage, first: int, stop: int) -> None:
    """Pack X[stage.rows[first:stop]] - origin in the panel, the last row filling spare lanes."""
    rows, square, panel, norms, _ = stage
    n_features = X.shape[1]
    for lane in range(0, WIDTH, LANES):
        norm = simd.splat(np.float32(0))
        for feature in range(0, n_features, LANES):
            n_left = n_features - feature
            offset = simd.load_first(origin, feature, n_left)
            for i in range(LANES):
                at = rows[min(first + lane + i, stop - 1)] * n_features + feature
                # Reading on into the next row is harmless, and needs no mask.
                fits = at + LANES <= X.size
                values = simd.load(X, at) if fits else simd.load_first(X, at, n_left)
                simd.store(square, i * LANES, simd.convert(values - offset, np.float32))
            transpose(square)
            for i in range(min(LANES, n_left)):
                column = simd.load(square, i * LANES)
                simd.store(panel, (feature + i) * WIDTH + lane, column)
                norm = simd.fma(column, column, norm)
        simd.store(norms, lane, norm)


@inline
def prefetch_share(X: np.ndarray, stage: Stage, span: Any, center: int, n_centers: int) -> None:
    """Start loading the share of the next panel's rows that falls to the tile at `center`.

    Spread over the tiles like this, the wait for memory hides behind arithmetic.
    """
    first, stop = span
    if X.nbytes > _CACHED_BYTES:
        share = 1 + WIDTH // np.uint32(n_centers // TILE_ROWS + 1)
        first += WIDTH + center // TILE_ROWS * share
        for i in range(first, min(first + share, span[0] + 2 * WIDTH, stop)):
            prefetch_row(X, np.int64(stage.rows[i]))


@inline
def screen_error(n_features: int, norms: Any, squared: Any) -> Any:
    """Bound the error of squared distances from a tile, given the rows' squared norms.

    Rounding x and c and summing d terms errs by at most (d + 4) u (|x| + |c|)^2, with u = 2^-24.
    As |c| <= |x| + |x - c|, that is below 5 (d + 4) u (|x|^2 + |x - c|^2), so a far centre
    loosens no bound but its own. The rest of the factor covers the use of computed values.
    """
    factor = 6 * (n_features + 8) * 2.0**-24 if n_features < 400_000 else np.inf
    return simd.where(norms < _HUGE, (norms + squared + _TINY) * factor, np.inf)


@inline(fastmath=REORDER)
def _narrow(centers: np.ndarray, origin: np.ndarray, out: np.ndarray, halves: np.ndarray) -> None:
    for center in range(centers.shape[0]):
        norm = 0.0
        for feature in range(centers.shape[1]):
            value = centers[center, feature] - origin[feature]
            out[center, feature] = value
            norm += value * value
        halves[center] = norm / 2


@inline
def _rank(leaders: Any, scores: Any, center: int) -> Any:
    """Enter a centre in each lane's (least score, next score, centre of the least). NaN loses."""
    least, second, nearest = leaders
    return (
        simd.minimum(scores, least),
        simd.minimum(simd.maximum(least, scores), second),
        simd.where(scores < least, center, nearest),
    )


@inline
def _two_nearest(X: np.ndarray, stage: Stage, span: Any, narrowed: np.ndarray, halves: np.ndarray) -> Any:
    """Rank the centres by |c|^2 / 2 - x.c. `halves` is padded with infinities to whole tiles."""
    far = simd.splat(np.float32(_HUGE), WIDTH)
    leaders = far, far, simd.splat(np.int32(0), WIDTH)
    for first in range(0, narrowed.shape[0], TILE_ROWS):
        prefetch_share(X, stage, span, first, narrowed.shape[0])
        a, b, c, d = product_tile(stage.panel, 0, narrowed, four_from(first, narrowed.shape[0]))
        leaders = _rank(leaders, halves[first] - a, first)
        leaders = _rank(leaders, halves[first + 1] - b, first + 1)
        leaders = _rank(leaders, halves[first + 2] - c, first + 2)
        leaders = _rank(leaders, halves[first + 3] - d, first + 3)
    return leaders


@kernel
def assign_rows(
    X: np.ndarray,
    centers: np.ndarray,
    origin: np.ndarray,
    erosion: np.ndarray,
    labels: np.ndarray,
    slack: np.ndarray,
    stage: Stage,
    narrowed: np.ndarray,
    halves: np.ndarray,
    start: int,
    stop: int,
) -> int:
    """Bring labels and slack up to date, and return how many rows needed distances.

    `narrowed` and `halves` are scratch, for the centres in float32 and half their squared norms.
    """
    _narrow(centers, origin, narrowed, halves)
    n_searched = 0
    for batch in range(start, stop, BATCH):
        n_stale = list_stale(labels, slack, erosion, (batch, min(batch + BATCH, stop)), stage.rows)
        n_searched += n_stale
        for first in range(0, n_stale, WIDTH):
            pack_rows(X, origin, stage, first, n_stale)
            least, second, nearest = _two_nearest(X, stage, (first, n_stale), narrowed, halves)
            norms = simd.load(stage.norms, 0, WIDTH)
            least, second = simd.fma(least, 2, norms), simd.fma(second, 2, norms)
            error = screen_error(X.shape[1], norms, second)
            simd.store(stage.norms, 0, simd.sqrt(second - error) - simd.sqrt(least + error))
            simd.store(stage.found, 0, nearest)
            for lane in range(min(WIDTH, n_stale - first)):
                row, room = np.int64(stage.rows[first + lane]), stage.norms[lane]
                labels[row] = stage.found[lane] if room > 0 else nearest_center(X, row, centers)
                slack[row] = room
    return n_searched
