"""The absolute error, which needs medians and so cannot come from a table of sums.

Rows enter a list that is sorted by target, in the order of a feature, and the weighted median takes
a few steps along it for each. They find their places at once, because they were first taken out of
the full list in the opposite order (Knuth's dancing links). Where very uneven weights make
the steps too many, a Fenwick tree finds the remaining medians.
"""

from typing import Any, NamedTuple

import numpy as np

from fastml._kernels.tree.monotony import follows
from fastml._kernels.tree.ordering import argsort, order_codes
from fastml._kernels.tree.records import NO_GAIN, Growth, Node, Rules, Work
from fastml._runtime.jit import inline, kernel

_EVEN = 2.0**-44  # halves of the weight that differ by less than this share count as equal
_MOST_STEPS = 16  # along the list, for each row of a node


class Medians(NamedTuple):
    """The targets, and one thread's scratch space for their medians."""

    targets: np.ndarray  # (target, row)
    ranks: np.ndarray  # (target, place in the node)
    ranked: np.ndarray  # (target, rank): the node's values, ascending
    keys: np.ndarray
    orders: np.ndarray
    tallies: np.ndarray  # of each value of a byte
    chain: (
        np.ndarray
    )  # (1 + rank, 2): the neighbours in the list, between two ends that hold nothing
    entries: np.ndarray  # (1 + rank, 2): weight, and weight times value
    sums: np.ndarray  # of the entries, as a Fenwick tree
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
def _add_to_sums(medians: Medians, link: int, size: int) -> None:
    added, moment = medians.entries[link, 0], medians.entries[link, 1]
    while link <= size:
        medians.sums[link, 0] += added
        medians.sums[link, 1] += moment
        link += link & -link


@inline
def _search_sums(sums: np.ndarray, size: int, half: float) -> tuple[int, float, float]:
    """Return the link at which the weight reaches `half`, and both sums below it."""
    link, span, below, amount = 0, 1, 0.0, 0.0
    while 2 * span < size:
        span *= 2
    while span:
        if link + span < size and below + sums[link + span, 0] < half:
            link += span
            below, amount = below + sums[link, 0], amount + sums[link, 1]
        span >>= 1
    return link + 1, below, amount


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
    chain, entries, order = medians.chain, medians.entries, medians.orders
    ranks, ranked = medians.ranks[target], medians.ranked[target]
    for link in range(size + 2):
        chain[link, 0], chain[link, 1] = link - 1, link + 1
    middle = n_steps = n_summed = 0
    for step in range(size):
        middle = ranks[order[0, step if side else size - 1 - step]] + 1
        before, after = chain[middle, 0], chain[middle, 1]
        chain[before, 1], chain[after, 0] = after, before
    origin = ranked[size >> 1]
    weight = amount = below = amount_below = 0.0
    for step in range(size - 1 + side):
        j = size - 1 - step if side else step
        link, added = ranks[order[0, j]] + 1, work.planes[0, order[0, j]]
        moment = added * (ranked[link - 1] - origin)
        chain[chain[link, 0], 1] = chain[chain[link, 1], 0] = link
        entries[link, 0], entries[link, 1] = added, moment
        weight, amount = weight + added, amount + moment
        below, amount_below = (
            below + added * (link < middle),
            amount_below + moment * (link < middle),
        )
        j += 1 - side
        if j == 0 or codes[order[0, j - 1]] != codes[order[0, j]]:
            half = weight * (0.5 - _EVEN)
            if n_steps > _MOST_STEPS * size:
                for link in range(0 if n_summed else size + 1):
                    medians.sums[link, 0] = medians.sums[link, 1] = 0
                for late in range(n_summed, step + 1):
                    link = ranks[order[0, size - 1 - late if side else late]] + 1
                    _add_to_sums(medians, link, size)
                n_summed, found = step + 1, _search_sums(medians.sums, size, half)
                if chain[chain[found[0], 0], 1] == found[0]:  # rounding may miss the list
                    middle, below, amount_below = found
            while below >= half and chain[middle, 0] > 0:
                middle, n_steps = chain[middle, 0], n_steps + 1
                below, amount_below = below - entries[middle, 0], amount_below - entries[middle, 1]
            while below + entries[middle, 0] < half and chain[middle, 1] <= size:
                below, amount_below = below + entries[middle, 0], amount_below + entries[middle, 1]
                middle, n_steps = chain[middle, 1], n_steps + 1
            median = ranked[middle - 1]
            medians.errors[j] += (
                (median - origin) * (2 * below - weight) + amount - 2 * amount_below
            )
            if monotony is not None:
                is_even = below + entries[middle, 0] < weight * (0.5 + _EVEN)
                upper = ranked[min(chain[middle, 1], size) - 1] if is_even else median
                medians.centers[side, j] = (median + upper) / 2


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
    order_codes(codes, size, order, medians.tallies)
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
