"""Sparse operations on a panel: a few vectors side by side, one lane each, a row per vertex.

One pass over the edges serves the whole panel, and costs little more than for a single vector.
"""

from typing import Any

import numpy as np

from fastml._kernels.common import simd
from fastml._kernels.graph.levels import BATCH, Level
from fastml._kernels.graph.words import Lanes, lane_count
from fastml._runtime.jit import inline, kernel


@inline
def _add_neighbours(
    lanes: Lanes, level: Level, x: np.ndarray, edge: int, stop: int, origin: Any, even: Any
) -> Any:
    """Return `even` plus the weighted rows of x - origin at the far ends of a range of edges.

    A mispredicted end of the loop costs more than a short row does, so edges go BATCH at a time,
    the surplus with weight zero. All of x must therefore be finite. `origin` may be None.
    """
    width = lane_count(lanes)
    indices, odd = level.indices, simd.full_like(even, 0)
    while edge < stop:
        weights = simd.load(level.weights, edge, BATCH)
        weights = simd.where(simd.iota(BATCH) < stop - edge, weights, 0)
        for step in range(BATCH):
            row = simd.load(x, np.uint32(indices[edge + step]) * width, width)
            if origin is not None:
                row -= origin
            even, odd = odd, simd.fma(row, simd.lane(weights, step), even)
        edge += BATCH
    return even + odd


@inline
def laplacian_row(lanes: Lanes, level: Level, x: np.ndarray, row: int) -> Any:
    """Return a row of L x. Written as degree * x - A x, it would lose the small eigenvalues."""
    own = simd.load(x, (row, 0), lane_count(lanes))
    first, stop = level.indptr[row], level.indptr[row + 1]
    return -_add_neighbours(lanes, level, x, first, stop, own, simd.full_like(own, 0))


@kernel
def multiply(
    lanes: Lanes,
    level: Level,
    shifts: np.ndarray,
    x: np.ndarray,
    out: np.ndarray,
    squares: np.ndarray,
    start: int,
    stop: int,
) -> None:
    """Set some rows of `out` to (L + shift M) x, and `squares` to their squared 1 / M norms."""
    width = lane_count(lanes)
    shift = simd.load(shifts, 0, width)
    total = simd.full_like(shift, 0)
    for row in range(start, stop):
        own, mass = simd.load(x, row * width, width), level.masses[row]
        value = simd.fma(shift * mass, own, laplacian_row(lanes, level, x, row))
        simd.store(out, row * width, value)
        total = simd.fma(value * (1 / mass), value, total)
    simd.store(squares, 0, total)


@kernel
def chebyshev_step(
    lanes: Lanes,
    level: Level,
    scale: float,
    center: float,
    x: np.ndarray,
    before: np.ndarray,
    start: int,
    stop: int,
) -> None:
    """Replace some rows of `before` by scale * (center - L / M) x - before."""
    width = lane_count(lanes)
    indptr, _, _, _, degrees, masses = level
    for row in range(start, stop):
        own = simd.load(x, row * width, width) * (center * masses[row] - degrees[row])
        total = _add_neighbours(lanes, level, x, indptr[row], indptr[row + 1], None, own)
        value = total * (scale / masses[row]) - simd.load(before, row * width, width)
        simd.store(before, row * width, value)


@inline
def _relax(
    lanes: Lanes, level: Level, shift: float, rhs: np.ndarray, x: np.ndarray, row: int, stop: int
) -> None:
    """Solve a row of (L + shift M) x = rhs for its own element, from its edges before `stop`."""
    own = simd.load(rhs, (row, 0), lane_count(lanes))
    total = _add_neighbours(lanes, level, x, level.indptr[row], stop, None, own)
    simd.store(x, (row, 0), total * (1 / (level.degrees[row] + shift * level.masses[row])))


@kernel
def sweep_up(
    lanes: Lanes,
    level: Level,
    groups: np.ndarray,
    shift: float,
    rhs: np.ndarray,
    x: np.ndarray,
    coarse: np.ndarray,
    first_done: int,
    stop_done: int,
    start: int,
    stop: int,
) -> None:
    """Make part of a Gauss-Seidel sweep from zero, and add finished rows' residuals to `coarse`.

    A row is done when its neighbours are swept. Its residual is what it had yet to see of them.
    """
    width = lane_count(lanes)
    indptr, splits, zero = level.indptr, level.splits, simd.splat(0.0, width)
    for row in range(first_done, stop_done):
        place = groups[row] * width
        total = _add_neighbours(lanes, level, x, splits[row], indptr[row + 1], None, zero)
        simd.store(coarse, place, simd.load(coarse, place, width) + total)
    for row in range(start, stop):
        _relax(lanes, level, shift, rhs, x, row, splits[row])


@kernel
def sweep_down(
    lanes: Lanes,
    level: Level,
    groups: np.ndarray,
    shift: float,
    rhs: np.ndarray,
    x: np.ndarray,
    coarse: np.ndarray,
    first_needed: int,
    stop_needed: int,
    start: int,
    stop: int,
) -> None:
    """Add their groups' corrections to the rows now needed; make part of a backward sweep."""
    width = lane_count(lanes)
    for row in range(first_needed, stop_needed):
        correction = simd.load(coarse, groups[row] * width, width)
        simd.store(x, (row, 0), simd.load(x, (row, 0), width) + correction)
    for row in range(stop - 1, start - 1, -1):
        _relax(lanes, level, shift, rhs, x, row, level.indptr[row + 1])


@inline
def _dot(lanes: Lanes, a: np.ndarray, b: np.ndarray) -> Any:
    width = lane_count(lanes)
    total = simd.splat(0.0, width)
    for place in range(0, a.size, width):
        total = simd.fma(simd.load(a, place, width), simd.load(b, place, width), total)
    return total


@kernel
def conjugate_step(
    lanes: Lanes, directions: np.ndarray, images: np.ndarray, rhs: np.ndarray, is_first: bool
) -> None:
    """Take one of two steps of flexible conjugate gradients; `images` is A times `directions`.

    The first scales directions[0] to the best solution along it, and leaves the residual in
    `rhs`. The second improves that solution by directions[1].
    """
    width = lane_count(lanes)
    solution, image = directions[0], images[0]
    energy = _dot(lanes, solution, image)
    if is_first:
        step = simd.where(energy > 0, _dot(lanes, solution, rhs) / energy, 0)
        for place in range(0, rhs.size, width):
            change = step * simd.load(image, place, width)
            simd.store(solution, place, step * simd.load(solution, place, width))
            simd.store(image, place, change)
            simd.store(rhs, place, simd.load(rhs, place, width) - change)
        return
    second = directions[1]
    overlap, whole = _dot(lanes, second, image), _dot(lanes, second, images[1])
    share = simd.where(energy > 0, overlap / energy, 0)
    rest = whole - share * overlap
    step = simd.where(rest > simd.absolute(whole) * 1e-10, _dot(lanes, second, rhs) / rest, 0)
    for place in range(0, rhs.size, width):
        kept = (1 - step * share) * simd.load(solution, place, width)
        simd.store(solution, place, simd.fma(step, simd.load(second, place, width), kept))
