"""Activations, their derivatives, and the loss that goes with each at the output."""

import math

import numpy as np

from fastml._kernels.common import simd
from fastml._kernels.neural.spans import put, take
from fastml._runtime.jit import inline

ACTIVATIONS = "identity", "relu", "logistic", "tanh", "softmax", "exp"
IDENTITY, RELU, LOGISTIC, TANH, SOFTMAX, EXP = range(len(ACTIVATIONS))


@inline
def activate(activation: int, values: np.ndarray, width: int) -> None:
    """Apply an activation in place to rows of `width` values. NaN stays NaN."""
    if activation == IDENTITY:
        return
    # Only softmax needs to know where a row ends.
    width = width if activation == SOFTMAX else max(values.size, 1)
    for start in range(0, values.size, width):
        stop, peak, total = start + width, values[start], 0.0
        for i in range(start, stop if activation == SOFTMAX else start):
            peak = values[i] if values[i] > peak else peak
        for i in range(start, stop, simd.LANES):
            x = take(values, i, stop - i)
            if activation == RELU:
                x = simd.maximum(0, x)
            elif activation == EXP:
                x = simd.exp(x)
            elif activation == SOFTMAX:
                x = simd.where(simd.iota() < stop - i, simd.exp(x - peak), 0)
                total += simd.reduce_sum(x)
            else:  # tanh(x) = 2 logistic(2 x) - 1
                gain = 2 if activation == TANH else 1
                x = gain / (1 + simd.exp(-gain * x)) - (gain - 1)
            put(values, i, stop - i, x)
        for i in range(start, stop if activation == SOFTMAX else start, simd.LANES):
            put(values, i, stop - i, take(values, i, stop - i) / total)


@inline
def through_activation(activation: int, outputs: np.ndarray, deltas: np.ndarray) -> None:
    """Multiply `deltas` by a hidden activation's derivative, which its outputs determine."""
    for i in range(0, 0 if activation == IDENTITY else outputs.size, simd.LANES):
        n = outputs.size - i
        y, delta = take(outputs, i, n), take(deltas, i, n)
        if activation == RELU:
            delta = simd.where(y > 0, delta, 0)
        else:
            delta *= (1 - y) * (y + (1 if activation == TANH else 0))
        put(deltas, i, n, delta)


@inline
def output_loss(activation: int, output: float, target: float, floor: float) -> float:
    """Return one output's squared error, Poisson deviance or cross-entropy.

    Each is the loss whose gradient before its activation is `output - target`. Probabilities are
    raised to `floor`.
    """
    if activation == IDENTITY:
        return 0.5 * (output - target) * (output - target)
    loss = 0.0
    if activation == EXP:
        loss, output, floor = output - target, output / target, 0.0
    if target > 0:
        loss -= target * math.log(floor if output < floor else output)
    if activation == LOGISTIC and target < 1:
        loss -= (1 - target) * math.log(floor if 1 - output < floor else 1 - output)
    return loss
