"""The distance tile in bytes: two to four times the speed of float32, for screening.

Rows are shifted, scaled by one common factor, clipped and rounded to whole codes. Clipping brings
no two rows farther apart, so for rows x and y, with codes cx and cy,

    scale * |x - y| >= |cx - cy| - rounding[x] - rounding[y],

and the reverse holds with `error`, which counts the clipping too. Products of codes are exact.
"""

from functools import reduce
from typing import Any, NamedTuple

import numpy as np
from llvmlite import ir

from fastml._kernels.common import simd
from fastml._kernels.common.simd.vector import Word, call_llvm, emits, shuffle, word
from fastml._kernels.common.tile import Four, Tile, empty_panels, panel_width
from fastml._runtime.cpu import FEATURES, NAME, REGISTER_BYTES
from fastml._runtime.jit import inline, kernel

_HAS_VNNI = ("avx512vnni" if REGISTER_BYTES == 64 else "avxvnni") in FEATURES
# On Arm, LLVM lists few features and leaves the rest to the name of the CPU.
_HAS_SDOT = "dotprod" in FEATURES or NAME.startswith(("apple-m", "neoverse"))
# x86's feature, and its instructions, for adding the products of pairs of bytes and of shorts.
_PAIR_PRODUCTS = {
    64: ("avx512bw", "avx512.pmaddubs.w.512", "avx512.pmaddw.d.512"),
    32: ("avx2", "avx2.pmadd.ub.sw", "avx2.pmadd.wd"),
    16: ("ssse3", "ssse3.pmadd.ub.sw.128", "sse2.pmadd.wd"),
}[REGISTER_BYTES]
# Whether this CPU multiplies bytes. Any other gets the same answers, no faster than in floats.
IS_FAST = _HAS_VNNI or _HAS_SDOT or _PAIR_PRODUCTS[0] in FEATURES
# Without a dot-product instruction, four products must fit in 16 bits.
TOP_CODE = 127 if _HAS_VNNI or _HAS_SDOT else 63
MOST_FEATURES = 1 << 15  # sums of more could overflow
_OFFSET = 0 if _HAS_SDOT else TOP_CODE  # x86 wants one factor unsigned
_ROUNDER = np.float32(1.5 * 2**23)  # adding this leaves the nearest whole number in the low bits
_SAMPLE_ROWS = 256


class ByteRows(NamedTuple):
    """Quantised rows."""

    codes: np.ndarray  # int8, padded with zeros to a multiple of 16 features
    words: np.ndarray  # the same memory as int32, four codes in each
    norms: np.ndarray  # int32: the squared length of the codes
    starts: np.ndarray  # int32: what `closeness_tile` adds to the row's products
    rounding: np.ndarray  # float32: at least the distance from the codes to the clipped row
    error: np.ndarray  # float32: at least the distance from the codes to the row


def empty_byte_rows(n_rows: int, n_features: int) -> ByteRows:
    """Return room for quantised rows."""
    codes = np.empty((n_rows, -(-n_features // 16) * 16), np.int8)
    norms, starts = np.empty((2, n_rows), np.int32)
    rounding, error = np.empty((2, n_rows), np.float32)
    return ByteRows(codes, codes.view(np.int32), norms, starts, rounding, error)


def choose_grid(X: np.ndarray) -> tuple[np.ndarray, float]:
    """Return an origin and a scale that suit a sample of X, leaving far values to be clipped."""
    sample = X[:: len(X) // _SAMPLE_ROWS + 1]
    middle = np.partition(sample[::8], half := len(sample) // 16, axis=0)[half].astype(np.float64)
    reaches = abs(sample - middle).max(axis=1)
    reach = 2 * np.partition(reaches, usual := len(reaches) * 2 // 3)[usual] or np.inf
    low = np.maximum(sample.min(axis=0), middle - reach) / 2
    high = np.minimum(sample.max(axis=0), middle + reach) / 2
    return low + high, TOP_CODE / max(float((high - low).max()), 1e-300)


@kernel
def quantize(
    X: np.ndarray, origin: np.ndarray, scale: float, rows: ByteRows, start: int, stop: int
) -> None:
    """Set rows[start:stop] from X[start:stop]. `origin` is float64."""
    n_features = X.shape[1]
    for i in range(start, stop):
        norm = total = simd.splat(np.int32(0), 16)
        rounding = error = simd.splat(np.float32(0), 16)
        for feature in range(0, n_features, 16):
            n = n_features - feature
            wide = simd.convert(simd.load_first(X, (i, feature), n, 16), np.float64)
            x = simd.convert((wide - simd.load_first(origin, feature, n, 16)) * scale, np.float32)
            clipped = simd.minimum(simd.maximum(x, -TOP_CODE), TOP_CODE)
            whole = (clipped + _ROUNDER) - _ROUNDER
            rounding = simd.fma(clipped - whole, clipped - whole, rounding)
            error = simd.fma(x - whole, x - whole, error)
            codes = simd.convert(whole, np.int32)
            norm, total = norm + codes * codes, total + codes
            simd.store(rows.codes, (i, feature), simd.convert(codes, np.int8))
        rows.norms[i] = simd.reduce_sum(norm)
        rows.starts[i] = -_OFFSET * simd.reduce_sum(total) - (rows.norms[i] >> 1)
        rows.rounding[i] = _padded(simd.reduce_sum(rounding), n_features)
        rows.error[i] = _padded(simd.reduce_sum(error), n_features)


@inline
def _padded(square: float, n_features: int) -> float:
    """Return a length that the rounding of float32 cannot have made too short."""
    return 1.001 * np.sqrt(square) + 1e-5 * n_features


def pack_byte_panels(rows: ByteRows, n_features: int) -> np.ndarray:
    """Return the rows as int32 panels (panel, word, lane), repeating the last in spare lanes."""
    panels = empty_panels(n_rows := len(rows.codes), 2 * -(-n_features // 8), np.int32)
    n_panels, n_words, width = panels.shape
    picks = np.minimum(np.arange(n_panels * width), n_rows - 1)
    words = (rows.codes[picks, : 4 * n_words].view(np.uint8) + np.uint8(_OFFSET)).view(np.int32)
    panels[...] = words.reshape(n_panels, width, n_words).transpose(0, 2, 1)
    return panels


@inline
def closeness_tile(panels: np.ndarray, panel: int, others: ByteRows, rows: Four) -> Tile:
    """Return how close a panel's rows are to each of others[rows], as int32 vectors.

    The squared distance between the codes is `norms[lane's row] - 2 * closeness`, or one more.
    """
    width, words = panel_width(panels), others.words
    a, b = simd.splat(others.starts[rows[0]], width), simd.splat(others.starts[rows[1]], width)
    c, d = simd.splat(others.starts[rows[2]], width), simd.splat(others.starts[rows[3]], width)
    for pair in range(panels.shape[1] // 2):
        i, j = 2 * pair, 2 * pair + 1
        low, high = simd.load(panels, (panel, i, 0), width), simd.load(panels, (panel, j, 0), width)
        a = _add_products(a, low, words[rows[0], i], high, words[rows[0], j])
        b = _add_products(b, low, words[rows[1], i], high, words[rows[1], j])
        c = _add_products(c, low, words[rows[2], i], high, words[rows[2], j])
        d = _add_products(d, low, words[rows[3], i], high, words[rows[3], j])
    return a, b, c, d


@word
def _add_products(typing: Any, total: Any, a: Any, x: Any, b: Any, y: Any) -> Word:
    """Add to each lane the dot products of its four bytes of a and x, and of b and y."""
    lanes = REGISTER_BYTES // 4

    def emit(builder: Any, *vectors: Any) -> Any:
        parts = []
        for first in range(0, total.lanes, lanes):
            registers = (shuffle(builder, v, v, range(first, first + lanes)) for v in vectors)
            parts.append(_emit_products(builder, *registers))
        while len(parts) > 1:
            both = range(2 * parts[0].type.count)
            parts = [
                shuffle(builder, parts[i], parts[i + 1], both) for i in range(0, len(parts), 2)
            ]
        return parts[0]

    return total(*[total] * 5), emits(emit)


def _emit_products(builder: Any, total: Any, a: Any, x: Any, b: Any, y: Any) -> Any:
    """Emit `_add_products` for one register."""
    n = total.type.count
    if _HAS_VNNI:
        for pair in (a, x), (b, y):
            total = call_llvm(
                builder, f"llvm.x86.avx512.vpdpbusd.{32 * n}", total.type, total, *pair
            )
        return total
    a, x, b, y = (builder.bitcast(v, ir.VectorType(ir.IntType(8), 4 * n)) for v in (a, x, b, y))
    if _HAS_SDOT:
        for pair in (a, x), (b, y):
            total = call_llvm(
                builder, "llvm.aarch64.neon.sdot.v4i32.v16i8", total.type, total, *pair
            )
        return total
    short = ir.IntType(16)
    if IS_FAST:
        _, of_bytes, of_shorts = (f"llvm.x86.{name}" for name in _PAIR_PRODUCTS)
        shorts = ir.VectorType(short, 2 * n)
        sums = builder.add(
            *(call_llvm(builder, of_bytes, shorts, *pair) for pair in ((a, x), (b, y)))
        )
        return builder.add(
            total, call_llvm(builder, of_shorts, total.type, sums, shorts([1] * 2 * n))
        )
    # Taking each short's two bytes apart by shifts keeps every product in its own lane.
    shorts = ir.VectorType(short, 2 * n)
    a, x, b, y = (_halves(builder, builder.bitcast(v, shorts)) for v in (a, x, b, y))
    sums = reduce(builder.add, map(builder.mul, a + b, x + y))
    return reduce(builder.add, _halves(builder, builder.bitcast(sums, total.type)), total)


def _halves(builder: Any, vector: Any) -> tuple[Any, Any]:
    """Emit the signed low and high halves of each lane."""
    shift = vector.type([vector.type.element.width // 2] * vector.type.count)
    return builder.ashr(builder.shl(vector, shift), shift), builder.ashr(vector, shift)
