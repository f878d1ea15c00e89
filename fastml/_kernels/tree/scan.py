"""The best cut of one feature in one node: exact, at about the cost of a histogram.

Few rows are compared with each other, and few codes are counted. Many rows with many codes are
counted in coarse buckets; only the buckets whose bound beats the best gain so far are looked
into, by the same method.
"""

from typing import Any

import numpy as np

from fastml._kernels.common import simd
from fastml._kernels.common.simd import LANES
from fastml._kernels.tree.gains import bound, score
from fastml._kernels.tree.records import NO_GAIN, Node, Rules, Work
from fastml._kernels.tree.sums import compare, count, narrow
from fastml._runtime.jit import inline

MOST_COMPARED = 256
NARROWING = 3  # each view spans at most 2 ** -NARROWING of the codes of the one before
_FEW_ROWS = 48  # are compared, and more where more groups make histograms dearer
_FEWEST_BUCKETS = 32
_ORIGIN, _SHIFT, _SIZE, _NEXT = range(4)


@inline
def scan(
    work: Work,
    node: Node,
    rules: Rules,
    root: int,
    lowest: int,
    allowed: tuple[int, int],
    bar: float,
    quadratic: Any,
    logarithmic: Any,
    monotony: Any,
) -> tuple[float, int]:
    """Return the best gain and cut of the view `root`. The gain is NO_GAIN unless it beats `bar`.

    Its codes start at `lowest`. Cuts lie in the range `allowed`, which stops at its highest code.
    """
    frames, n_groups = work.frames, node.n_groups
    best, best_cut = NO_GAIN, 0
    low, high = allowed
    view, least, most = root, lowest, high
    few_rows = min(_FEW_ROWS + 8 * (n_groups - 1), MOST_COMPARED)
    most_cuts = work.cuts.size - 2 * LANES
    while True:
        begin = work.edges[view, 0]
        size, span = work.edges[view, n_groups] - begin, most - least
        origin, shift = least, 0
        is_compared = size <= few_rows and (span <= LANES or span > size >> 1)
        cuts_at_rows = is_compared and span > LANES
        if not is_compared and span >= min(2 * size, most_cuts):
            n_buckets = min(max(size >> 3, _FEWEST_BUCKETS), most_cuts)
            while span >> shift >= n_buckets - 1:
                shift += 1
            origin -= 1 << shift
        n_cuts = size if cuts_at_rows else span if is_compared else ((most - origin) >> shift) + 1
        for first in range(0, n_cuts, LANES):
            places = simd.iota() + first
            if cuts_at_rows:
                cuts = simd.load(work.codes, begin + first)
            else:
                cuts = ((places + 1) << shift) + (origin - 1)
            simd.store(work.cuts, first, simd.where(places < n_cuts, cuts, high))
        if is_compared:
            compare(work, view, n_groups, node.n_channels, n_cuts)
        else:
            needs_squares = shift > 0 and node.first_scored > 0 and quadratic is not None
            count(work, view, n_groups, node.n_channels + needs_squares, n_cuts, origin, shift)

        gain, cut = score(
            work, node, rules, view, n_cuts, low, high, bar, quadratic, logarithmic, monotony
        )
        if gain > bar:
            # The last bucket of a narrowed view may reach past its codes.
            best, best_cut, bar = gain, min(cut, most), gain + node.tolerance
        if shift:
            bound(work, node, view, n_cuts, quadratic, logarithmic)
            frames[view, _ORIGIN], frames[view, _SHIFT] = origin, shift
            frames[view, _SIZE], frames[view, _NEXT] = n_cuts, 1
            view += 1

        least = most
        while least >= most:
            if view == root:
                return best, best_cut
            first, stop = _next_buckets(work, view - 1, bar)
            if first == stop:
                view -= 1
                continue
            origin, shift = frames[view - 1, _ORIGIN], frames[view - 1, _SHIFT]
            least, most = narrow(
                work, view - 1, n_groups, origin + (first << shift), origin + (stop << shift) - 1
            )
            for channel in range(node.n_channels):
                work.bases[view, channel] = work.table[view - 1, channel, first - 1]


@inline
def _next_buckets(work: Work, view: int, bar: float) -> tuple[int, int]:
    """Return the next short run of buckets that might beat `bar`; empty if there is none."""
    first, size = work.frames[view, _NEXT], work.frames[view, _SIZE]
    while first < size:
        hopeful = simd.bits(simd.load(work.bounds, (view, first)) > bar)
        if hopeful:
            first += simd.trailing_zeros(np.uint64(hopeful))
            break
        first += LANES
    stop, limit = first, min(first + ((size - 2) >> NARROWING), size)
    while stop < limit and work.bounds[view, stop] > bar:
        stop += 1
    work.frames[view, _NEXT] = stop
    return first, stop
