"""From the table of sums to gains, a vector of candidates at a time.

A gain is the fall in impurity times weight. With `logarithmic` the impurity is entropy in nats,
or half the Poisson deviance; with `quadratic` it is Gini or the squared error.
"""

from typing import Any

import numpy as np

from fastml._kernels.common import simd
from fastml._kernels.common.simd import LANES
from fastml._kernels.tree.monotony import follows
from fastml._kernels.tree.records import NO_GAIN, Node, Rules, Work, as_int
from fastml._runtime.jit import inline

_NOISE = 2.0**-50  # a difference of sums is unsure below this share of the whole
_TINY = 2.0**-900
_LN2 = float(np.log(2))


@inline
def sums_at(table: np.ndarray, view: int, channel: int, first: int) -> Any:
    """Return a vector from the table as float64."""
    return simd.convert(simd.load(table, (view, channel, first)), np.float64)


@inline
def weights_at(table: np.ndarray, view: int, n_groups: int, first: int) -> Any:
    """Return the weight to the left of a vector of candidates."""
    weight = simd.load(table, (view, 0, first))
    for group in range(1, n_groups):
        weight += simd.load(table, (view, group, first))
    return simd.convert(weight, np.float64)


@inline
def _surprise(found: Any, expected: Any) -> Any:
    """Return found * log(found / expected) - found + expected, which is convex in the pair."""
    found, expected = simd.maximum(found, _TINY), simd.maximum(expected, _TINY)
    # The ratio is 2 ** exponent * (1 + z) / (1 - z), with z small enough for a short series.
    found_bits, expected_bits = (
        simd.reinterpret(found, np.int64),
        simd.reinterpret(expected, np.int64),
    )
    exponent = (found_bits - expected_bits + (1 << 51)) >> 52
    near = simd.reinterpret(expected_bits + (exponent << 52), np.float64)
    z = (found - near) / (found + near)
    series, square = simd.full_like(z, 2 / 21), z * z
    for power in range(19, 0, -2):
        series = simd.fma(series, square, 2 / power)
    doublings = simd.convert(simd.convert(exponent, np.int32), np.float64)
    return simd.fma(found, simd.fma(doublings, _LN2, series * z), expected - found)


@inline
def _divergence(amount: Any, left: Any, share: float, weight: float) -> Any:
    """Return one channel's part in the logarithmic gain, if `amount` of it lies in `left`."""
    right = weight - left
    return _surprise(amount, left * share) + _surprise(share * weight - amount, right * share)


@inline
def score(
    work: Work,
    node: Node,
    rules: Rules,
    view: int,
    n_cuts: int,
    low: int,
    high: int,
    bar: float,
    quadratic: Any,
    logarithmic: Any,
    monotony: Any,
) -> tuple[float, int]:
    """Return the best gain among the cuts in range(low, high) and, if it beats `bar`, its cut."""
    table, weight, noise = work.table, node.weight, node.weight * _NOISE
    best = simd.splat(NO_GAIN)
    for first in range(0, n_cuts, LANES):
        cuts = simd.load(work.cuts, first)
        left = simd.maximum(weights_at(table, view, node.n_groups, first), noise)
        right = simd.maximum(weight - left, noise)
        allowed = (cuts >= low) & (cuts < high) & (simd.minimum(left, right) >= node.min_weight)
        gain = simd.splat(0.0)
        for channel in range(node.first_scored, node.stop_scored):
            amount, share = sums_at(table, view, channel, first), work.shares[channel]
            if quadratic is not None:
                excess = simd.fma(left, -share, amount)
                gain = simd.fma(excess, excess, gain)
            if logarithmic is not None:
                gain += _divergence(amount, left, share, weight)
                if rules.is_poisson:
                    least = simd.minimum(amount, share * weight - amount)
                    allowed &= least > 1024 * share * noise
        if quadratic is not None:
            gain = gain * weight / (left * right)
        if rules.min_rows > 1:
            n_left = sums_at(table, view, node.n_channels - 1, first)
            allowed &= simd.minimum(n_left, node.size - n_left) >= rules.min_rows
        if monotony is not None:  # channel 1 is the positive class, or the one target
            amount = sums_at(table, view, 1, first)
            rest = work.shares[1] * weight - amount
            allowed &= follows(monotony, amount / left + node.mean, rest / right + node.mean)
        simd.store(work.gains, (0, first), gain)
        gain = simd.where(allowed, gain, NO_GAIN)
        simd.store(work.gains, (1, first), gain)
        best = simd.maximum(gain, best)
    if not simd.any_lane(best > bar):
        return NO_GAIN, 0
    top, lowest = simd.reduce_max(best), simd.splat(np.int32(high))
    for first in range(0, n_cuts, LANES):
        is_tied = simd.load(work.gains, (1, first)) >= top - node.tolerance
        lowest = simd.where(is_tied, simd.minimum(simd.load(work.cuts, first), lowest), lowest)
    return top, as_int(simd.reduce_min(lowest))


@inline
def bound(work: Work, node: Node, view: int, n_cuts: int, quadratic: Any, logarithmic: Any) -> None:
    """Bound the gain of any cut inside each bucket of a scored histogram. Bucket 0 is empty."""
    table, weight, noise = work.table, node.weight, node.weight * _NOISE
    for first in range(1, n_cuts, LANES):
        before = weights_at(table, view, node.n_groups, first - 1)
        after = weights_at(table, view, node.n_groups, first)
        most = simd.splat(0.0)
        if quadratic is not None:
            # The root of the gain is a norm. Spreading the bucket's content evenly gives no more
            # than at its ends, by convexity; its rows can stray from that by no more than their
            # own impurity allows, by Cauchy and Schwarz.
            inside = simd.maximum(after - before, noise)
            for channel in range(node.first_scored, node.stop_scored):
                amount = _inside(table, view, channel, first)
                most = simd.fma(amount, amount, most)
            squares = _inside(table, view, node.n_channels, first) if node.first_scored else inside
            room = after * (weight - before) + 3 * before * (weight - after)
            stray = simd.maximum(squares * inside - most, 0) * weight / room
            ends = simd.maximum(simd.load(work.gains, first - 1), simd.load(work.gains, first))
            most = ends + stray + 2 * simd.sqrt(ends * stray)
        if logarithmic is not None:
            # Each channel's part is convex, so it peaks at a corner of the bucket's box.
            for channel in range(node.first_scored, node.stop_scored):
                peak = simd.splat(0.0)
                for corner in range(4):
                    amount = sums_at(table, view, channel, first - corner % 2)
                    left = before if corner < 2 else after
                    peak = simd.maximum(
                        _divergence(amount, left, work.shares[channel], weight), peak
                    )
                most += peak
        has_room = (after > before) & (simd.minimum(after, weight - before) >= node.min_weight)
        simd.store(work.bounds, (view, first), simd.where(has_room, most, NO_GAIN))


@inline
def _inside(table: np.ndarray, view: int, channel: int, first: int) -> Any:
    return sums_at(table, view, channel, first) - sums_at(table, view, channel, first - 1)
