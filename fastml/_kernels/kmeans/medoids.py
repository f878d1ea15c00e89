"""The swaps of FasterPAM (Schubert and Rousseeuw, 2021).

One pass over a candidate's distances prices its swap with every medoid, and the best swap is made
at once if it gains. Only rows nearer to the candidate than to their second medoid enter the price.
"""

from typing import NamedTuple

import numpy as np

from fastml._kernels.common import simd
from fastml._kernels.common.simd import LANES
from fastml._runtime.jit import inline, kernel

_LEAST_GAIN = 1e-11  # relative to the terms of a price, so that rounding cannot cause a cycle


class Medoids(NamedTuple):
    """The medoids, and the rows' distances to them in float32."""

    rows: np.ndarray
    distances: np.ndarray  # (medoid, row)
    weights: np.ndarray
    labels: np.ndarray
    nearest: np.ndarray
    second: np.ndarray  # infinite if there is one medoid
    losses: np.ndarray  # what removing each medoid would cost


@kernel
def draw_medoid(
    distances: np.ndarray, weights: np.ndarray, closest: np.ndarray, edges: np.ndarray, share: float
) -> int:
    """Lower `closest` to the last medoid's `distances`, and draw a row by weight times that.

    The row is the one at this `share` of the total, and its `closest` becomes -1 so that it is not
    drawn again. If no row has a chance, all have the same. `edges` is scratch.
    """
    total = 0.0
    for row in range(closest.size):
        closest[row] = min(closest[row], distances[row])
        total += weights[row] * max(closest[row], 0.0)
        edges[row] = total
    for row in range(0 if total else closest.size):
        total += closest[row] >= 0
        edges[row] = total
    row, span = 0, closest.size
    while span > 1:
        half = span >> 1
        row += half * (edges[row + half - 1] / total <= share)
        span -= half
    closest[row] = -1
    return row


@inline
def _cushion(state: Medoids, row: int) -> float:
    second = np.float64(state.second[row])
    return second - state.nearest[row] if second < np.inf else 0.0


@inline
def _rank_medoids(state: Medoids, row: int) -> None:
    label, nearest, second = 0, np.float32(np.inf), np.float32(np.inf)
    for medoid in range(state.rows.size):
        distance = state.distances[medoid, row]
        label = medoid if distance < nearest else label
        nearest, second = min(nearest, distance), min(second, max(nearest, distance))
    state.labels[row], state.nearest[row], state.second[row] = label, nearest, second


@inline
def _replace(state: Medoids, medoid: int, distances: np.ndarray) -> float:
    """Give a medoid new distances, bring the rest up to date, and return the total cost."""
    for other in range(state.losses.size):
        state.losses[other] = 0
    cost = 0.0
    for row in range(distances.size):
        matters = min(distances[row], state.distances[medoid, row]) <= state.second[row]
        state.distances[medoid, row] = distances[row]
        if matters:
            _rank_medoids(state, row)
        state.losses[state.labels[row]] += state.weights[row] * _cushion(state, row)
        cost += state.weights[row] * state.nearest[row]
    return cost


@inline
def _price(state: Medoids, distances: np.ndarray, near: np.ndarray, prices: np.ndarray) -> float:
    """Return what adding the candidate saves, and set what removing each medoid then costs."""
    n_near, whole = 0, distances.size - distances.size % LANES
    for first in range(0, whole, LANES):
        is_near = simd.load(distances, first) < simd.load(state.second, first)
        simd.store(near, n_near, simd.compress(simd.iota() + first, is_near))
        n_near += simd.count(is_near)
    for row in range(whole, distances.size):
        near[n_near] = row
        n_near += distances[row] < state.second[row]

    for medoid in range(prices.size):
        prices[medoid] = state.losses[medoid]
    saving = 0.0
    for i in range(n_near):
        row = near[i]
        change, weight = np.float64(distances[row]) - state.nearest[row], state.weights[row]
        saving -= weight * min(change, 0.0)
        prices[state.labels[row]] += weight * (max(change, 0.0) - _cushion(state, row))
    return saving


@kernel
def try_swaps(
    block: np.ndarray, first_row: int, state: Medoids, near: np.ndarray, prices: np.ndarray
) -> bool:
    """Try the rows from `first_row` on, whose distances `block` holds, as medoids.

    Returns whether any was swapped in. `state.second` is infinite before the first call.
    `near` (a place for each row) and `prices` (one for each medoid) are scratch.
    """
    has_swapped, cost = False, _replace(state, 0, state.distances[0])
    for candidate in range(block.shape[0]):
        saving = _price(state, block[candidate], near, prices)
        cheapest, is_medoid = 0, False
        for medoid in range(prices.size):
            cheapest = medoid if prices[medoid] < prices[cheapest] else cheapest
            is_medoid |= state.rows[medoid] == first_row + candidate
        noise = _LEAST_GAIN * (cost + state.losses[cheapest])
        if saving - prices[cheapest] > noise and not is_medoid:
            state.rows[cheapest], has_swapped = first_row + candidate, True
            cost = _replace(state, cheapest, block[candidate])
    return has_swapped
