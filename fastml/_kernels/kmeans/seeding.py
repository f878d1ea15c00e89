"""The steps of greedy k-means++ (Arthur and Vassilvitskii, 2007): draw, try, adopt.

`closest` holds each row's exact squared distance to its nearest seed, and `labels` that seed. A
float32 tile rates the candidates and marks the rows that each may win: bit t % 32 of `marks`
stands for candidate t. Only those rows are measured exactly, and only for the one adopted.
"""

from typing import Any, NamedTuple

import numpy as np

from fastml._kernels.common import simd
from fastml._kernels.common.tile import TILE_ROWS, distance_tile, four_from
from fastml._kernels.kmeans.bounds import BATCH
from fastml._kernels.kmeans.distances import Sparse, sparse_squared_distance, squared_distance
from fastml._kernels.kmeans.screen import WIDTH, Stage, pack_rows, prefetch_rows, screen_error
from fastml._kernels.kmeans.sparse import DOUBLES, Table, squared_distances
from fastml._runtime.jit import inline, kernel

CHUNK = 512  # rows that share an element of `masses`


class Seeding(NamedTuple):
    """The state of the rows."""

    weights: np.ndarray
    closest: np.ndarray
    labels: np.ndarray
    marks: np.ndarray
    masses: np.ndarray  # each chunk's sum of weights * closest


class Trials(NamedTuple):
    """The candidates for the next seed, in float32 and measured from the rows' origin."""

    candidates: np.ndarray
    norm: float  # the greatest of their squared norms


@kernel
def draw_rows(state: Seeding, targets: np.ndarray, drawn: np.ndarray) -> None:
    """Find the rows at which the running sum of weights * closest passes each target.

    Rounding may carry a target past the end; the last row that has any mass then takes it.
    """
    for i in range(targets.size):
        left, chunk = targets[i], 0
        left_there = left
        for number in range(state.masses.size):
            if state.masses[number] > 0 and left >= 0:
                chunk, left_there = number, left
            left -= state.masses[number]
        drawn[i] = chunk * CHUNK
        for row in range(chunk * CHUNK, min((chunk + 1) * CHUNK, state.closest.size)):
            mass = state.weights[row] * state.closest[row]
            if mass > 0 and left_there >= 0:
                drawn[i] = row
            left_there -= mass


@inline
def _rate_panel(
    panels: np.ndarray, panel: int, trials: Trials, closest: Any, weights: Any, gains: np.ndarray
) -> Any:
    """Add to `gains` what each candidate would save in one panel, and return the rows' marks."""
    closest = simd.convert(closest, np.float32)
    limit = closest + screen_error(panels.shape[1], simd.full_like(closest, trials.norm), closest)
    marks = simd.splat(np.int32(0), WIDTH)
    for group in range(0, gains.size, TILE_ROWS):
        tile = distance_tile(panels, panel, trials.candidates, four_from(group, gains.size))
        for trial in range(group, min(group + TILE_ROWS, gains.size)):
            squared = tile[trial - group]
            saved = simd.convert(simd.maximum(closest - squared, 0), np.float64)
            gains[trial] += simd.reduce_sum(saved * weights)
            marks = simd.where(squared > limit, marks, marks | (1 << trial % 32))
    return marks


@kernel
def try_on_rows(
    X: np.ndarray,
    origin: np.ndarray,
    reach: np.ndarray,
    trials: Trials,
    state: Seeding,
    stage: Stage,
    lanes: np.ndarray,
    gains: np.ndarray,
    start: int,
    stop: int,
) -> None:
    """Add to `gains` what each candidate would take off the inertia, and set the marks.

    No candidate can win a row whose squared distance to its seed is within that seed's `reach`,
    so only the others are packed. `lanes` is float64 scratch, two for each row of a panel.
    """
    for batch in range(start, stop, BATCH):
        n_open = 0
        for row in range(batch, min(batch + BATCH, stop)):
            state.marks[row] = 0
            stage.rows[n_open] = row
            n_open += state.closest[row] > reach[state.labels[row]]
        for first in range(0, n_open, WIDTH):
            pack_rows(X, origin, stage, first, n_open)
            n_lanes = min(WIDTH, n_open - first)
            for lane in range(n_lanes):
                row = stage.rows[first + lane]
                lanes[0, lane], lanes[1, lane] = state.closest[row], state.weights[row]
            prefetch_rows(X, stage, first + WIDTH, min(first + 2 * WIDTH, n_open))
            closest = simd.load(lanes, 0, WIDTH)
            weights = simd.where(simd.iota(WIDTH) < n_lanes, simd.load(lanes, WIDTH, WIDTH), 0)
            simd.store(stage.found, 0, _rate_panel(stage.panel, 0, trials, closest, weights, gains))
            for lane in range(n_lanes):
                state.marks[stage.rows[first + lane]] = stage.found[lane]


@kernel
def pack_block(
    X: np.ndarray, origin: np.ndarray, stage: Stage, panels: np.ndarray, start: int, stop: int
) -> None:
    """Pack some rows in their panels, from the start of one."""
    for first in range(start, stop, WIDTH):
        n_lanes = min(WIDTH, stop - first)
        for lane in range(n_lanes):
            stage.rows[lane] = first + lane
        pack_rows(X, origin, stage, 0, n_lanes)
        for feature in range(X.shape[1]):
            values = simd.load(stage.panel, feature * WIDTH, WIDTH)
            simd.store(panels, (first // WIDTH, feature, 0), values)


@kernel
def try_on_panels(
    panels: np.ndarray, trials: Trials, state: Seeding, gains: np.ndarray, start: int, stop: int
) -> None:
    """Do as `try_on_rows` for rows that are all packed already, from the start of a panel."""
    for first in range(start, stop, WIDTH):
        closest = simd.load_first(state.closest, first, stop - first, WIDTH)
        weights = simd.load_first(state.weights, first, stop - first, WIDTH)
        marks = _rate_panel(panels, first // WIDTH, trials, closest, weights, gains)
        simd.store_first(state.marks, first, stop - first, marks)


@kernel
def try_on_sparse_rows(
    X: Sparse, candidates: Table, state: Seeding, gains: np.ndarray, start: int, stop: int
) -> None:
    """Do as `try_on_rows` for sparse rows, in float64."""
    for first in range(0, gains.size, DOUBLES):
        total = simd.splat(0.0, DOUBLES)
        for row in range(start, stop):
            saved = state.closest[row] - squared_distances(X, row, candidates, first)
            total = simd.fma(simd.maximum(saved, 0), state.weights[row], total)
            earlier = state.marks[row] if first else 0
            state.marks[row] = earlier | simd.bits(saved > 0) << first % 32
        simd.store_first(gains, first, gains.size - first, total)


@kernel
def adopt_seed(
    dense: Any,
    sparse: Any,
    seeds: np.ndarray,
    norms: Any,
    number: int,
    trial: int,
    state: Seeding,
    start: int,
    stop: int,
) -> None:
    """Give seeds[number] the rows it wins among those marked for `trial`, in whole chunks.

    For sparse rows, norms[0] is that seed's squared distance from their origin.
    """
    for first in range(start, stop, CHUNK):
        mass = 0.0
        for row in range(first, min(first + CHUNK, stop)):
            if state.marks[row] >> trial % 32 & 1:
                if dense is not None:
                    squared = squared_distance(dense, row, seeds, number)
                if sparse is not None:
                    squared = sparse_squared_distance(sparse, row, seeds[number], norms[0])
                if squared < state.closest[row]:
                    state.closest[row], state.labels[row] = squared, number
            mass += state.weights[row] * state.closest[row]
        state.masses[first // CHUNK] = mass
