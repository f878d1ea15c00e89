"""Tiny nodes, which most nodes of a full tree are: a vector of features is searched at once."""

from typing import Any

import numpy as np

from fastml._kernels.common import simd
from fastml._kernels.common.simd import LANES
from fastml._kernels.tree.chance import draw_lane_cut
from fastml._kernels.tree.encode import word_at
from fastml._kernels.tree.gains import score
from fastml._kernels.tree.records import (
    FIRST_LEVEL,
    OFFSET,
    WIDTH,
    Columns,
    Node,
    Rules,
    Work,
    as_int,
)
from fastml._kernels.tree.sums import channel_span
from fastml._runtime.jit import inline

TINY_ROWS = 12
FEWEST_SCREENED = 3


@inline
def screen(
    work: Work,
    node: Node,
    rules: Rules,
    columns: Columns,
    features: np.ndarray,
    order: np.ndarray,
    first: int,
    n_features: int,
    bar: float,
    quadratic: Any,
    logarithmic: Any,
    chance: Any,
    salt: np.uint64,
) -> int:
    """Return which of the drawn features from `first` on is the one worth searching.

    That is the first with the best gain if it beats `bar`, and otherwise any that is not constant.
    A candidate is a row's code in a feature, or the one drawn by `chance`. It stands in `work.cuts`
    as that feature's lane.
    """
    codes, size, lanes = work.codes, node.size, simd.iota()
    for lane in range(n_features):
        feature = features[order[first + lane]]
        offset, width = columns.layout[feature, OFFSET], columns.layout[feature, WIDTH]
        for j in range(size):
            word = word_at(columns.codes, offset + work.rows[j] * width)
            codes[j * LANES + lane] = word & (1 << 8 * width) - 1
    lowest = highest = simd.load(codes, 0)
    for j in range(1, size):
        highest = simd.maximum(simd.load(codes, j * LANES), highest)
    first_cut, n_cuts = 0, size * LANES
    if chance is not None:
        for j in range(1, size):
            lowest = simd.minimum(simd.load(codes, j * LANES), lowest)
        first_cut, n_cuts = size * LANES, LANES
        simd.store(codes, first_cut, lowest)
        simd.store(codes, first_cut + LANES, highest)
        for lane in range(n_features):  # so that the cache misses of all lanes overlap
            level = columns.layout[features[order[first + lane]], FIRST_LEVEL]
            for j in range(size):
                simd.prefetch(columns.levels, level + codes[j * LANES + lane])
        for lane in range(n_features):
            feature = features[order[first + lane]]
            chance[0] = salt + np.uint64(feature)
            codes[first_cut + lane] = draw_lane_cut(chance, codes, size, lane, columns, feature)
    varied = simd.splat(np.int32(n_features))
    for i in range(0, n_cuts, LANES):
        cuts = simd.load(codes, first_cut + i)
        candidates = simd.where(cuts < highest, lanes, n_features)
        simd.store(work.cuts, i, candidates)
        varied = simd.minimum(candidates, varied)
        for channel in range(node.n_channels):
            begin, end, plane = channel_span(work.edges, 0, node.n_groups, channel)
            left = simd.splat(work.bases[0, 0])
            for j in range(begin, end):
                amount = simd.splat(work.planes[plane, j])
                left += simd.where(simd.load(codes, j * LANES) <= cuts, amount, 0)
            simd.store(work.table, (0, channel, i), left)
    gain, lane = score(
        work, node, rules, 0, n_cuts, 0, n_features, bar, quadratic, logarithmic, None
    )
    return lane if gain > bar else min(as_int(simd.reduce_min(varied)), n_features - 1)
