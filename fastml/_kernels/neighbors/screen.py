"""Finding the few pairs of a query and a point that are worth an exact distance.

The byte tile rules out most pairs. Each that it lets through is measured in float64, summed in
any order, which tightens the query's limit at once and leaves only ties in doubt.
"""

from typing import Any, NamedTuple

import numpy as np

from fastml._kernels.common import simd
from fastml._kernels.common.byte_tile import ByteRows, closeness_tile
from fastml._kernels.common.tile import TILE_ROWS, four_from, panel_width
from fastml._runtime.jit import inline, kernel

MARGIN = 1 + 1e-10  # the order of a sum changes it by less than this
RANK_LANES = 8


class Queries(NamedTuple):
    """Queries, and how far each still looks."""

    points: np.ndarray  # float64
    codes: ByteRows
    panels: np.ndarray
    scale: float  # of the codes
    k: int  # 0 keeps the limits fixed
    limits: np.ndarray  # the greatest squared distance that each still wants
    ranked: np.ndarray  # for each: zero, its k least squared distances so far, and padding


class Pairs(NamedTuple):
    """One thread's findings, and its scratch space."""

    query_of: np.ndarray
    point_of: np.ndarray
    squares: np.ndarray
    floors: np.ndarray  # int32, the least closeness that each lane of the panel wants
    masks: np.ndarray  # int64, for each row of a tile the lanes that want it


@kernel
def screen_panel(
    queries: Queries,
    panel: int,
    points: np.ndarray,
    codes: ByteRows,
    rounding: float,
    start: int,
    found: Pairs,
) -> tuple[int, int]:
    """List a panel's pairs with points[start:], whose codes have at most this `rounding`.

    Stops early if the list fills. Returns the next point to try, and the length of the list.
    """
    width, n_points = panel_width(queries.panels), len(points)
    first, n_found = panel * width, 0
    for lane in range(width):
        is_spare = first + lane >= len(queries.limits)
        found.floors[lane] = 2**31 - 1 if is_spare else _floor(queries, first + lane, rounding)

    while start < n_points and n_found + TILE_ROWS * width <= found.squares.size:
        a, b, c, d = closeness_tile(queries.panels, panel, codes, four_from(start, n_points))
        floors = simd.load(found.floors, 0, width)
        if simd.any_lane(simd.maximum(simd.maximum(a, b), simd.maximum(c, d)) >= floors):
            found.masks[0], found.masks[1] = simd.bits(a >= floors), simd.bits(b >= floors)
            found.masks[2], found.masks[3] = simd.bits(c >= floors), simd.bits(d >= floors)
            for point in range(start, min(start + TILE_ROWS, n_points)):
                lanes = found.masks[point - start]
                while lanes:
                    lane = simd.trailing_zeros(lanes)
                    lanes &= lanes - 1
                    query = first + lane
                    square = _square(queries.points, query, points, point)
                    found.query_of[n_found], found.point_of[n_found] = query, point
                    found.squares[n_found] = square
                    n_found += 1
                    if queries.k:
                        _rank(queries, query, square)
                        found.floors[lane] = _floor(queries, query, rounding)
        start += TILE_ROWS
    return start, n_found


@inline
def _floor(queries: Queries, query: int, rounding: float) -> int:
    """Return the least closeness of any point within the query's limit."""
    reach = np.sqrt(queries.limits[query] * MARGIN) * queries.scale
    reach += queries.codes.rounding[query] + rounding
    return int(max(0.5 * (queries.codes.norms[query] - reach * reach) - 1, -(2.0**31)))


@inline
def _square(queries: np.ndarray, query: int, points: np.ndarray, point: int) -> float:
    n_features, total = points.shape[1], simd.splat(0.0)
    for feature in range(0, n_features, simd.LANES):
        n = n_features - feature
        values = simd.convert(simd.load_first(points, (point, feature), n), np.float64)
        gaps = simd.load_first(queries, (query, feature), n) - values
        total = simd.fma(gaps, gaps, total)
    return simd.reduce_sum(total)


@inline
def _rank(queries: Queries, query: int, square: Any) -> None:
    """Insert a distance among the query's least, without a branch, and tighten its limit."""
    ranked = queries.ranked
    for place in range(ranked.shape[1] - RANK_LANES, 0, -RANK_LANES):
        below = simd.load(ranked, (query, place - 1), RANK_LANES)
        held = simd.load(ranked, (query, place), RANK_LANES)
        simd.store(ranked, (query, place), simd.minimum(held, simd.maximum(below, square)))
    queries.limits[query] = min(queries.limits[query], ranked[query, queries.k])
