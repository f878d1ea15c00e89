"""An approximate inverse of the shifted Laplacian L + shift M, by aggregation multigrid.

Each level merges groups of strongly joined vertices, so it is again a graph. Corrections that are
constant on groups fall short by a factor that compounds from level to level; two steps of
conjugate gradients on the coarse levels repair that (Notay and Vassilevski's K-cycle, 2008).
"""

from typing import NamedTuple

import numpy as np
from scipy import sparse

from fastml._algorithms.graph.blocks import in_turn, over_rows
from fastml._algorithms.linear.design import aligned_zeros
from fastml._kernels.graph import levels, panels
from fastml._kernels.graph.levels import BATCH, FREE, Level
from fastml._runtime.pool import checkpoint, per_thread

_COARSEST = 100
_KEPT = 0.5  # of the edges and of their weight: a level that keeps more is skipped
_SLAB_EDGES = 40_000
_WORK_DECAY = 0.75  # all visits to a level cost at most this share of those to the one above


def empty_level(n_vertices: int, n_edges: int) -> Level:
    """Return room for a level."""
    return Level(
        indptr=np.zeros(n_vertices + 1, np.int64),
        splits=np.empty(n_vertices, np.int64),
        indices=np.empty(n_edges + BATCH, np.int32),
        weights=np.empty(n_edges + BATCH),
        degrees=np.empty(n_vertices),
        masses=np.empty(n_vertices),
    )


def weight_matrix(level: Level) -> sparse.csr_array:
    """Return the adjacency matrix, sharing the level's edges."""
    indptr = level.indptr.astype(np.int32 if len(level.indices) < 2**31 else np.int64)
    parts = level.weights[:-BATCH], level.indices[:-BATCH], indptr
    return sparse.csr_array(parts, shape=(len(level.masses),) * 2)


def _slabs(level: Level) -> list[tuple[int, int, int]]:
    """Return (lowest, start, stop) for ranges of rows that fit the cache.

    No row from `start` on has a neighbour below `lowest`. Knowing that, two passes that depend on
    each other can share one trip through memory.
    """
    n = len(level.masses)
    n_slabs = (len(level.indices) + 8 * n) // _SLAB_EDGES
    starts = np.arange(0, n, n // n_slabs + 1 if n_slabs > 8 else n)  # a few fit the cache whole
    lowest = np.minimum.reduceat(level.indices[:-BATCH], level.indptr[starts])
    lowest = np.minimum.accumulate(np.minimum(lowest, starts)[::-1])[::-1]
    return list(zip(lowest.tolist(), starts.tolist(), [*starts[1:].tolist(), n], strict=True))


def _coarsened(fine: Level) -> tuple[np.ndarray, Level]:
    """Return each vertex's group, and the graph of the groups, which has at most half as many."""
    n, n_edges = len(fine.masses), len(fine.indices)
    thresholds, seeded, n_groups = np.empty(n), np.full(n, FREE, np.int32), 0
    over_rows(fine.indptr, 0.5, levels.find_thresholds, fine, thresholds)
    for rows in in_turn(n, n_edges):
        n_groups = levels.seed_groups(fine, thresholds, seeded, n_groups, *rows)
    groups = seeded.copy()
    for rows in in_turn(n, n_edges):
        n_groups = levels.join_groups(fine, seeded, groups, n_groups, *rows)

    members = np.full(n_groups, FREE, np.int32), np.empty(n, np.int32)
    levels.chain_members(groups, members[0].copy(), *members)
    coarse = empty_level(n_groups, min(n_edges, n_groups**2))
    scratch = np.zeros(n_groups), np.empty(n_groups, np.int32)
    for rows in in_turn(n_groups, n_edges):
        levels.contract(fine, groups, *members, coarse, *scratch, *rows)
    used = slice(coarse.indptr[-1] + BATCH)
    coarse.indices[used][-BATCH:] = 0
    return groups, coarse._replace(indices=coarse.indices[used], weights=coarse.weights[used])


def _next_level(fine: Level) -> tuple[np.ndarray, Level]:
    """Coarsen once, and again while the groups have hardly any edges within them.

    So it is on an expander, where a level would cost as much as the one above, and smoothing that
    one has already done its work.
    """
    groups, level = _coarsened(fine)
    while len(level.masses) > _COARSEST and len(level.indices) > _KEPT * len(fine.indices):
        if level.degrees.sum() < _KEPT * fine.degrees.sum():
            break
        merged, level = _coarsened(level)
        groups = merged[groups]
    return groups, level


class _Workspace(NamedTuple):
    rhs: np.ndarray
    directions: np.ndarray
    images: np.ndarray


class Multigrid:
    """The hierarchy of a connected graph, for panels of one width. Threads may share it."""

    def __init__(self, level: Level, width: int) -> None:
        self._levels, self._groups, self._is_doubled = [level], [], [False]
        allowance, visits = float(len(level.indices) + 4 * len(level.masses)), 1
        while len(level.masses) > _COARSEST:
            groups, level = _next_level(level)
            allowance *= _WORK_DECAY
            is_doubled = 2 * visits * (len(level.indices) + 4 * len(level.masses)) <= allowance
            visits *= 1 + is_doubled
            self._levels.append(level)
            self._groups.append(groups)
            self._is_doubled.append(is_doubled)
        self._slabs = [_slabs(level) for level in self._levels[:-1]]
        self._lanes = (0,) * width
        self._shifts = np.zeros(width)
        shapes = [(5, len(level.masses), width) for level in self._levels[1:]]
        self._rooms = per_thread(lambda: [aligned_zeros(*shape) for shape in shapes])

    def shift_near(self, shift: float) -> None:
        """Make the shift at most ten times from this positive one."""
        if not 0.1 * shift <= self._shifts[0] <= 10 * shift:
            coarsest = self._levels[-1]
            self._shifts[:], self._factor = shift, np.eye(len(coarsest.masses))
            levels.eliminate(
                weight_matrix(coarsest).toarray(), shift * coarsest.masses, self._factor
            )

    def solve(self, rhs: np.ndarray, x: np.ndarray, depth: int = 0) -> None:
        """Set the panel x to roughly the solution for the panel `rhs`."""
        if depth == len(self._groups):
            np.matmul(self._factor.T, self._factor @ rhs, out=x)
            return
        lanes, level, groups = self._lanes, self._levels[depth], self._groups[depth]
        slabs, shift, room = self._slabs[depth], self._shifts[0], self._rooms()[depth]
        coarse, n = _Workspace(room[0], room[1:3], room[3:]), len(x)
        coarse.rhs.fill(0)
        done = 0
        for lowest, start, stop in [*slabs, (n, n, n)]:
            checkpoint()
            panels.sweep_up(
                lanes, level, groups, shift, rhs, x, coarse.rhs, done, lowest, start, stop
            )
            done = lowest
        self._solve_coarse(coarse, depth + 1)
        for lowest, start, stop in reversed(slabs):
            checkpoint()
            panels.sweep_down(
                lanes, level, groups, shift, rhs, x, coarse.directions[0], lowest, done, start, stop
            )
            done = lowest

    def _solve_coarse(self, space: _Workspace, depth: int) -> None:
        """Leave the solution in the first direction."""
        rhs, directions, images = space
        if depth == len(self._groups) or not self._is_doubled[depth]:
            self.solve(rhs, directions[0], depth)
            return
        lanes, level, unused = self._lanes, self._levels[depth], np.empty_like(self._shifts)
        for step, (direction, image) in enumerate(zip(directions, images, strict=True)):
            self.solve(rhs, direction, depth)
            for rows in in_turn(len(rhs), len(level.indices)):
                panels.multiply(lanes, level, self._shifts, direction, image, unused, *rows)
            panels.conjugate_step(lanes, directions, images, rhs, step == 0)
