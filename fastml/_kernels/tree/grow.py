"""The builder: splits waiting nodes until its budget is spent, and can then be called again.

Each option is None unless it is in use, so a fit compiles only the code that it needs. Of `labels`
and `targets`, of `dense` and `sparse`, and of the three criteria, exactly one is given. The
search is `exhaustive` unless it is by `chance` or for `medians`, and `plain` if it is dense and
free of `medians`, `monotony` and `subsets`.
"""

from typing import Any

import numpy as np

from fastml._kernels.common.rng import random_bits, random_unit
from fastml._kernels.tree.absolute import side_median
from fastml._kernels.tree.frontier import postpone, take_best
from fastml._kernels.tree.monotony import pass_limits, side_mean
from fastml._kernels.tree.node import class_node, load_rows, partition, target_node
from fastml._kernels.tree.oblique import keep_plane
from fastml._kernels.tree.records import (
    ABOVE,
    BELOW,
    LEFT,
    MISSING_RIGHT,
    NO_GAIN,
    RIGHT,
    START,
    STOP,
    TEST,
    Columns,
    Growth,
    Rules,
    Work,
    as_int,
)
from fastml._kernels.tree.search import best_split
from fastml._runtime.jit import inline, kernel

NODE_COST = 16  # the fixed cost of searching a feature, in rows


@kernel
def grow(
    pending: np.ndarray,
    n_pending: int,
    budget: int,
    work: Work,
    growth: Growth,
    rules: Rules,
    columns: Columns,
    features: np.ndarray,
    order: np.ndarray,
    stream: np.ndarray,
    labels: Any,
    targets: Any,
    dense: Any,
    sparse: Any,
    quadratic: Any,
    logarithmic: Any,
    medians: Any,
    exhaustive: Any,
    plain: Any,
    chance: Any,
    monotony: Any,
    subsets: Any,
    oblique: Any,
    frontier: Any,
) -> tuple[int, float, int]:
    """Split the nodes on the stack `pending`, and their children, for about `budget` rows.

    Returns how many still wait, and the gain and feature of the last search. A node draws from its
    own seed, so the tree does not depend on the order of the work.
    """
    gain, feature, rows = NO_GAIN, 0, growth.rows
    whole_budget = budget
    while True:
        if frontier is not None:
            while True:
                best = take_best(frontier, n_pending)
                if best == 0:
                    break
                parent = _read(frontier.nodes, best)
                n_pending = _sprout(pending, n_pending, growth, rules, stream, parent, best)
            if n_pending and budget < whole_budget:  # the caller may want to slice a large node
                budget *= pending[n_pending - 1, STOP] - pending[n_pending - 1, START] <= budget
        if n_pending == 0 or budget <= 0:
            return n_pending, gain, feature
        n_pending -= 1
        waiting = _read(pending, n_pending)
        start, stop, _, _, seed, tree = waiting
        size = stop - start
        budget -= size + NODE_COST
        load_rows(work, rows, start, size)
        if labels is not None:
            node = class_node(work, growth, rules, labels, tree, start, size)
        if targets is not None:
            node = target_node(
                work, growth, rules, targets, tree, start, size, logarithmic, medians
            )
        if node.ceiling > 0:
            if rules.min_rows > 1:
                for j in range(size):
                    work.planes[node.n_channels - node.n_groups, j] = 1
            stream[0] = seed
            gain, test, cut, threshold, has_missing = best_split(
                work, node, rules, columns, features, order, stream, dense, sparse,
                quadratic, logarithmic, medians, exhaustive, plain, chance, monotony, subsets,
                oblique,
            )  # fmt: skip
            feature = test >> 2
            if gain + node.tolerance >= growth.floors[tree, 1]:
                n_left, below, above = partition(work, rows, start, size, cut)
                middle = start + n_left
                if not has_missing:  # later ones will follow the majority
                    test = test & ~MISSING_RIGHT | (2 * n_left <= size)
                growth.links[middle, BELOW], growth.links[middle, ABOVE] = below, above
                growth.thresholds[middle], growth.links[middle, TEST] = threshold, test
                growth.links[middle, LEFT] = growth.links[middle, RIGHT] = 0
                if oblique is not None and feature < 0:
                    keep_plane(oblique, middle)
                if monotony is not None:
                    total = 0.0
                    for side in range(2):
                        if medians is None:
                            total += side_mean(work, node, cut, side == 0)
                        if medians is not None:
                            total += side_median(medians, work, node, cut, side == 0)
                    sign = monotony.signs[feature]
                    pass_limits(monotony.limits, start, start, middle, sign, total / 2)
                if frontier is not None and postpone(frontier, middle, gain, waiting):
                    continue
                n_pending = _sprout(pending, n_pending, growth, rules, stream, waiting, middle)


@inline
def _read(nodes: np.ndarray, i: int) -> tuple[int, int, int, int, int, int]:
    return nodes[i, 0], nodes[i, 1], nodes[i, 2], nodes[i, 3], nodes[i, 4], nodes[i, 5]


@inline
def _sprout(
    pending: np.ndarray,
    n_pending: int,
    growth: Growth,
    rules: Rules,
    stream: np.ndarray,
    parent: tuple[int, ...],
    middle: int,
) -> int:
    """Attach a split to the tree, and stack those of its children that might split.

    The smaller goes on top, so the stack grows only with the logarithm of the rows.
    """
    start, stop, depth, slot, seed, tree = parent
    growth.links[slot >> 1, LEFT + (slot & 1)] = middle
    for turn in range(2):
        side = turn ^ (middle - start < stop - middle)
        begin, end = (middle, stop) if side else (start, middle)
        stream[0] = ~seed + side
        child = begin, end, depth + 1, 2 * middle + side, as_int(random_bits(stream)), tree
        for field in range(len(child)):
            pending[n_pending, field] = child[field]
        n_pending += (end - begin >= rules.min_split) & (depth + 1 < rules.max_depth)
    return n_pending


@kernel
def plant(weights: np.ndarray, rows: np.ndarray, n_held: np.ndarray) -> None:
    """Give each tree the rows that have weight in it, and count them."""
    for tree in range(n_held.size):
        start = stop = tree * weights.shape[1]
        for row in range(weights.shape[1]):
            rows[stop] = row
            stop += weights[tree, row] > 0
        n_held[tree] = stop - start


@kernel
def draw_rows(
    streams: np.ndarray,
    n_draws: int,
    cumulative: np.ndarray,
    guide: np.ndarray,
    places: np.ndarray,
    counts: np.ndarray,
) -> None:
    """Draw a bootstrap sample from each stream, adding row i's draws to counts[tree, places[i]].

    Rows are drawn evenly if `cumulative` is empty. Otherwise it holds their cumulative chances,
    and guide[k] is the first row at which those exceed k / len(guide).
    """
    for tree in range(streams.size):
        stream = streams[tree:]
        for _ in range(n_draws):
            unit = random_unit(stream)
            row = as_int(unit * places.size)
            if cumulative.size:
                row = guide[row]
                while cumulative[row] <= unit:
                    row += 1
            counts[tree, places[row]] += 1
