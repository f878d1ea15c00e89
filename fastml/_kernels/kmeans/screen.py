"""The nearest centre by a float32 tile, for only the rows whose label may have changed.

Rows whose bounds fail are packed into a panel, straight from X, and meet every centre in float32.
Where the rounding error of that screen could hide another winner, float64 decides, so the labels
are those of plain Lloyd's.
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
from fastml._kernels.kmeans.bounds import BATCH, HUGE, TINY, Bounds, list_stale, rank
from fastml._kernels.kmeans.distances import nearest_center, prefetch_row
from fastml._runtime.jit import REORDER, inline, kernel
from fastml._runtime.memory import aligned_empty

WIDTH = PANEL_BYTES // 4
_FEW_FEATURES = 32
_NO_SCORES = np.empty((0, WIDTH), np.float32)
_CACHED_BYTES = 1 << 22  # rows this small come quickly enough without prefetching


class Stage(NamedTuple):
    """One thread's space for packing rows."""

    rows: np.ndarray  # a batch's rows that need distances
    square: np.ndarray  # where rows become lanes
    panel: np.ndarray
    lanes: np.ndarray  # three floats for each of the panel's rows
    found: np.ndarray  # and an integer


class Screen(NamedTuple):
    """One thread's space for the centres, padded to whole tiles."""

    narrowed: np.ndarray  # in float32, measured from the rows' origin; not padded
    halves: np.ndarray  # of their squared norms
    scores: np.ndarray  # against the panel's rows; empty where a distance is cheaper than a store


def new_screen(n_centers: int, n_features: int) -> Screen:
    """Return an unfilled screen."""
    halves = np.empty(n_centers + -n_centers % TILE_ROWS, np.float32)
    halves[n_centers:] = np.inf
    n_scored = len(halves) if n_features > _FEW_FEATURES else 0
    scores = aligned_empty((n_scored, WIDTH), np.float32) if n_scored else _NO_SCORES
    return Screen(np.empty((n_centers, n_features), np.float32), halves, scores)


def new_stage(n_features: int) -> Stage:
    """Return an unfilled stage."""
    n_lines = LANES * LANES // WIDTH
    lines = aligned_empty((n_lines + 3 + n_features, WIDTH), np.float32)
    square, lanes, panel = lines[:n_lines], lines[n_lines : n_lines + 3], lines[None, n_lines + 3 :]
    return Stage(np.empty(BATCH, np.int32), square, panel, lanes, np.empty(WIDTH, np.int32))


@inline
def pack_rows(X: np.ndarray, origin: np.ndarray, stage: Stage, first: int, stop: int) -> Any:
    """Pack X[stage.rows[first:stop]] - origin in the panel, and return their squared norms.

    The last row fills any spare lanes. `origin` is padded to whole vectors.
    """
    rows, square, panel, lanes, _ = stage
    n_features = X.shape[1]
    for lane in range(0, WIDTH, LANES):
        norms = simd.splat(np.float32(0))
        for feature in range(0, n_features, LANES):
            offset = simd.load(origin, feature)
            for i in range(LANES):
                at = rows[min(first + lane + i, stop - 1)] * n_features + feature
                # Reading on into the next row is harmless, and needs no mask.
                fits = at + LANES <= X.size
                values = simd.load(X, at) if fits else simd.load_first(X, at, X.size - at)
                simd.store(square, i * LANES, simd.convert(values - offset, np.float32))
            transpose(square, 0)
            for i in range(min(LANES, n_features - feature)):
                column = simd.load(square, i * LANES)
                simd.store(panel, (feature + i) * WIDTH + lane, column)
                norms = simd.fma(column, column, norms)
        simd.store(lanes, lane, norms)
    return simd.load(lanes, 0, WIDTH)


@inline
def prefetch_rows(X: np.ndarray, stage: Stage, first: int, stop: int) -> None:
    """Start loading X[stage.rows[first:stop]]."""
    if X.nbytes > _CACHED_BYTES:
        for i in range(first, stop):
            prefetch_row(X, np.int64(stage.rows[i]))


@inline
def screen_error(n_features: int, norms: Any, squared: Any) -> Any:
    """Bound the error of squared distances from a tile, given the squared norms of either side.

    Rounding x and c and summing d terms errs by at most (d + 4) u (|x| + |c|)^2, with u = 2^-24.
    As |c| <= |x| + |x - c|, that is below 5 (d + 4) u (|x|^2 + |x - c|^2), so a far centre
    loosens no bound but its own. The rest of the factor covers the use of computed values.
    """
    factor = 6 * (n_features + 8) * 2.0**-24 if n_features < 400_000 else np.inf
    return simd.where(norms < HUGE**2, (norms + squared + TINY**2) * factor, np.inf)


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
def _two_nearest(X: np.ndarray, stage: Stage, span: Any, screen: Screen) -> Any:
    """Rank the centres by |c|^2 / 2 - x.c, while fetching the listed rows in range(*span)."""
    narrowed, halves, kept = screen
    far = simd.splat(np.float32(HUGE**2), WIDTH)
    leaders = far, far, simd.splat(np.int32(0), WIDTH)
    # Each tile fetches a share of the next panel's rows, so the wait hides behind arithmetic.
    (ahead, stop), share = span, 1 + WIDTH // (halves.size // TILE_ROWS)
    for first in range(0, narrowed.shape[0], TILE_ROWS):
        prefetch_rows(X, stage, ahead, min(ahead + share, stop))
        ahead += share
        tile = product_tile(stage.panel, 0, narrowed, four_from(first, narrowed.shape[0]))
        for i in range(TILE_ROWS):
            leaders = rank(leaders, halves[first + i] - tile[i], first + i)
        if kept.size:
            for i in range(TILE_ROWS):
                simd.store(kept, (first + i) * WIDTH, halves[first + i] - tile[i])
    return leaders


@kernel
def assign_rows(
    X: np.ndarray,
    centers: np.ndarray,
    origin: np.ndarray,
    bounds: Bounds,
    stage: Stage,
    screen: Screen,
    start: int,
    stop: int,
) -> int:
    """Bring labels and bounds up to date, and return how many rows needed distances.

    The upper bound of a row with no finite distance is NaN.
    """
    _narrow(centers, origin, screen.narrowed, screen.halves)
    n_searched = 0
    for batch in range(start, stop, BATCH):
        n_stale = list_stale(bounds, batch, min(batch + BATCH, stop), stage.rows)
        n_searched += n_stale
        for first in range(0, n_stale, WIDTH):
            norms = pack_rows(X, origin, stage, first, n_stale)
            following = first + WIDTH, min(first + 2 * WIDTH, n_stale)
            least, second, nearest = _two_nearest(X, stage, following, screen)
            second = simd.fma(second, 2, norms)
            error = screen_error(X.shape[1], norms, second)
            simd.store(stage.lanes, 0, simd.sqrt(simd.fma(least, 2, norms) + error))
            simd.store(stage.lanes, WIDTH, simd.sqrt(simd.maximum(second - error, 0)))
            simd.store(stage.lanes, 2 * WIDTH, simd.fma(error, 2, least))  # no winner scores more
            simd.store(stage.found, 0, nearest)
            for lane in range(min(WIDTH, n_stale - first)):
                row, label = np.int64(stage.rows[first + lane]), stage.found[lane]
                upper, lower = stage.lanes[0, lane], stage.lanes[1, lane]
                if not lower > upper:
                    scores, limit = screen.scores[:, lane], stage.lanes[2, lane]
                    found = nearest_center(X, row, centers, scores, limit)
                    label = np.int32(max(found, 0))
                    upper = np.float32(np.inf if found >= 0 else np.nan)
                bounds.labels[row], bounds.upper[row], bounds.lower[row] = label, upper, lower
    return n_searched
