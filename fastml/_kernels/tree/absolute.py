"""The absolute error, which needs medians and so cannot come from a table of sums.

Rows enter a Fenwick tree over the ranks of their targets, in the order of a feature. The weighted
median of each prefix, and the error about it, then take one descent.
"""

from typing import Any, NamedTuple

import numpy as np

from fastml._kernels.tree.monotony import follows
from fastml._kernels.tree.ordering import argsort
from fastml._kernels.tree.records import NO_GAIN, Growth, Node, Rules, Work, as_int
from fastml._runtime.jit import inline, kernel

_EVEN = 2.0**-44  # halves of the weight that differ by less than this share count as equal


class Medians(NamedTuple):
    """The targets, and one thread's scratch space for their medians."""

    targets: np.ndarray  # (target, row)
    ranks: np.ndarray  # (target, place in the node)
    ranked: np.ndarray  # (target, rank): the node's values, ascending
    keys: np.ndarray
    orders: np.ndarray
    fenwick: np.ndarray  # (1 + rank, 2): weight, and weight times value
    errors: np.ndarray  # [j]: the error if the first j rows in order go left; [0] is the node's
    centers: np.ndarray  # (2, j): the medians of both sides then


@inline
def rank_targets(medians: Medians, work: Work, node: Node) -> None:
    """Rank each target within the node."""
    for target in range(medians.targets.shape[0]):
        for j in range(node.size):
            medians.keys[j] = medians.targets[target, work.rows[j]]
        argsort(medians.keys, node.size, medians.orders)
        for rank in range(node.size):
            j = medians.orders[0, rank]
            medians.ranks[target, j], medians.ranked[target, rank] = rank, medians.keys[j]


@inline
def _descend(fenwick: np.ndarray, size: int, wanted: float) -> tuple[int, float, float]:
    """Return the first rank at which the weight reaches `wanted`, and the sums before it."""
    rank, weight, amount, step = 0, 0.0, 0.0, 1
    while 2 * step < size:
        step *= 2
    while step:
        ahead = min(rank + step, size)
        moves = (ahead < size) & (weight + fenwick[ahead, 0] < wanted)
        rank += step * moves
        weight += moves * fenwick[ahead, 0]
        amount += moves * fenwick[ahead, 1]
        step >>= 1
    return rank, weight, amount


@inline
def _add_errors(
    medians: Medians,
    codes: np.ndarray,
    work: Work,
    size: int,
    target: int,
    side: int,
    monotony: Any,
) -> None:
    """Add the errors of the left (0) or right (1) side at each change of code."""
    fenwick, ranked, order = medians.fenwick, medians.ranked, medians.orders
    origin, weight, amount = ranked[target, size >> 1], 0.0, 0.0
    for rank in range(size + 1):
        fenwick[rank, 0] = fenwick[rank, 1] = 0
    for step in range(size - 1 + side):
        j = size - 1 - step if side else step
        rank, added = as_int(medians.ranks[target, order[0, j]]), work.planes[0, order[0, j]]
        moment = added * (ranked[target, rank] - origin)
        weight, amount, rank = weight + added, amount + moment, rank + 1
        while rank <= size:
            fenwick[rank, 0] += added
            fenwick[rank, 1] += moment
            rank += rank & -rank
        j += 1 - side
        if j == 0 or codes[order[0, j - 1]] != codes[order[0, j]]:
            rank, below, amount_below = _descend(fenwick, size, weight * (0.5 - _EVEN))
            median = ranked[target, rank]
            medians.errors[j] += (
                (median - origin) * (2 * below - weight) + amount - 2 * amount_below
            )
            if monotony is not None:
                upper = _descend(fenwick, size, weight * (0.5 + _EVEN))[0]
                medians.centers[side, j] = (median + ranked[target, upper]) / 2


@inline
def scan_absolute(
    medians: Medians,
    codes: np.ndarray,
    work: Work,
    node: Node,
    rules: Rules,
    allowed: tuple[int, int],
    monotony: Any,
) -> tuple[float, int]:
    """Return the best gain and cut in the range `allowed`, given a code for each row."""
    size, order = node.size, medians.orders
    argsort(codes, size, order)
    for j in range(size):
        medians.errors[j] = 0
    for sweep in range(2 * medians.targets.shape[0]):
        _add_errors(medians, codes, work, size, sweep >> 1, sweep & 1, monotony)
    best, best_cut, left = NO_GAIN, 0, 0.0
    for j in range(1, size):
        left += work.planes[0, order[0, j - 1]]
        cut = max(codes[order[0, j - 1]], allowed[0])
        is_allowed = cut < min(codes[order[0, j]], allowed[1])
        is_allowed &= min(j, size - j) >= rules.min_rows
        is_allowed &= min(left, max(node.weight - left, 0)) >= node.min_weight
        if monotony is not None:
            is_allowed &= follows(monotony, medians.centers[0, j], medians.centers[1, j])
        gain = medians.errors[0] - medians.errors[j]
        if is_allowed and gain > best + node.tolerance:
            best, best_cut = gain, cut
    return best, best_cut


@inline
def _weighted_median(
    values: np.ndarray, weights: np.ndarray, size: int, orders: np.ndarray
) -> float:
    """Return the median; halfway between two values if they part the weight evenly."""
    argsort(values, size, orders)
    total = below = 0.0
    for j in range(size):
        total += weights[j]
    lower = upper = values[orders[0, 0]]
    for rank in range(size):
        j = orders[0, rank]
        lower = values[j] if below < total * (0.5 - _EVEN) else lower
        upper = values[j] if below < total * (0.5 + _EVEN) else upper
        below += weights[j]
    return lower if lower == upper else lower / 2 + upper / 2


@inline
def side_median(medians: Medians, work: Work, node: Node, cut: int, is_left: bool) -> float:
    """Return the median of the first target on one side of the kept split."""
    size = 0
    for j in range(node.size):
        medians.keys[size] = medians.ranked[0, medians.ranks[0, j]]
        medians.errors[size] = work.planes[0, j]
        size += (work.kept[j] <= cut) == is_left
    return _weighted_median(medians.keys, medians.errors, size, medians.orders)


@kernel
def summarise_medians(
    medians: Medians,
    growth: Growth,
    tree: int,
    starts: np.ndarray,
    sizes: np.ndarray,
    values: np.ndarray,
    impurities: np.ndarray,
) -> None:
    """Set the medians of finished nodes, and their mean absolute error over the targets."""
    keys, weights, n_targets = medians.keys, medians.errors, medians.targets.shape[0]
    for node in range(starts.size):
        error = weight = 0.0
        for target in range(n_targets):
            for j in range(sizes[node]):
                row = growth.rows[starts[node] + j]
                keys[j], weights[j] = medians.targets[target, row], growth.weights[tree, row]
            median = _weighted_median(keys, weights, sizes[node], medians.orders)
            values[node, target] = median
            for j in range(sizes[node]):
                error += weights[j] * abs(keys[j] - median)
                weight += weights[j]
        impurities[node] = error / weight
