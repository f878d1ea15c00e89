"""The best split of a node, among the features drawn for it."""

from typing import Any

import numpy as np

from fastml._kernels.common import simd
from fastml._kernels.common.rng import random_below, random_bits
from fastml._kernels.common.simd import LANES
from fastml._kernels.tree.absolute import rank_targets, scan_absolute
from fastml._kernels.tree.categories import split_levels
from fastml._kernels.tree.chance import draw_cut, score_cut
from fastml._kernels.tree.encode import gather_codes
from fastml._kernels.tree.monotony import set_trend
from fastml._kernels.tree.oblique import place_plane, project
from fastml._kernels.tree.records import (
    DETAILED,
    MISSING,
    MISSING_RIGHT,
    NO_GAIN,
    Columns,
    Node,
    Rules,
    Split,
    Work,
    as_int,
)
from fastml._kernels.tree.scan import scan
from fastml._kernels.tree.screen import FEWEST_SCREENED, screen
from fastml._kernels.tree.sparse import gather_sparse, index_node, spread_view
from fastml._runtime.jit import inline


@inline
def best_split(
    work: Work,
    node: Node,
    rules: Rules,
    columns: Columns,
    features: np.ndarray,
    order: np.ndarray,
    stream: np.ndarray,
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
) -> Split:
    """Search `max_features` of `features` in a random order, and more while all were constant.

    `order` is the identity permutation, before and after. Of tied splits the first found is kept.
    """
    best = Split(NO_GAIN, 0, 0, np.nan, False)
    ceiling = node.ceiling - 2 * node.tolerance
    if quadratic is None:
        ceiling = -1.0 if node.size == 2 else np.inf  # two rows part in just one way
    if sparse is not None:
        index_node(sparse, work, node, rules.max_features)
    if medians is not None:
        rank_targets(medians, work, node)
    salt = random_bits(stream)
    n_drawn, n_shuffled, has_varied = 0, 0, False
    n_features = features.size if oblique is None else features.size + 1
    while n_drawn < n_features and best.gain < ceiling:
        feature, root, low, high, missing = -1, 0, 0, 0, -1
        if n_drawn < features.size and (n_drawn < rules.max_features or not has_varied):
            n_next = 1
            if plain is not None and 2 < node.size <= rules.tiny_rows:
                n_left = min(rules.max_features, features.size) - n_drawn
                n_next = min(n_left, LANES) if n_left >= FEWEST_SCREENED else 1
            while n_shuffled < min(n_drawn + n_next + 1, features.size):  # one ahead, for latency
                pick = n_shuffled + random_below(stream, features.size - n_shuffled)
                order[n_shuffled], order[pick] = order[pick], order[n_shuffled]
                n_shuffled += 1
            place = n_drawn
            if plain is not None and n_next > 1:
                place += screen(
                    work, node, rules, columns, features, order, n_drawn, n_next,
                    best.gain + node.tolerance, quadratic, logarithmic, chance, salt,
                )  # fmt: skip
            feature = as_int(features[order[place]])
            missing = columns.layout[feature, MISSING]
            n_drawn += n_next
            if dense is not None:
                low, high = gather_codes(columns, feature, work, node.size)
            if sparse is not None:
                root, low, high = gather_sparse(sparse, work, node, feature, medians)
        else:
            n_features = 0
            if oblique is not None:
                low, high = project(oblique, work, node, columns, features, order, n_drawn)
        if low == high:
            continue
        has_varied, has_missing = True, high == missing
        if monotony is not None:
            set_trend(monotony, feature, node.start)
        if chance is not None:  # its own stream, so that features can be searched apart
            chance[0] = salt + np.uint64(feature)
        if subsets is not None and feature >= 0 and subsets.is_categorical[feature]:
            best = split_levels(
                subsets, work, node, rules, best, feature, missing,
                quadratic, logarithmic, medians, chance,
            )  # fmt: skip
            continue

        sides, cut, threshold = (0, 1 + has_missing), 0, np.nan
        if chance is not None:
            side, cut, threshold = draw_cut(chance, work, node, columns, feature, root, low, high)
            sides = side, side + 1
        for missing_left in range(sides[0], sides[1]):
            bar, gain = best.gain + node.tolerance, NO_GAIN
            if missing_left:
                high = _put_missing_first(work.codes, node.size, missing, low - 1)
            allowed = (low, high) if chance is None else (cut, cut + 1)
            if exhaustive is not None:
                gain, cut = scan(
                    work, node, rules, root, low - missing_left, allowed, bar,
                    quadratic, logarithmic, monotony,
                )  # fmt: skip
            if medians is not None:
                gain, cut = scan_absolute(medians, work.codes, work, node, rules, allowed, monotony)
            if chance is not None and medians is None:
                gain = score_cut(
                    work, node, rules, root, cut, bar, quadratic, logarithmic, monotony
                )
            if gain > bar:
                test = feature << 2 | MISSING_RIGHT * (1 - missing_left)
                if oblique is not None and feature < 0:
                    test, threshold = test | DETAILED, place_plane(oblique, work, node, cut)
                best = Split(gain, test, cut, threshold, has_missing)
                if sparse is not None:
                    spread_view(sparse, work, node)
                for j in range(0, node.size, LANES):
                    simd.store(work.kept, j, simd.load(work.codes, j))

    for place in range(n_shuffled):
        moved = order[place]
        order[moved if moved >= n_shuffled else place] = moved
        order[place] = place
    return best


@inline
def _put_missing_first(codes: np.ndarray, size: int, missing: int, first: int) -> int:
    """Give missing values the code `first`, and return the highest code left."""
    high = simd.splat(np.int32(first))
    for j in range(0, size, LANES):
        some = simd.load(codes, j)
        some = simd.where((some == missing) | (simd.iota() >= size - j), first, some)
        simd.store(codes, j, some)
        high = simd.maximum(some, high)
    return as_int(simd.reduce_max(high))
