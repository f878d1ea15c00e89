"""DBSCAN's three walks of the k-d tree. None stores a neighbourhood.

Each takes `members`, whole packets of points, and `limit`, the reduced form of eps.
"""

import numpy as np

from fastml._kernels.common import simd
from fastml._kernels.common.simd import LANES
from fastml._kernels.proximity.packets import (
    LEAST,
    TOTAL,
    Scratch,
    Tree,
    pack,
    push_children,
    to_box,
    to_point,
)
from fastml._kernels.proximity.sets import find, unite
from fastml._runtime.jit import inline, kernel

# A node's delegate is a core point in the same set as all its other core points, or one of these.
UNKNOWN, NO_CORES = -1, -2


@kernel
def weigh_balls(
    members: np.ndarray,
    scratch: Scratch,
    tree: Tree,
    limit: float,
    weights: np.ndarray,
    summary: np.ndarray,
    enough: float,
    masses: np.ndarray,
) -> None:
    """Set masses to the weight within eps of each member, counting only as far as `enough`."""
    (packet, stack), (points, nodes, boxes, p) = scratch, tree
    for first in range(0, members.size, LANES):
        pack(points, members, first, packet)
        mass, stack[0], depth = simd.splat(0.0), 0, 1
        while depth and simd.any_lane(mass < enough):
            depth -= 1
            node = stack[depth]
            near, far = to_box(packet, boxes, node, p)
            if not simd.any_lane((mass < enough) & (near <= limit) & (far > limit)):
                mass = simd.where(far <= limit, mass + summary[node, TOTAL], mass)
            elif nodes[node, 2]:
                depth = push_children(tree, node, members[first + LANES // 2], stack, depth)
            else:
                for point in range(nodes[node, 0], nodes[node, 1]):
                    is_near = to_point(packet, 0, points, point, p) <= limit
                    mass = simd.where(is_near, mass + weights[point], mass)
        for lane in range(LANES):
            masses[members[first + lane]] = simd.lane(mass, lane)


@inline
def _shared_delegate(parents: np.ndarray, a: int, b: int) -> int:
    """Return the delegate of two parts of a node together."""
    if a == NO_CORES or b == NO_CORES:
        return b if a == NO_CORES else a
    return a if min(a, b) >= 0 and find(parents, a) == find(parents, b) else UNKNOWN


@kernel
def link_cores(
    members: np.ndarray,
    scratch: Scratch,
    tree: Tree,
    limit: float,
    is_core: np.ndarray,
    parents: np.ndarray,
    delegates: np.ndarray,
) -> None:
    """Unite each member, a core point, with the earlier core points within eps of it.

    A node whose delegate is already in a member's set is skipped, so dense regions cost no more
    than thin ones. Delegates are found on the way and stay true, so threads may share them.
    """
    (packet, stack), (points, nodes, boxes, p) = scratch, tree
    for first in range(0, members.size, LANES):
        pack(points, members, first, packet)
        roots, last = simd.load(members, first), members[first + LANES - 1]
        stack[0], depth = 0, 1
        while depth:
            depth -= 1
            node = stack[depth]
            start, stop, right = nodes[node, 0], nodes[node, 1], nodes[node, 2]
            delegate = delegates[node]
            if start > last or delegate == NO_CORES:
                continue
            known_root = find(parents, delegate) if delegate >= 0 else UNKNOWN
            is_near = to_box(packet, boxes, node, p)[0] <= limit
            if not simd.any_lane(is_near & (roots != known_root)):
                continue
            if right:
                if delegate == UNKNOWN:
                    shared = _shared_delegate(parents, delegates[node + 1], delegates[right])
                    if shared != UNKNOWN:
                        delegates[node] = shared
                stack[depth], stack[depth + 1] = node + 1, right
                depth += 2
                continue

            shared = NO_CORES
            for point in range(start, stop):
                if not is_core[point]:
                    continue
                root = find(parents, point)
                if simd.any_lane(is_near & (roots != root)):
                    is_linked = to_point(packet, 0, points, point, p) <= limit
                    while simd.any_lane(is_linked & (roots != root)):
                        apart = simd.bits(is_linked & (roots != root))
                        other = simd.lane(roots, simd.trailing_zeros(apart))
                        is_joined = (roots == other) | (roots == root)
                        root = unite(parents, root, other)
                        roots = simd.where(is_joined, root, roots)
                elif delegate >= 0:
                    break
                if shared != root:
                    shared = _shared_delegate(parents, root, shared)
            if delegate == UNKNOWN and shared != UNKNOWN:
                delegates[node] = shared


@kernel
def label_borders(
    members: np.ndarray,
    scratch: Scratch,
    tree: Tree,
    limit: float,
    core_labels: np.ndarray,
    summary: np.ndarray,
    labels: np.ndarray,
) -> None:
    """Give each member the lowest of the `core_labels` within eps, if any is finite."""
    (packet, stack), (points, nodes, boxes, p) = scratch, tree
    for first in range(0, members.size, LANES):
        pack(points, members, first, packet)
        lowest, stack[0], depth = simd.splat(np.inf), 0, 1
        while depth:
            depth -= 1
            node = stack[depth]
            near, far = to_box(packet, boxes, node, p)
            is_lower = summary[node, LEAST] < lowest
            if not simd.any_lane(is_lower & (near <= limit) & (far > limit)):
                lowest = simd.where(is_lower & (far <= limit), summary[node, LEAST], lowest)
            elif nodes[node, 2]:
                stack[depth], stack[depth + 1] = nodes[node, 2], node + 1
                depth += 2
            else:
                for point in range(nodes[node, 0], nodes[node, 1]):
                    label = core_labels[point]
                    if label < np.inf:
                        is_near = to_point(packet, 0, points, point, p) <= limit
                        lowest = simd.where(is_near, simd.minimum(lowest, label), lowest)
        for lane in range(LANES):
            label = simd.lane(lowest, lane)
            if label < np.inf:
                labels[members[first + lane]] = label
