"""Lays a list of layers out for the kernels."""

import math
from collections.abc import Sequence
from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np

from fastml._kernels.neural import layers as kernels
from fastml._kernels.neural.activations import ACTIVATIONS
from fastml._runtime.memory import require_memory

Shape = tuple[int, int, int]
"""Height, width and channels. A plain row is (1, 1, n_features)."""

Layer = tuple[str, Any, str]
"""A kind, its argument and an activation.

The argument is the units of "dense", the (filters, side) of "conv", the side of "max_pool" and
"average_pool", the rate of "dropout" and the standard deviation of "noise".
"""

_KINDS = {
    "dense": kernels.PRODUCT,
    "conv": kernels.PRODUCT,
    "pad": kernels.PAD,
    "max_pool": kernels.MAX_POOL,
    "average_pool": kernels.AVERAGE_POOL,
    "dropout": kernels.DROPOUT,
    "noise": kernels.NOISE,
}
_CHUNK_VALUES = 1 << 17  # the layers' outputs for one chunk of rows should stay in the cache
_CHUNK_ROWS = 16, 512
CHUNK_USES = 192  # but must use each weight often enough to pay for packing it
_CHUNK_NS = 20_000_000  # Ctrl-C waits for a chunk


class Network(NamedTuple):
    """A network's structure, without its parameters."""

    layers: np.ndarray  # of kernels.LAYER
    offsets: np.ndarray
    chunk: int  # the most rows that the offsets cover
    weight_shapes: tuple[tuple[int, ...], ...]
    n_parameters: int
    row_ns: float  # a guess at the time of one row's forward pass
    n_inputs: int
    n_outputs: int
    is_random: bool  # in training
    passes: tuple[tuple[Any, int, bool], ...]  # in prediction: layer, outputs, has parameters

    def split(self, parameters: np.ndarray) -> tuple[list[np.ndarray], list[np.ndarray]]:
        """Return the weights and the biases of each layer that has any, as views."""
        weights, biases, start = [], [], 0
        for shape in self.weight_shapes:
            middle = start + math.prod(shape)
            weights.append(parameters[start:middle].reshape(shape))
            biases.append(parameters[middle : (start := middle + shape[-1])])
        return weights, biases

    def check(self, weights: Sequence[Any], biases: Sequence[Any]) -> None:
        """Raise ValueError unless the arrays have the shapes of this network's parameters."""
        found = [np.shape(array) for array in (*weights, *biases)]
        wanted = [*self.weight_shapes, *(shape[-1:] for shape in self.weight_shapes)]
        if found != wanted or len(weights) != len(biases):
            raise ValueError(
                f"The weights and biases of these layers have the shapes {wanted}, but coefs_ and "
                f"intercepts_ have {found}. Fit anew after changing the layers"
            )

    def check_width(self, X: Any) -> None:
        """Raise ValueError unless the rows of X fit the first layer."""
        if X.shape[1] != self.n_inputs:
            raise ValueError(f"X has {X.shape[1]} features, but the layers take {self.n_inputs}.")


def joined(weights: Sequence[Any], biases: Sequence[Any], dtype: np.dtype) -> np.ndarray:
    """Return the flat parameters that `Network.split` would take apart, as a new array."""
    pairs = zip(weights, biases, strict=True)
    return np.concatenate([array for pair in pairs for array in pair], axis=None, dtype=dtype)


class _Sweep(NamedTuple):
    """How a layer's window moves. A grid is the (count, step) of each of its axes."""

    out: Shape
    corners: tuple[tuple[int, int], ...]
    taps: tuple[tuple[int, int], ...]
    width: int
    weight_shape: tuple[int, ...] = ()


def _sweep(kind: str, argument: Any, shape: Shape) -> _Sweep:
    height, width, channels = shape
    line, size = width * channels, math.prod(shape)
    if kind == "dense":
        return _Sweep((1, 1, argument), (), ((size, 1),), argument, (size, argument))
    if kind == "pad":  # its corners are those of the image's lines in the output
        out = height + argument - 1, width + argument - 1, channels
        return _Sweep(out, ((height, out[1] * channels),), ((1, 1),), line)
    if kind == "conv":
        filters, side = argument
        out = height - side + 1, width - side + 1, filters
        corners, taps = ((out[0], line), (out[1], channels)), ((side, line), (side * channels, 1))
        return _Sweep(out, corners, taps, filters, (side, side, channels, filters))
    if kind.endswith("pool"):
        if argument > min(height, width):
            raise ValueError(
                f"A {kind} of side {argument} meets images of only {height} x {width} pixels. "
                "Use less pooling, or check that images are (height, width, channels)"
            )
        out = height // argument, width // argument, channels
        corners = (out[0], argument * line), (out[1], argument * channels)
        return _Sweep(out, corners, ((argument, line), (argument, channels)), channels)
    return _Sweep(shape, (), ((1, 1),), 1)


def _grid(*axes: tuple[int, int]) -> np.ndarray:
    return np.ravel(sum(np.ix_(*(np.arange(count) * step for count, step in axes))))


def _tables(steps: list[tuple[Layer, Shape, _Sweep]], chunk: int) -> tuple[np.ndarray, np.ndarray]:
    """Return each layer's record, and the offsets that they point into."""
    records = np.zeros(len(steps), kernels.LAYER)
    tables: list[np.ndarray] = []
    first_weight = 0
    for record, ((kind, argument, activation), shape, sweep) in zip(records, steps, strict=True):
        n_in, n_out = math.prod(shape), math.prod(sweep.out)
        corners = _grid((chunk, n_out if kind == "pad" else n_in), *sweep.corners)
        if kind == "pad":
            corners += (argument - 1) // 2 * (sweep.out[1] + 1) * sweep.out[2]
        taps = _grid(*sweep.taps)
        lines = np.arange(max(corners.size, taps.size)) * sweep.width
        own = {"corners": corners, "taps": taps, "lines": lines, "units": np.arange(sweep.width)}
        for name, table in own.items():
            record[name] = sum(map(len, tables))
            tables.append(table)
        n_biases = sweep.width if sweep.weight_shape else 0
        fields = {
            "kind": _KINDS[kind],
            "activation": ACTIVATIONS.index(activation),
            "amount": argument if _KINDS[kind] >= kernels.DROPOUT else 0,
            "n_in": n_in,
            "n_out": n_out,
            "n_windows": corners.size // chunk,
            "n_taps": taps.size,
            "span": sweep.taps[-1][0],
            "width": sweep.width,
            "weights": first_weight,
            "n_weights": taps.size * n_biases,
            "n_biases": n_biases,
        }
        for name, value in fields.items():
            record[name] = value
        first_weight += (taps.size + 1) * n_biases
    return records, np.concatenate(tables)


@lru_cache(maxsize=16)
def lay_out(shape: Shape, layers: tuple[Layer, ...]) -> Network:
    """Return the network of these layers for rows of this shape. Convolutions keep the size."""
    steps: list[tuple[Layer, Shape, _Sweep]] = []
    for layer in layers:
        padding = [("pad", layer[1][1], "identity")] if layer[0] == "conv" else []
        for step in (*padding, layer):
            steps.append((step, shape, sweep := _sweep(step[0], step[1], shape)))
            shape = sweep.out
    shapes = tuple(sweep.weight_shape for *_, sweep in steps if sweep.weight_shape)
    n_parameters = sum(math.prod(shape) + shape[-1] for shape in shapes)
    n_values = sum(math.prod(sweep.out) for *_, sweep in steps)
    n_products = sum(math.prod(s.weight_shape + s.out[:2]) for *_, s in steps if s.weight_shape)
    row_ns = n_products / 40 + n_values / 4
    least_rows = CHUNK_USES * n_parameters // max(n_products, 1)
    chunk = max(_CHUNK_VALUES // n_values, least_rows, _CHUNK_ROWS[0])
    chunk = min(chunk, _CHUNK_ROWS[1], math.ceil(_CHUNK_NS / row_ns))
    require_memory(16 * (n_parameters + chunk * n_values), "This network", "Use smaller layers.")

    records, offsets = _tables(steps, chunk)
    used = records[records["kind"] < kernels.DROPOUT]
    passes = tuple((layer, int(layer["n_out"]), bool(layer["n_biases"])) for layer in used)
    ends = math.prod(steps[0][1]), math.prod(shape)
    is_random = len(used) < len(records)
    return Network(records, offsets, chunk, shapes, n_parameters, row_ns, *ends, is_random, passes)
