"""Starting centres. The draws are scikit-learn's, so a seed gives the same start in both."""

import math
from collections.abc import Callable

import numpy as np
from scipy.spatial.distance import cdist

from fastml._algorithms.kmeans.rows import Rows, middle_of, totals_of
from fastml._kernels.common.tile import empty_panels
from fastml._kernels.kmeans.screen import WIDTH, new_stage
from fastml._kernels.kmeans.seeding import (
    CHUNK,
    Seeding,
    Trials,
    adopt_seed,
    draw_rows,
    pack_block,
    try_on_panels,
    try_on_rows,
    try_on_sparse_rows,
)
from fastml._runtime.memory import memory_limit
from fastml._runtime.pool import per_thread, run_blocks

_MANY_FEATURES = 24
_FREE_BYTES = 1 << 26

Rate = Callable[[np.ndarray, np.ndarray], np.ndarray]
"""Given the seeds so far and some candidates, marks the rows and returns each candidate's gain."""


def plusplus_rows(
    rows: Rows,
    weights: np.ndarray,
    n_clusters: int,
    random: np.random.RandomState,
    n_trials: int | None = None,
) -> np.ndarray:
    """Return the rows that greedy k-means++ picks.

    Each is the best of `n_trials` rows drawn in proportion to their weight and their squared
    distance from the earlier picks.
    """
    n_rows, n_trials = rows.n_rows, n_trials or 2 + int(math.log(n_clusters))
    labels, marks = np.zeros(n_rows, np.int32), np.ones(n_rows, np.int32)
    masses = np.add.reduceat(weights, np.arange(0, n_rows, CHUNK))
    state = Seeding(weights, np.ones(n_rows), labels, marks, masses)
    picks, seeds = np.empty(n_clusters, np.intp), np.empty((n_clusters, rows.n_features))

    def draw(n_draws: int) -> np.ndarray:
        drawn = np.empty(n_draws, np.intp)
        draw_rows(state, random.random_sample(n_draws) * masses.sum(), drawn)
        return drawn

    def adopt(number: int, trial: int) -> None:
        norms = rows.norms(seeds[number : number + 1])
        arrays = rows.dense, rows.sparse, seeds, norms, number, trial, state
        row_ns = 1 + rows.row_ns / (number + 1)
        run_blocks(lambda *block: adopt_seed(*arrays, *block), n_rows, row_ns, multiple_of=CHUNK)

    picks[:] = draw(1)
    seeds[:1] = rows.take(picks[:1])
    state.closest[:] = np.inf
    state.closest[weights == 0] = 0
    rate, trial = (_dense_rating if rows.sparse is None else _sparse_rating)(rows, state), 0
    for number in range(1, n_clusters):
        adopt(number - 1, trial)
        if number == 1:
            rows.check_squares(sum(masses.tolist()), seeds[:1])
        if not masses.any():  # every row is a seed already, so the first pick fills the rest
            break
        drawn = draw(n_trials)
        candidates = rows.take(drawn)
        trial = int(rate(seeds[:number], candidates).argmax())
        picks[number], seeds[number] = drawn[trial], candidates[trial]
    return picks


def _dense_rating(rows: Rows, state: Seeding) -> Rate:
    X, origin = rows.X, middle_of(rows.X, rows.X.dtype)
    scratch = per_thread(lambda: (new_stage(rows.n_features), np.zeros((2, WIDTH))))
    # Packing all rows once is quickest. Among many features it is worth much memory too, as few
    # rows are then out of the candidates' reach.
    room = memory_limit() // 8 if rows.n_features >= _MANY_FEATURES else _FREE_BYTES
    is_packed = 4 * X.size <= room
    panels = _packed(rows, origin) if is_packed else None

    def rate(seeds: np.ndarray, candidates: np.ndarray) -> np.ndarray:
        with np.errstate(over="ignore"):
            offsets = candidates - origin[: rows.n_features]
            trials = Trials(offsets.astype(np.float32), np.square(offsets).sum(axis=1).max())
        # A row stays with its seed if no candidate is within twice its distance of that seed.
        reach = None if is_packed else cdist(seeds, candidates, "sqeuclidean").min(axis=1) / 4

        def rate_block(start: int, stop: int) -> np.ndarray:
            gains = np.zeros(len(candidates))
            if is_packed:
                try_on_panels(panels, trials, state, gains, start, stop)
            else:
                try_on_rows(X, origin, reach, trials, state, *scratch(), gains, start, stop)
            return gains

        row_ns = rows.search_ns(len(candidates)) / 2
        return np.sum(run_blocks(rate_block, rows.n_rows, row_ns, multiple_of=WIDTH), axis=0)

    return rate


def _packed(rows: Rows, origin: np.ndarray) -> np.ndarray:
    panels = empty_panels(rows.n_rows, rows.n_features, np.float32)

    def pack(start: int, stop: int) -> None:
        pack_block(rows.X, origin, new_stage(rows.n_features), panels, start, stop)

    run_blocks(pack, rows.n_rows, 3 * rows.row_ns, multiple_of=WIDTH)
    return panels


def _sparse_rating(rows: Rows, state: Seeding) -> Rate:
    def rate(seeds: np.ndarray, candidates: np.ndarray) -> np.ndarray:
        table = rows.table(candidates)

        def rate_block(start: int, stop: int) -> np.ndarray:
            gains = np.empty(len(candidates))
            try_on_sparse_rows(rows.sparse, table, state, gains, start, stop)
            return gains

        return np.sum(run_blocks(rate_block, rows.n_rows, rows.search_ns(len(candidates))), axis=0)

    return rate


def plusplus(
    rows: Rows, weights: np.ndarray, n_clusters: int, random: np.random.RandomState
) -> np.ndarray:
    """Return the centres of greedy k-means++."""
    return rows.take(plusplus_rows(rows, weights, n_clusters, random))


def random_rows(
    rows: Rows, weights: np.ndarray, n_clusters: int, random: np.random.RandomState
) -> np.ndarray:
    """Return rows drawn by weight, none twice unless too few have any."""
    chances = weights / weights.sum()
    size = min(n_clusters, int(np.count_nonzero(chances)))
    drawn = random.choice(rows.n_rows, size, replace=False, p=chances)
    return rows.take(np.resize(drawn, n_clusters))


def random_partition(
    rows: Rows, weights: np.ndarray, n_clusters: int, random: np.random.RandomState
) -> np.ndarray:
    """Return the means of a random split of the rows into parts of equal size."""
    weighted = np.flatnonzero(weights)
    labels = np.zeros(rows.n_rows, np.int32)
    labels[weighted] = random.permutation(len(weighted)) % n_clusters
    totals, masses = totals_of(rows.sums(weights, labels, n_clusters), rows.n_features)
    means = totals[: len(weighted)] / masses[: len(weighted), None]
    return np.resize(means, totals.shape)


STARTS = {"k-means++": plusplus, "random": random_rows, "random-partition": random_partition}
