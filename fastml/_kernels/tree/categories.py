"""Splits on subsets of a feature's levels. A missing value is one more level.

With one target or two classes, the best subset is a prefix of the levels ordered by their mean
(Breiman et al., 1984). Otherwise few levels are tried in every way, and many are ordered by each
class or target in turn. The absolute error also orders them by mean rank, which outliers cannot
sway.
"""

from typing import Any, NamedTuple

import numpy as np

from fastml._kernels.common import simd
from fastml._kernels.common.rng import random_below, random_unit
from fastml._kernels.common.simd import LANES
from fastml._kernels.tree.absolute import scan_absolute
from fastml._kernels.tree.encode import code_at
from fastml._kernels.tree.gains import score
from fastml._kernels.tree.ordering import argsort
from fastml._kernels.tree.records import (
    DETAILED,
    FIRST_LEVEL,
    MISSING_RIGHT,
    NO_GAIN,
    Columns,
    Node,
    Rules,
    Split,
    Work,
)
from fastml._kernels.tree.sums import channel_span
from fastml._runtime.jit import inline, kernel

FEW_LEVELS = 10


class Subsets(NamedTuple):
    """Which features are categorical, and one thread's scratch space for them.

    The levels present in a node are numbered from 0, in their order of appearance.
    """

    is_categorical: np.ndarray
    numbers: np.ndarray  # of each code; -1 between uses
    present: np.ndarray  # the code of each number
    sums: np.ndarray  # (channel, number)
    keys: np.ndarray
    orders: np.ndarray
    places: np.ndarray  # of each number, in the order being tried


@inline
def _tally(subsets: Subsets, work: Work, node: Node, missing: int) -> tuple[int, int]:
    """Number the levels in view 0 and sum their channels; return their count and NaN's number."""
    codes, numbers, n_levels, missing_number = work.codes, subsets.numbers, 0, -1
    for j in range(node.size):
        code = codes[j]
        if numbers[code] < 0:
            numbers[code], subsets.present[n_levels] = n_levels, code
            missing_number = n_levels if code == missing else missing_number
            n_levels += 1
        codes[j] = numbers[code]
    for level in range(n_levels):
        numbers[subsets.present[level]] = -1
        for channel in range(node.n_channels):
            subsets.sums[channel, level] = 0
    for channel in range(node.n_channels):
        begin, end, plane = channel_span(work.edges, 0, node.n_groups, channel)
        for j in range(begin, end):
            subsets.sums[channel, codes[j]] += work.planes[plane, j]
    return n_levels, missing_number


@inline
def _sum_ranks(
    subsets: Subsets, work: Work, node: Node, medians: Any, channel: int, n_levels: int
) -> None:
    """Replace the sums of a target by those of its ranks."""
    for level in range(n_levels):
        subsets.sums[channel, level] = 0
    for j in range(node.size):
        subsets.sums[channel, work.codes[j]] += work.planes[0, j] * medians.ranks[channel - 1, j]


@inline
def _tabulate_subsets(subsets: Subsets, work: Work, node: Node, n_levels: int) -> int:
    """Make candidate c the levels in the bits of c; the last level stays right."""
    for channel in range(node.n_channels):
        work.table[0, channel, 0] = 0
        for level in range(n_levels - 1):
            added = subsets.sums[channel, level]
            for smaller in range(1 << level):
                work.table[0, channel, (1 << level) + smaller] = (
                    work.table[0, channel, smaller] + added
                )
    return 1 << (n_levels - 1)


@inline
def _tabulate_order(subsets: Subsets, work: Work, node: Node, n_levels: int) -> int:
    """Make candidate c the c levels with the lowest keys."""
    argsort(subsets.keys, n_levels, subsets.orders)
    for place in range(n_levels):
        subsets.places[subsets.orders[0, place]] = place
    for channel in range(node.n_channels):
        left = 0.0
        for place in range(n_levels):
            work.table[0, channel, place] = left
            left += subsets.sums[channel, subsets.orders[0, place]]
    return n_levels


@inline
def _place_subset(subsets: Subsets, n_levels: int, bits: int) -> None:
    for level in range(n_levels):
        subsets.places[level] = 1 - (bits >> level & 1)


@inline
def split_levels(
    subsets: Subsets,
    work: Work,
    node: Node,
    rules: Rules,
    best: Split,
    feature: int,
    missing: int,
    quadratic: Any,
    logarithmic: Any,
    medians: Any,
    chance: Any,
) -> Split:
    """Return the better of `best` and the best split of the levels gathered in view 0."""
    n_levels, missing_number = _tally(subsets, work, node, missing)
    n_orders = 1 if node.n_groups == 2 else node.stop_scored - node.first_scored
    is_limited = rules.min_rows > 1 or node.min_weight > 0 or rules.is_poisson
    tries_all = n_levels <= FEW_LEVELS and (n_orders > 1 or is_limited or medians is not None)
    n_attempts = n_orders if medians is None else 2 * n_orders
    if chance is not None:
        tries_all, n_attempts = False, 1
    if tries_all:
        n_attempts = 1 if medians is None else (1 << (n_levels - 1)) - 1
    for attempt in range(n_attempts):
        if tries_all:
            n_cuts = _tabulate_subsets(subsets, work, node, n_levels if medians is None else 1)
        else:
            channel = node.first_scored + attempt
            if medians is not None and attempt >= n_orders:
                channel -= n_orders
                _sum_ranks(subsets, work, node, medians, channel, n_levels)
            for level in range(n_levels):
                weight = 0.0
                for group in range(node.n_groups):
                    weight += subsets.sums[group, level]
                subsets.keys[level] = subsets.sums[channel, level] / weight
                if chance is not None:
                    subsets.keys[level] = random_unit(chance)
            n_cuts = _tabulate_order(subsets, work, node, n_levels)
        low, high, bar, gain, cut = 1, n_cuts, best.gain + node.tolerance, NO_GAIN, 0
        if chance is not None:
            low += random_below(chance, n_levels - 1)
            high = low + 1
        if medians is None:
            for first in range(0, n_cuts, LANES):
                simd.store(work.cuts, first, simd.iota() + first)
            gain, cut = score(
                work, node, rules, 0, n_cuts, low, high, bar, quadratic, logarithmic, None
            )
            if tries_all:
                _place_subset(subsets, n_levels, cut)
                cut = 1
        if medians is not None:
            if tries_all:
                _place_subset(subsets, n_levels, attempt + 1)
                high = 2
            for j in range(node.size):
                work.spare[j] = subsets.places[work.codes[j]] + 1
            gain, cut = scan_absolute(medians, work.spare, work, node, rules, (low, high), None)
        if gain > bar:
            for j in range(node.size):
                work.kept[j] = subsets.places[work.codes[j]]
            missing_right = subsets.places[max(missing_number, 0)] >= cut
            test = feature << 2 | DETAILED | MISSING_RIGHT * missing_right
            best = Split(gain, test, cut - 1, 0.0, missing_number >= 0)
    return best


@kernel
def list_levels(
    columns: Columns,
    feature: int,
    rows: np.ndarray,
    spans: np.ndarray,
    seen: np.ndarray,
    levels: np.ndarray,
    owners: np.ndarray,
) -> int:
    """List the distinct levels in each span of `rows`, and the span's number; return how many.

    `seen` holds -1 for each code.
    """
    n_listed, first = 0, columns.layout[feature, FIRST_LEVEL]
    for span in range(spans.shape[0]):
        for position in range(spans[span, 0], spans[span, 1]):
            code = code_at(columns, feature, rows[position])
            if seen[code] != span:
                seen[code] = span
                levels[n_listed], owners[n_listed] = columns.levels[first + code], span
                n_listed += 1
    return n_listed
