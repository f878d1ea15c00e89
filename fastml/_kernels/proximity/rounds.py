"""Linkage in rounds: every cluster finds its nearest on the k-d tree, then many merge at once."""

from typing import NamedTuple

import numpy as np

from fastml._kernels.common import simd
from fastml._kernels.common.simd import LANES
from fastml._kernels.proximity.packets import (
    GREATEST,
    LEAST,
    Scratch,
    Tree,
    pack,
    push_children,
    to_box,
    to_point,
)
from fastml._kernels.proximity.sets import find, record
from fastml._runtime.jit import inline, kernel

LEAF_SIZE = 24
NOBODY = 2**31 - 1


class Partners(NamedTuple):
    """What is known of each point's nearest point in another group."""

    groups: np.ndarray  # each point's group, named after one of its points
    bounds: np.ndarray  # by group: no gap wider than this is wanted
    nearest: np.ndarray  # the partner, or NOBODY
    gaps: np.ndarray  # the distance to it, or else a lower bound


@kernel
def find_partners(
    members: np.ndarray,
    scratch: Scratch,
    tree: Tree,
    partners: Partners,
    summary: np.ndarray,
    spreads: np.ndarray | None,
) -> None:
    """Find each member's partner, the lowest among equals, unless it lies beyond the bound.

    With `spreads`, 1 / (2 size) for each point, distances are Ward's and `summary` describes the
    spreads; otherwise it describes the groups. Threads race to tighten the bounds, which changes
    the work that they do but never a group's shortest edge.
    """
    (packet, stack), (points, nodes, boxes, p) = scratch, tree
    groups, bounds, nearest, gaps = partners
    for first in range(0, members.size, LANES):
        own = simd.load(members, first)
        group = simd.gather(groups, own)
        best, partner = simd.gather(bounds, group), simd.full_like(own, NOBODY)
        best = simd.where(simd.gather(gaps, own) <= best, best, -1.0)
        if spreads is not None:
            spread = simd.gather(spreads, own)
        pack(points, members, first, packet)
        stack[0], depth = 0, 1
        while depth:
            depth -= 1
            node = stack[depth]
            start, near = nodes[node, 0], to_box(packet, boxes, node, p)[0]
            if spreads is not None:
                near /= spread + summary[node, GREATEST]
            elif summary[node, LEAST] == summary[node, GREATEST]:  # NaN passes no test
                near = simd.where(group == int(summary[node, LEAST]), np.nan, near)
            if not simd.any_lane((near < best) | ((near == best) & (partner > start))):
                continue
            if nodes[node, 2]:
                depth = push_children(tree, node, members[first + LANES // 2], stack, depth)
                continue
            least, closest = simd.splat(np.inf), partner
            # A larger leaf holds copies of one point, and its first few stand for them all.
            for point in range(start, min(nodes[node, 1], start + LEAF_SIZE)):
                gap = to_point(packet, 0, points, point, p)
                if spreads is not None:
                    gap /= spread + spreads[point]
                gap = simd.where(group != groups[point], gap, np.inf)
                least, closest = simd.minimum(gap, least), simd.where(gap < least, point, closest)
            is_better = (least < best) | ((least == best) & (closest < partner))
            best, partner = simd.minimum(least, best), simd.where(is_better, closest, partner)
        for lane in range(LANES):
            member, width = members[first + lane], simd.lane(best, lane)
            if width >= 0:
                nearest[member], gaps[member] = simd.lane(partner, lane), width
                if width < bounds[groups[member]]:
                    bounds[groups[member]] = width


@inline
def _tighten(partners: Partners, point: int) -> None:
    """Forget a partner that has joined the point's group, or else let it bound that group."""
    groups, bounds, nearest, gaps = partners
    if nearest[point] != NOBODY:
        if groups[nearest[point]] == groups[point]:
            nearest[point] = NOBODY
        else:
            bounds[groups[point]] = min(bounds[groups[point]], gaps[point])


@kernel
def join_groups(partners: Partners, leaders: np.ndarray, edges: np.ndarray, n_done: int) -> int:
    """Join each group to another by its shortest edge (Boruvka). Return the edges found so far."""
    groups, bounds, nearest, gaps = partners
    for point in range(groups.size):
        leaders[point], bounds[point] = NOBODY, np.inf
    for point in range(groups.size):
        if nearest[point] != NOBODY and gaps[point] < bounds[groups[point]]:
            leaders[groups[point]], bounds[groups[point]] = point, gaps[point]
    for point in leaders:
        if point != NOBODY:
            a, b = find(groups, point), find(groups, nearest[point])
            if a != b:
                groups[max(a, b)] = min(a, b)
                record(edges, n_done, point, nearest[point], gaps[point])
                n_done += 1
    for point in range(groups.size):
        groups[point], bounds[point] = groups[groups[point]], np.inf
    for point in range(groups.size):
        _tighten(partners, point)
    return n_done


@kernel
def merge_mutual(
    partners: Partners,
    centroids: np.ndarray,
    sizes: np.ndarray,
    rows: np.ndarray,
    is_changed: np.ndarray,
    edges: np.ndarray,
    n_done: int,
) -> int:
    """Merge the clusters that are nearest to each other. Return the merges made so far.

    An absorbed cluster gets size zero. Ward's merged clusters are no nearer to any other than
    their parts were, so only those whose partner has changed lose it.
    """
    nearest, gaps = partners.nearest, partners.gaps
    for a in range(sizes.size):
        b = nearest[a]
        if gaps[a] == 0:  # copies all join the first of them, in one round
            is_due = b < a and sizes[b] > 0
        else:
            is_due = gaps[b] >= gaps[a] and not is_changed[b]
        if is_due and not is_changed[a]:
            record(edges, n_done, rows[a], rows[b], gaps[a])
            n_done += 1
            share = sizes[a] / (sizes[a] + sizes[b])
            for feature in range(centroids.shape[1]):
                centroids[b, feature] += share * (centroids[a, feature] - centroids[b, feature])
            sizes[a], sizes[b] = 0, sizes[a] + sizes[b]
            is_changed[a] = is_changed[b] = True
    for a in range(sizes.size):
        if is_changed[a] or is_changed[nearest[a]]:
            nearest[a], gaps[a] = NOBODY, 0
    return n_done
