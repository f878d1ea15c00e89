"""Two bounds a row, which show that its label still holds (Hamerly, 2010).

`upper` bounds the distance to the row's own centre, and `lower` that to every other. Both are
float32, and every update rounds outwards. A row with `lower > upper` needs no distances.
"""

from typing import Any, NamedTuple

import numpy as np

from fastml._kernels.common import simd
from fastml._kernels.common.simd import LANES
from fastml._kernels.common.transpose import gather_columns
from fastml._runtime.jit import inline, kernel

BATCH = 4096  # rows whose bounds are tested before any of them is searched
ROUND_DOWN, ROUND_UP = np.float32(1 - 2.0**-21), np.float32(1 + 2.0**-21)
# Distances between these two neither overflow float32 when squared nor lose digits to underflow.
TINY, HUGE = 1e-15, 1e15

# The columns of `motion`, which tells for each centre how the last step bears on its rows.
SHIFT = 0  # how far it moved
EROSION = 1  # how far any centre near it moved
CLEARANCE = 2  # its distance from the centres that do not count as near
GAP = 3  # its distance from any centre
_NEAR = 3  # in gaps


class Bounds(NamedTuple):
    """The labels, and what is known of the distances. The rows are padded to whole vectors."""

    labels: np.ndarray
    upper: np.ndarray
    lower: np.ndarray
    motion: np.ndarray


@inline
def list_stale(bounds: Bounds, start: int, stop: int, rows: np.ndarray) -> int:
    """Loosen the bounds of some rows by the last step; list and count those where they fail.

    `start` is a multiple of LANES, and `stop` one too or the end of the rows.
    """
    labels, uppers, lowers, motion = bounds
    n_stale = 0
    for first in range(start, stop, LANES):
        shift, erosion, clearance, gap = gather_columns(motion, simd.load(labels, first))
        upper = simd.fma(simd.load(uppers, first), ROUND_UP, shift)
        lower = simd.fma(simd.load(lowers, first), ROUND_DOWN, -erosion)
        lower = simd.maximum(gap - upper, simd.minimum(clearance - upper, lower))
        simd.store(uppers, first, upper)
        simd.store(lowers, first, lower)
        is_stale = ~(lower > upper) & (simd.iota() < stop - first)
        simd.store(rows, n_stale, simd.compress(simd.iota() + first, is_stale))
        n_stale += simd.count(is_stale)
    return n_stale


@inline
def rank(leaders: Any, scores: Any, center: int) -> Any:
    """Enter a centre in each lane's (least score, next score, centre of the least). NaN loses."""
    least, second, nearest = leaders
    return (
        simd.minimum(scores, least),
        simd.minimum(simd.maximum(least, scores), second),
        simd.where(scores < least, center, nearest),
    )


@inline
def record_shifts(shifts: np.ndarray, motion: np.ndarray) -> None:
    """Fill `motion` from the centres' shifts, with every other centre counting as near."""
    largest = second = np.float32(0)
    for center in range(shifts.size):
        largest, second = max(largest, shifts[center]), max(second, min(largest, shifts[center]))
    for center in range(shifts.size):
        motion[center, SHIFT] = shifts[center]
        motion[center, EROSION] = second if shifts[center] == largest else largest
        motion[center, CLEARANCE], motion[center, GAP] = np.inf, 0


@kernel
def localize_motion(gaps: np.ndarray, shifts: np.ndarray, motion: np.ndarray) -> None:
    """Let only nearby centres erode a row's lower bound; the others are too far to matter.

    `gaps` holds the distances between the centres, and infinity from each to itself.
    """
    n_centers = shifts.size
    for center in range(n_centers):
        least = clearance = simd.splat(np.float32(HUGE))
        for first in range(0, n_centers, LANES):
            least = simd.minimum(_gaps_from(gaps, center, first), least)
        gap, erosion = simd.reduce_min(least), simd.splat(np.float32(0))
        for first in range(0, n_centers, LANES):
            apart = _gaps_from(gaps, center, first)
            is_near = apart <= _NEAR * gap
            moved = simd.load_first(shifts, first, n_centers - first)
            erosion = simd.maximum(simd.where(is_near, moved, 0), erosion)
            clearance = simd.minimum(simd.where(is_near, np.inf, apart), clearance)
        motion[center, EROSION] = simd.reduce_max(erosion)
        motion[center, CLEARANCE] = simd.reduce_min(clearance) * ROUND_DOWN
        motion[center, GAP] = gap * ROUND_DOWN


@inline
def _gaps_from(gaps: np.ndarray, center: int, first: int) -> Any:
    n_left = gaps.shape[1] - first
    return simd.where(simd.iota() < n_left, simd.load_first(gaps, (center, first), n_left), np.inf)
