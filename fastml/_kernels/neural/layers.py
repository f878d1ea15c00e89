"""The forward and backward pass of each kind of layer, on a few rows at a time.

Arrays are flat. A row is an image stored as (height, width, channel), or a plain vector, which is
an image of one pixel. A layer slides a window over it; a dense layer's window is the whole row.
"""

from typing import Any

import numpy as np

from fastml._kernels.common import simd
from fastml._kernels.common.csr import Csr
from fastml._kernels.common.product import TILE_BYTES, multiply
from fastml._kernels.neural.activations import activate
from fastml._kernels.neural.spans import clear, part, put, take
from fastml._runtime.jit import inline, kernel

PRODUCT, PAD, MAX_POOL, AVERAGE_POOL, DROPOUT, NOISE = range(6)
_SPARSE_LANES = 2 * simd.LANES  # sums that stay in registers over a row's entries
_LONG_DOT = 64  # terms, which pay for summing a vector's lanes

LAYER = np.dtype(
    [
        ("kind", np.int64),
        ("activation", np.int64),
        ("amount", np.float64),  # dropout's rate, or the standard deviation of noise
        ("n_in", np.int64),  # values in a row
        ("n_out", np.int64),
        ("n_windows", np.int64),  # in a row
        ("n_taps", np.int64),  # values that a window reads for each of its outputs
        ("span", np.int64),  # consecutive taps that lie side by side
        ("width", np.int64),  # outputs of a window
        # Starts in the table of offsets: of each window's corner, of each tap from the corner, of
        # the multiples of `width`, and of 0, 1, 2, ...
        ("corners", np.int64),
        ("taps", np.int64),
        ("lines", np.int64),
        ("units", np.int64),
        ("weights", np.int64),  # start among the parameters of the weights, which the biases follow
        ("n_weights", np.int64),
        ("n_biases", np.int64),
    ]
)


@kernel
def forward(
    layer: Any,
    offsets: np.ndarray,
    x: np.ndarray,
    weights: np.ndarray,
    bias: np.ndarray,
    out: np.ndarray,
    panel: np.ndarray,
) -> None:
    """Write the outputs of a product, padding or pooling layer for the rows x."""
    corners = part(offsets, layer.corners, x.size // layer.n_in * layer.n_windows)
    taps, width = part(offsets, layer.taps, layer.n_taps), layer.width
    if layer.kind != PRODUCT:
        _pool(layer.kind, corners, taps, width, x, out)
    elif width == 1 and layer.span == taps.size:  # one unit would fill one lane of the tile
        for i in range(corners.size):
            out[i] = bias[0] + _dot(part(x, corners[i], taps.size), weights)
    elif corners.size == 1:  # one row uses each weight once, so packing them would not pay
        clear(out)
        _add_multiple(1.0, bias, out)
        for k in range(x.size):
            _add_multiple(x[k], part(weights, k * width, width if x[k] != 0 else 0), out)
    else:
        lines, lanes = part(offsets, layer.lines, corners.size), TILE_BYTES // x.itemsize
        n_left = width % lanes  # units that a last tile would get
        fits = layer.span == taps.size and n_left * (taps.size + simd.LANES) <= panel.size
        tiled = width - n_left if fits and taps.size >= _LONG_DOT and 4 * n_left <= lanes else width
        multiply((x, corners, taps), (weights, width, 1), bias, (out, lines, tiled), False, panel)
        _dot_units(x, corners, taps.size, weights, bias, tiled, out, panel)
    activate(layer.activation, out, width)


@inline
def _dot_units(
    x: np.ndarray,
    corners: np.ndarray,
    depth: int,
    weights: np.ndarray,
    bias: np.ndarray,
    first: int,
    out: np.ndarray,
    panel: np.ndarray,
) -> None:
    """Write the units from `first` on as dot products, four to a reading of the window."""
    width, step = bias.size, depth + -depth % simd.LANES
    last = (width - first - 1) * step
    for unit in range(first, width):
        for k in range(step):
            panel[(unit - first) * step + k] = weights[k * width + unit] if k < depth else 0
    for i in range(corners.size if first < width else 0):
        for unit in range(first, width, 4):
            p = (unit - first) * step
            q, r, s = min(p + step, last), min(p + 2 * step, last), min(p + 3 * step, last)
            a = b = c = d = simd.load_first(panel, 0, 0)
            for k in range(0, depth, simd.LANES):
                values = take(x, corners[i] + k, depth - k)
                a = simd.fma(values, simd.load(panel, p + k), a)
                b = simd.fma(values, simd.load(panel, q + k), b)
                c = simd.fma(values, simd.load(panel, r + k), c)
                d = simd.fma(values, simd.load(panel, s + k), d)
            for j in range(unit, min(unit + 4, width)):
                out[i * width + j] = bias[j] + simd.reduce_sum(a)
                a, b, c = b, c, d


@kernel
def rescale(x: np.ndarray, units: np.ndarray, undoes: bool, out: np.ndarray) -> None:
    """Write the rows x as (x - units[0]) / units[1], or undo that. `out` may be x."""
    width = units.shape[1]
    for start in range(0, x.size, width):
        for j in range(0, width, simd.LANES):
            n = width - j
            row, mean, scale = take(x, start + j, n), take(units, j, n), take(units, width + j, n)
            put(out, start + j, n, row * scale + mean if undoes else (row - mean) / scale)


@inline
def backward(
    layer: Any,
    offsets: np.ndarray,
    x: np.ndarray,
    weights: np.ndarray,
    out: np.ndarray,
    out_deltas: np.ndarray,
    x_deltas: np.ndarray,
    gradient: np.ndarray,
    adds: bool,
    panel: np.ndarray,
) -> None:
    """Write `x_deltas`, and write or add to the weights' `gradient`. Either may be empty."""
    corners = part(offsets, layer.corners, x.size // layer.n_in * layer.n_windows)
    taps, width = part(offsets, layer.taps, layer.n_taps), layer.width
    clear(x_deltas)
    if layer.kind != PRODUCT:
        if x_deltas.size:
            _unpool(layer.kind, corners, taps, width, x, out, out_deltas, x_deltas)
        return
    no_bias = part(weights, 0, 0)
    if gradient.size:
        into = gradient, part(offsets, layer.lines, taps.size), width
        multiply((x, taps, corners), (out_deltas, width, 1), no_bias, into, adds, panel)
    left = out_deltas, part(offsets, layer.lines, corners.size), part(offsets, layer.units, width)
    for tap in range(0, taps.size if x_deltas.size else 0, layer.span):
        transposed = part(weights, tap * width, weights.size), 1, width
        into = part(x_deltas, taps[tap], x_deltas.size), corners, layer.span
        multiply(left, transposed, no_bias, into, True, panel)


@inline
def sum_rows(rows: np.ndarray, sums: np.ndarray, adds: bool) -> None:
    """Set `sums` to the sum of rows as wide as itself, or add that to it."""
    for j in range(0, sums.size, simd.LANES):
        n = sums.size - j
        total = take(sums, j, n if adds else 0)
        for start in range(j, rows.size, sums.size):
            total += take(rows, start, n)
        put(sums, j, n, total)


@inline
def _pool(
    kind: int, corners: np.ndarray, taps: np.ndarray, width: int, x: np.ndarray, out: np.ndarray
) -> None:
    """Reduce each window, channel by channel. Padding instead moves each line to its corner."""
    if kind == PAD:
        clear(out)
    for window in range(corners.size):
        for j in range(0, width, simd.LANES):
            n, corner, line = width - j, corners[window] + j, window * width + j
            value = take(x, line if kind == PAD else corner, n)
            for tap in range(1, taps.size):
                other = take(x, corner + taps[tap], n)
                value = simd.maximum(value, other) if kind == MAX_POOL else value + other
            if kind == AVERAGE_POOL:
                value /= taps.size
            put(out, corner if kind == PAD else line, n, value)


@inline
def _unpool(
    kind: int,
    corners: np.ndarray,
    taps: np.ndarray,
    width: int,
    x: np.ndarray,
    out: np.ndarray,
    out_deltas: np.ndarray,
    x_deltas: np.ndarray,
) -> None:
    """Send deltas back through `_pool`. Of equal maxima, the first gets all."""
    for window in range(corners.size):
        for j in range(0, width, simd.LANES):
            n, corner, line = width - j, corners[window] + j, window * width + j
            rest = take(out_deltas, corner if kind == PAD else line, n)
            share = rest * (1 / taps.size)
            for tap in range(taps.size):
                if kind == MAX_POOL:
                    share = simd.where(
                        take(x, corner + taps[tap], n) == take(out, line, n), rest, 0
                    )
                    rest -= share
                put(x_deltas, line if kind == PAD else corner + taps[tap], n, share)


@inline
def disturb(kind: int, amount: float, key: int, x: np.ndarray, out: np.ndarray) -> None:
    """Write x with dropout or added noise. The same key draws the same, so no mask is kept."""
    for i in range(0, out.size, simd.LANES):
        # MurmurHash3's finaliser, on a counter.
        bits = (simd.convert(simd.iota(), np.uint32) + i) * 0x9E3779B1 + key
        bits = (bits ^ (bits >> 16)) * 0x85EBCA6B
        bits = (bits ^ (bits >> 13)) * 0xC2B2AE35
        bits ^= bits >> 16
        values = take(x, i, out.size - i)
        if kind == DROPOUT:
            values = simd.where(bits >= amount * 2.0**32, values * (1 / (1 - amount)), 0)
        else:  # The sum of four random bytes is nearly normal: mean 510, deviation 147.8.
            bits = (bits & 0xFF00FF) + ((bits >> 8) & 0xFF00FF)
            bits = (bits & 0xFFFF) + (bits >> 16)
            values += (simd.convert(bits, x.dtype) - 510) * (amount / 147.8)
        put(out, i, out.size - i, values)


@inline
def _dot(a: np.ndarray, b: np.ndarray) -> float:
    total = simd.load_first(a, 0, 0)
    for j in range(0, a.size, simd.LANES):
        total = simd.fma(take(a, j, a.size - j), take(b, j, a.size - j), total)
    return simd.reduce_sum(total)


@inline
def _add_multiple(factor: float, row: np.ndarray, total: np.ndarray) -> None:
    for j in range(0, row.size, simd.LANES):
        n = row.size - j
        put(total, j, n, simd.fma(take(row, j, n), factor, take(total, j, n)))


@kernel
def sparse_forward(
    layer: Any, X: Csr, rows: np.ndarray, weights: np.ndarray, bias: np.ndarray, out: np.ndarray
) -> None:
    """Write the outputs of a dense layer for the rows X[rows]."""
    for i in range(rows.size):
        for j in range(0, bias.size, _SPARSE_LANES):
            n = bias.size - j
            total = simd.load_first(bias, j, n, _SPARSE_LANES)
            for entry in range(X.indptr[rows[i]], X.indptr[rows[i] + 1]):
                line = simd.load_first(weights, X.indices[entry] * bias.size + j, n, _SPARSE_LANES)
                total = simd.fma(line, X.data[entry], total)
            if n >= _SPARSE_LANES:
                simd.store(out, i * bias.size + j, total)
            else:
                simd.store_first(out, i * bias.size + j, n, total)
    activate(layer.activation, out, bias.size)


@inline
def sparse_backward(
    X: Csr, rows: np.ndarray, width: int, deltas: np.ndarray, gradient: np.ndarray, adds: bool
) -> None:
    """Write or add to the gradient of the weights of `sparse_forward`."""
    if not adds:
        clear(gradient)
    for i in range(rows.size):
        for entry in range(X.indptr[rows[i]], X.indptr[rows[i] + 1]):
            line = part(gradient, X.indices[entry] * width, width)
            _add_multiple(X.data[entry], part(deltas, i * width, width), line)
