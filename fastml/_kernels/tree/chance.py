"""The random splitter: one cut a feature, drawn evenly between its extremes in the node."""

from typing import Any

import numpy as np

from fastml._kernels.common import simd
from fastml._kernels.common.rng import random_below, random_unit
from fastml._kernels.common.simd import LANES
from fastml._kernels.tree.gains import score
from fastml._kernels.tree.records import FIRST_LEVEL, MISSING, Columns, Node, Rules, Work
from fastml._kernels.tree.sums import channel_span
from fastml._runtime.jit import inline

FEW_ROWS = 32


@inline
def _draw_threshold(stream: np.ndarray, least: float, most: float) -> float:
    share = random_unit(stream)
    threshold = least * (1 - share) + most * share
    return threshold if least <= threshold < most else least


@inline
def _cut_among(
    codes: np.ndarray, entries: range, levels: np.ndarray, first: int, threshold: float
) -> int:
    """Return the highest of a few codes whose value is at most the threshold.

    Their loads overlap, and those of a binary search cannot.
    """
    cut = 0
    for j in entries:
        cut = max(cut, codes[j] * (levels[first + codes[j]] <= threshold))
    return cut


@inline
def draw_lane_cut(
    stream: np.ndarray, codes: np.ndarray, size: int, lane: int, columns: Columns, feature: int
) -> int:
    """Return the cut of `draw_cut` for a lane of `screen`, whose extremes follow its rows."""
    levels, first = columns.levels, columns.layout[feature, FIRST_LEVEL]
    low, high = codes[size * LANES + lane], codes[(size + 1) * LANES + lane]
    threshold = _draw_threshold(stream, levels[first + low], levels[first + high])
    return _cut_among(codes, range(lane, size * LANES, LANES), levels, first, threshold)


@inline
def draw_cut(
    stream: np.ndarray,
    work: Work,
    node: Node,
    columns: Columns,
    feature: int,
    view: int,
    low: int,
    high: int,
) -> tuple[int, int, float]:
    """Return whether missing values go left, the cut, and its threshold."""
    missing_left = 0
    if high == columns.layout[feature, MISSING]:
        missing, high = high, low
        for j in range(node.size):
            high = max(high, work.codes[j] if work.codes[j] != missing else low)
        if high == low:
            return 0, low, np.inf
        missing_left = random_below(stream, 2)
    levels, first = columns.levels, columns.layout[feature, FIRST_LEVEL]
    threshold = _draw_threshold(stream, levels[first + low], levels[first + high])
    begin, end, span = work.edges[view, 0], work.edges[view, node.n_groups], high - low
    if end - begin <= FEW_ROWS:
        low, span = _cut_among(work.codes, range(begin, end), levels, first, threshold), 0
    while span > 1:
        half = span >> 1
        low += half * (levels[first + low + half] <= threshold)
        span -= half
    return missing_left, low, threshold


@inline
def score_cut(
    work: Work,
    node: Node,
    rules: Rules,
    view: int,
    cut: int,
    bar: float,
    quadratic: Any,
    logarithmic: Any,
    monotony: Any,
) -> float:
    """Return the gain of one cut, if it beats `bar`."""
    for channel in range(node.n_channels):
        begin, end, plane = channel_span(work.edges, view, node.n_groups, channel)
        left = simd.splat(work.bases[0, 0])
        for j in range(begin, end, LANES):
            is_left = (simd.load(work.codes, j) <= cut) & (simd.iota() < end - j)
            left += simd.where(is_left, simd.load(work.planes, (plane, j)), 0)
        simd.store(work.table, (view, channel, 0), simd.full_like(left, simd.reduce_sum(left)))
    simd.store(work.cuts, 0, simd.splat(np.int32(cut)))
    return score(work, node, rules, view, 1, cut, cut + 1, bar, quadratic, logarithmic, monotony)[0]
