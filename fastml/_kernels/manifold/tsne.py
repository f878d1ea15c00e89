"""The affinities and forces of t-SNE.

A map is a float32 table with a row for each point: three coordinates, the unused ones zero, and a
fourth column. `solid` is None for a flat map, whose kernel is 1 / (1 + d**2), and True for one in
three dimensions, whose kernel is (1 + d**2 / 2) ** -1.5.
"""

import math
from typing import Any, NamedTuple

import numpy as np

from fastml._kernels.common import simd
from fastml._kernels.common.csr import Csr
from fastml._kernels.common.transpose import gather_columns
from fastml._runtime.jit import inline, kernel

GROUP = 2 * simd.LANES  # nearby points that walk the tree together
_LONGEST_STEP = np.float32(5)


class Cells(NamedTuple):
    """A k-d tree over a map. Its boxes follow the points, so its shape may be some steps old."""

    nodes: np.ndarray  # start, stop and right child, in preorder; a leaf's right child is 0
    rows: np.ndarray
    points: np.ndarray  # the map's rows, in the tree's order
    boxes: np.ndarray  # low and high corners
    centres: np.ndarray  # of mass, and then the box's squared diagonal
    after: np.ndarray  # the node that follows each subtree


@kernel
def calibrate(distances: np.ndarray, perplexity: float, chances: np.ndarray) -> None:
    """Set each row of `chances` to a Gaussian of its sorted distances with the given perplexity.

    Overwrites the distances.
    """
    k, goal = distances.shape[1], math.log(perplexity)
    for row in range(len(distances)):
        unit = distances[row, k - 1] if distances[row, k - 1] > 0 else 1.0
        least = (distances[row, 0] / unit) ** 2
        for j in range(k):
            distances[row, j] = (distances[row, j] / unit) ** 2 - least
        low, high, beta, total = 0.0, np.inf, 8.0, 1.0
        for _ in range(120):
            totals = sums = simd.splat(0.0)
            for j in range(0, k, simd.LANES):
                costs = simd.load_first(distances, (row, j), k - j) * beta
                weights = simd.where(simd.iota() < k - j, simd.exp(-simd.minimum(costs, 60.0)), 0.0)
                simd.store_first(chances, (row, j), k - j, simd.convert(weights, np.float32))
                totals, sums = totals + weights, simd.fma(weights, costs, sums)
            total = simd.reduce_sum(totals)
            excess = math.log(total) + simd.reduce_sum(sums) / total - goal
            if abs(excess) < 1e-6:
                break
            low, high = (beta, high) if excess > 0 else (low, beta)
            beta = 2 * beta if high == np.inf else (low + high) / 2
        for j in range(k):
            chances[row, j] /= total


@kernel
def measure_cells(table: np.ndarray, cells: Cells) -> None:
    """Bring the cells up to date with the map."""
    nodes, rows, points, boxes, centres, after = cells
    for node in range(len(nodes) - 1, -1, -1):
        start, stop, right = nodes[node, 0], nodes[node, 1], nodes[node, 2]
        if right == 0:
            after[node] = node + 1
            low = high = simd.load(table, (rows[start], 0), 4)
            total = simd.full_like(low, 0)
            for i in range(start, stop):
                point = simd.load(table, (rows[i], 0), 4)
                simd.store(points, (i, 0), point)
                low, high, total = (
                    simd.minimum(low, point),
                    simd.maximum(high, point),
                    total + point,
                )
        else:
            after[node], middle = after[right], nodes[right, 0]
            low = simd.minimum(simd.load(boxes, 8 * node + 8, 4), simd.load(boxes, 8 * right, 4))
            high = simd.load(boxes, 8 * node + 12, 4)
            high = simd.maximum(high, simd.load(boxes, 8 * right + 4, 4))
            total = simd.load(centres, 4 * node + 4, 4) * (middle - start)
            total += simd.load(centres, 4 * right, 4) * (stop - middle)
        simd.store(boxes, 8 * node, low)
        simd.store(boxes, 8 * node + 4, high)
        simd.store(centres, 4 * node, total / (stop - start))
        centres[node, 3] = simd.reduce_sum((high - low) * (high - low))


@inline
def _closeness(x: Any, y: Any, z: Any, less: Any, solid: Any) -> tuple[Any, Any]:
    """Return 1 / (1 + (d**2 - less) / degrees of freedom) for the given gaps, and the kernel."""
    if solid is None:
        near = 1 / simd.fma(x, x, simd.fma(y, y, np.float32(1) - less))
        return near, near
    near = 2 / simd.fma(x, x, simd.fma(y, y, simd.fma(z, z, np.float32(2) - less)))
    return near, near * simd.sqrt(near)


@inline
def _add_source(
    lanes: Any, sources: Any, i: int, mass: Any, less: Any, sums: Any, solid: Any
) -> Any:
    x, y, z = lanes[0] - sources[i, 0], lanes[1] - sources[i, 1], lanes[2] - sources[i, 2]
    near, weight = _closeness(x, y, z, less, solid)
    weight = weight * mass
    force = weight * near
    depth = sums[2] if solid is None else simd.fma(force, z, sums[2])
    return simd.fma(force, x, sums[0]), simd.fma(force, y, sums[1]), depth, sums[3] + weight


@kernel
def repel(
    cells: Cells,
    table: np.ndarray,
    rows: np.ndarray,
    edges: np.ndarray,
    angle: float,
    solid: Any,
    scratch: np.ndarray,
    out: np.ndarray,
) -> None:
    """Set out[row] to the cells' push on table[row], and then the sum of their kernel values.

    The rows between each two edges share a walk, in which a cell counts as one point if its
    radius looks smaller than `angle` from all of them (Barnes and Hut, 1986).
    """
    nodes, _, points, _, centres, after = cells
    limit, coordinates = np.float32(4 * angle * angle), simd.iota(4) < 3
    for group in range(edges.size - 1):
        for first in range(edges[group], edges[group + 1], GROUP):
            count = min(GROUP, edges[group + 1] - first)
            low = high = simd.load(table, (rows[first], 0), 4)
            for lane in range(GROUP):
                point = simd.load(table, (rows[first + min(lane, count - 1)], 0), 4)
                low, high = simd.minimum(low, point), simd.maximum(high, point)
                for axis in range(3):
                    scratch[axis, lane] = simd.lane(point, axis)
            x, y = simd.load(scratch, 0, GROUP), simd.load(scratch, GROUP, GROUP)
            lanes, zero = (x, y, simd.load(scratch, 2 * GROUP, GROUP)), simd.full_like(x, 0)
            sums, node = (zero, zero, zero, zero), 0
            while node < len(nodes):
                centre = simd.load(centres, 4 * node, 4)
                gap = simd.maximum(simd.maximum(low - centre, centre - high), 0)
                apart = simd.reduce_sum(simd.where(coordinates, gap * gap, 0))
                if centres[node, 3] <= limit * apart:
                    mass = np.float32(nodes[node, 1] - nodes[node, 0])
                    # To second order, points spread over a box act as if this much nearer.
                    less = np.float32(centres[node, 3] * (apart - 2.0) / (12 * apart + 12))
                    sums = _add_source(lanes, centres, node, mass, less, sums, solid)
                    node = after[node]
                    continue
                if nodes[node, 2] == 0:
                    for i in range(nodes[node, 0], nodes[node, 1]):
                        sums = _add_source(
                            lanes, points, i, np.float32(1), np.float32(0), sums, solid
                        )
                node += 1
            for axis in range(4):
                simd.store(scratch, axis * GROUP, sums[axis])
            for lane in range(count):
                for axis in range(4):
                    out[rows[first + lane], axis] = scratch[axis, lane]


@kernel
def attract(
    links: Csr,
    sources: np.ndarray,
    table: np.ndarray,
    start: int,
    stop: int,
    solid: Any,
    weights: np.ndarray,
    out: np.ndarray,
) -> None:
    """Set out[row] to the pull of its linked sources on table[row], and then their stiffness.

    Each link's kernel value goes to `weights`, unless that is empty. The links' indices go on for
    a vector's length past their end, since unmasked loads are much the quicker to gather by.
    """
    indptr, indices, chances = links
    for row in range(start, stop):
        pull_x = pull_y = pull_z = stiffness = simd.splat(np.float32(0))
        for link in range(indptr[row], indptr[row + 1], simd.LANES):
            left = indptr[row + 1] - link
            x, y, z, _ = gather_columns(sources, simd.load(indices, link))
            x, y, z = x - table[row, 0], y - table[row, 1], z - table[row, 2]
            near, weight = _closeness(x, y, z, np.float32(0), solid)
            if weights.size:
                simd.store_first(weights, link, left, weight)
            force = simd.load_first(chances, link, left) * near
            pull_x, pull_y = simd.fma(force, x, pull_x), simd.fma(force, y, pull_y)
            pull_z, stiffness = simd.fma(force, z, pull_z), stiffness + force
        out[row, 0], out[row, 1] = simd.reduce_sum(pull_x), simd.reduce_sum(pull_y)
        out[row, 2] = 0 if solid is None else simd.reduce_sum(pull_z)
        out[row, 3] = simd.reduce_sum(stiffness)


@kernel
def descend(
    downhill: np.ndarray,
    rate: float,
    momentum: float,
    gains: np.ndarray,
    steps: np.ndarray,
    table: np.ndarray,
) -> None:
    """Take a step, with a gain for each coordinate that grows while its direction holds."""
    for i in range(0, table.size, simd.LANES):
        left = table.size - i
        force, step = simd.load_first(downhill, i, left), simd.load_first(steps, i, left)
        gain = simd.load_first(gains, i, left)
        gain = simd.where(force * step > 0, gain + 0.2, simd.maximum(gain * 0.8, 0.01))
        step = step * momentum + force * gain * rate
        step = simd.maximum(simd.minimum(step, _LONGEST_STEP), -_LONGEST_STEP)
        simd.store_first(gains, i, left, gain)
        simd.store_first(steps, i, left, step)
        simd.store_first(table, i, left, simd.load_first(table, i, left) + step)
