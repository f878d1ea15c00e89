"""Runs of mini-batch steps, in one call that several threads may make together.

A batch is cut into a fixed number of shards, each with a gradient of its own. A step is some
rounds, in which each shard backpropagates a few rows, and then an update, in which each shard sums
the gradients for a slice of the parameters. So no result depends on which thread took which task.
"""

import math
from typing import NamedTuple

import numpy as np

from fastml._kernels.common import simd
from fastml._kernels.common.csr import Csr
from fastml._kernels.neural.activations import output_loss, through_activation
from fastml._kernels.neural.layers import (
    DROPOUT,
    backward,
    disturb,
    forward,
    sparse_backward,
    sparse_forward,
    sum_rows,
)
from fastml._kernels.neural.spans import part, put, take
from fastml._kernels.neural.team import claim, finish
from fastml._runtime.jit import inline, kernel

ADAM, MOMENTUM, NESTEROV, GRADIENT_ONLY = range(4)
_NEGLIGIBLE = 1e-30  # what decays below this becomes zero, as subnormal numbers are slow


class Model(NamedTuple):
    """A network in training. Parameters past the width of `gradients` are frozen."""

    layers: np.ndarray
    offsets: np.ndarray
    parameters: np.ndarray
    gradients: np.ndarray  # a row for each shard
    moments: np.ndarray  # Adam's two; or the velocity, or just the gradient, in the first row
    losses: np.ndarray  # each shard's running sums of the rows' losses and of the penalty


class Examples(NamedTuple):
    """Row i of X should give targets[codes[i]]. X is flat, and empty if the input is sparse."""

    X: np.ndarray
    targets: np.ndarray
    codes: np.ndarray
    weights: np.ndarray
    floor: float  # the least probability that the loss tells from zero


class Rule(NamedTuple):
    """How a gradient changes the parameters."""

    solver: int
    l1: float
    l2: float
    decay: float  # of the velocity, or of Adam's first moment
    square_decay: float
    epsilon: float


class Scratch(NamedTuple):
    """One thread's room for the values and deltas of every layer, one after another."""

    values: np.ndarray
    deltas: np.ndarray
    panel: np.ndarray


@inline
def _compare(
    activation: int, data: Examples, rows: np.ndarray, outputs: np.ndarray, deltas: np.ndarray
) -> float:
    """Return the rows' weighted loss, and write its gradient before the output activation."""
    targets, loss = data.targets, 0.0
    width = targets.shape[1]
    for i in range(rows.size):
        code, weight = data.codes[rows[i]], data.weights[rows[i]]
        for j in range(width):
            output, target = outputs[i * width + j], targets[code, j]
            deltas[i * width + j] = weight * (output - target)
            loss += weight * output_loss(activation, output, target, data.floor)
    return loss


@inline
def _backpropagate(
    model: Model,
    data: Examples,
    sparse: Csr | None,
    rows: np.ndarray,
    key: int,
    gradient: np.ndarray,
    adds: bool,
    scratch: Scratch,
) -> float:
    """Write or add to the gradient of the rows' summed loss, and return that loss."""
    layers, offsets, parameters = model.layers, model.offsets, model.parameters
    values, deltas, panel = scratch
    n_features = layers[0].n_in if sparse is None else 0
    X = data.X
    for i in range(rows.size):
        start = rows[i] * n_features
        for j in range(0, n_features, simd.LANES):
            put(values, i * n_features + j, n_features - j, take(X, start + j, n_features - j))

    end = rows.size * n_features
    out = x = part(values, 0, end)
    for depth in range(layers.size):
        layer = layers[depth]
        x, out = out, part(values, end, rows.size * layer.n_out)
        end += out.size
        weights = part(parameters, layer.weights, layer.n_weights)
        bias = part(parameters, layer.weights + layer.n_weights, layer.n_biases)
        if sparse is not None and depth == 0:
            sparse_forward(layer, sparse, rows, weights, bias, out)
        elif layer.kind >= DROPOUT:
            disturb(layer.kind, layer.amount, key + depth, x, out)
        else:
            forward(layer, offsets, x, weights, bias, out, panel)

    x_deltas = part(deltas, end - out.size, out.size)
    loss = _compare(layers[-1].activation, data, rows, out, x_deltas)
    x, end = out, end - out.size
    for depth in range(layers.size - 1, -1, -1):
        layer, out, out_deltas = layers[depth], x, x_deltas
        size = rows.size * layer.n_in if depth else end
        end -= size
        # Deltas go back only as far as there are parameters.
        x, x_deltas = part(values, end, size), part(deltas, end, size if layer.weights else 0)
        if depth < layers.size - 1:
            through_activation(layer.activation, out, out_deltas)
        sum_rows(out_deltas, part(gradient, layer.weights + layer.n_weights, layer.n_biases), adds)
        weights = part(parameters, layer.weights, layer.n_weights)
        own = part(gradient, layer.weights, layer.n_weights)
        if sparse is not None and depth == 0:
            sparse_backward(sparse, rows, layer.width, out_deltas, own, adds)
        elif layer.kind >= DROPOUT:
            rate = layer.amount if layer.kind == DROPOUT else 0.0
            disturb(DROPOUT, rate, key + depth, out_deltas, x_deltas)
        else:
            backward(layer, offsets, x, weights, out, out_deltas, x_deltas, own, adds, panel)
    return loss


@inline
def _flushed(vector: np.ndarray) -> np.ndarray:
    return simd.where(simd.absolute(vector) < _NEGLIGIBLE, 0, vector)


@inline
def _update(model: Model, rule: Rule, shard: int, n_rows: int, rate: float) -> float:
    """Move a shard's slice of each weight matrix and bias. Return their penalty before the move."""
    parameters, gradients, moments = model.parameters, model.gradients, model.moments
    n_shards, n_trained = gradients.shape
    solver, penalty = rule.solver, 0.0
    for piece in range(2 * model.layers.size):
        layer = model.layers[piece // 2]
        start, size, l1, l2 = layer.weights, layer.n_weights, rule.l1, rule.l2
        if piece % 2:
            start, size, l1, l2 = start + size, layer.n_biases, 0.0, 0.0
        stop = min(start + size * (shard + 1) // n_shards, n_trained)
        penalties = simd.load_first(parameters, 0, 0)
        for i in range(start + size * shard // n_shards, stop, simd.LANES):
            n = stop - i
            w = take(parameters, i, n)
            pull = simd.where(w > 0, l1, simd.where(w < 0, -l1, simd.full_like(w, 0)))
            penalties += w * (pull + 0.5 * l2 * w)
            g = pull + l2 * w
            for other in range(n_shards):
                g += take(gradients, other * n_trained + i, n)
            g *= 1 / n_rows
            first = rule.decay * take(moments, i, n)
            if solver == ADAM:
                first += (1 - rule.decay) * g
                second = rule.square_decay * take(moments, n_trained + i, n)
                second += (1 - rule.square_decay) * g * g
                put(moments, n_trained + i, n, _flushed(second))
                w -= rate * first / (simd.sqrt(second) + rule.epsilon)
            elif solver == GRADIENT_ONLY:
                first = g
            else:
                first -= rate * g
                w += rule.decay * first - rate * g if solver == NESTEROV else first
            put(moments, i, n, _flushed(first))
            put(parameters, i, n, _flushed(w))
        penalty += simd.reduce_sum(penalties)
    return penalty


@inline
def _unbiased(rule: Rule, rate: float, n_steps: float) -> float:
    """Correct Adam's rate for its moments, which start at zero."""
    if rule.solver != ADAM:
        return rate
    return rate * (math.sqrt(1 - rule.square_decay**n_steps) / (1 - rule.decay**n_steps))


@kernel
def train(
    model: Model,
    data: Examples,
    sparse: Csr | None,
    rule: Rule,
    order: np.ndarray,
    batch_size: int,
    n_rounds: int,
    rates: np.ndarray,
    n_earlier_steps: int,
    seed: int,
    tally: np.ndarray,
    stop: int,
    scratch: Scratch,
) -> None:
    """Do the tasks before `stop` of a pass over the rows `order`, with a rate for each step."""
    n_shards = model.gradients.shape[0]
    n_pieces = n_shards * n_rounds
    while True:
        task = claim(tally, n_shards, stop)
        if task == stop:
            return
        step, piece = task // (n_pieces + n_shards), task % (n_pieces + n_shards)
        shard, size = piece % n_shards, min(batch_size, order.size - step * batch_size)
        if piece < n_pieces:
            first, last = size * piece // n_pieces, size * (piece + 1) // n_pieces
            rows = part(order, step * batch_size + first, last - first)
            key, gradient = seed + task * model.layers.size, model.gradients[shard]
            model.losses[shard, 0] += _backpropagate(
                model, data, sparse, rows, key, gradient, piece >= n_shards, scratch
            )
        else:
            rate = _unbiased(rule, rates[step], n_earlier_steps + step + 1.0)
            model.losses[shard, 1] += _update(model, rule, shard, size, rate)
        finish(tally)
