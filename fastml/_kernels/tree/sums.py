"""Filling the table of sums to the left of each candidate cut. Nothing here sorts."""

import numpy as np

from fastml._kernels.common import simd
from fastml._kernels.common.simd import LANES
from fastml._kernels.tree.encode import extremes
from fastml._kernels.tree.records import Work
from fastml._runtime.jit import inline

COPIES = 4  # of a crowded histogram, so that equal codes in a row do not wait for each other


@inline
def channel_span(edges: np.ndarray, view: int, n_groups: int, channel: int) -> tuple[int, int, int]:
    """Return the entries that a channel sums, as a range, and their plane."""
    if channel < n_groups:
        return edges[view, channel], edges[view, channel + 1], 0
    return edges[view, 0], edges[view, n_groups], channel - n_groups + 1


@inline
def compare(work: Work, view: int, n_groups: int, n_channels: int, n_cuts: int) -> None:
    """Fill the table by comparing every entry with every cut, a vector of cuts at a time."""
    codes, planes = work.codes, work.planes
    for first in range(0, n_cuts, LANES):
        cuts = simd.load(work.cuts, first)
        for channel in range(n_channels):
            begin, end, plane = channel_span(work.edges, view, n_groups, channel)
            left = simd.splat(work.bases[view, channel])
            for j in range(begin, end):
                left += simd.where(cuts >= codes[j], simd.splat(planes[plane, j]), 0)
            simd.store(work.table, (view, channel, first), left)


@inline
def count(
    work: Work, view: int, n_groups: int, n_channels: int, n_cuts: int, origin: int, shift: int
) -> None:
    """Fill the table from histograms whose buckets are `1 << shift` codes wide."""
    codes, planes, counts = work.codes, work.planes, work.counts
    stride = (n_cuts + LANES - 1) & -LANES
    for channel in range(n_channels):
        begin, end, plane = channel_span(work.edges, view, n_groups, channel)
        is_crowded = end - begin > 2 * stride
        while is_crowded and begin + COPIES <= end:
            for copy in range(COPIES):
                bucket = (codes[begin + copy] - origin) >> shift
                counts[bucket + copy * stride] += planes[plane, begin + copy]
            begin += COPIES
        for j in range(begin, end):
            counts[(codes[j] - origin) >> shift] += planes[plane, j]
        below = simd.splat(work.bases[view, channel])
        zero = simd.full_like(below, 0)
        for first in range(0, stride, LANES):
            inside = zero
            for at in range(first, stride * COPIES if is_crowded else first + 1, stride):
                inside += simd.load(counts, at)
                simd.store(counts, at, zero)
            inside = simd.prefix_sum(inside)
            simd.store(work.table, (view, channel, first), below + inside)
            below += simd.lane(inside, LANES - 1)


@inline
def narrow(work: Work, view: int, n_groups: int, low: int, high: int) -> tuple[int, int]:
    """Make the next view of the entries with codes from low to high; return its extreme codes."""
    codes, planes, edges, picked = work.codes, work.planes, work.edges, work.spare
    first = edges[view + 1, 0] = edges[view, n_groups]
    n_picked = 0
    for group in range(n_groups):
        end = edges[view, group + 1]
        for j in range(edges[view, group], end, LANES):
            some, places = simd.load(codes, j), simd.iota() + j
            is_inside = (some >= low) & (some <= high) & (places < end)
            simd.store(picked, n_picked, simd.compress(places, is_inside))
            n_picked += simd.count(is_inside)
        edges[view + 1, group + 1] = first + n_picked
    for j in range(n_picked):
        codes[first + j] = codes[picked[j]]
        for plane in range(planes.shape[0]):
            planes[plane, first + j] = planes[plane, picked[j]]
    return extremes(codes, first, first + n_picked, -1)
