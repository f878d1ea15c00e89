"""Dense operations on a basis: a stack of panels, shaped (panel, vertex, lane)."""

import numpy as np

from fastml._kernels.common import simd
from fastml._kernels.common.tile import four_from
from fastml._kernels.graph.levels import Level
from fastml._kernels.graph.panels import laplacian_row
from fastml._kernels.graph.words import Lanes, lane_count
from fastml._runtime.jit import inline, kernel

CHUNK = 64  # rows at a time, so that each panel is read from memory once


@inline
def _add_to(out: np.ndarray, place: int, lanes: Lanes, vector: np.ndarray) -> None:
    simd.store(out, place, simd.load(out, place, lane_count(lanes)) + vector)


@kernel
def project(
    lanes: Lanes,
    level: Level,
    basis: np.ndarray,
    scratch: np.ndarray,
    out: np.ndarray,
    start: int,
    stop: int,
) -> None:
    """Add some rows' share of S'LS and S'MS, for the basis S, to out[0] and out[1].

    Only the lower triangles are complete. One more row of out[1] gets 1'MS. `scratch` holds two
    panels of CHUNK rows.
    """
    width = lane_count(lanes)
    n_panels, n, _ = basis.shape
    size = n_panels * width
    zero = simd.splat(0.0, width)
    for first in range(start, stop, CHUNK):
        n_rows = min(CHUNK, stop - first)
        for right in range(n_panels):
            total = zero
            for i in range(n_rows):
                weighed = simd.load(basis, (right, first + i, 0), width) * level.masses[first + i]
                image = laplacian_row(lanes, level, basis, right * n, first + i)
                simd.store(scratch, 2 * i * width, image)
                simd.store(scratch, (2 * i + 1) * width, weighed)
                total += weighed
            _add_to(out, (2 * size + 1) * size + right * width, lanes, total)
            for column in range(right * width, size, 4):
                left, lane = column // width, column % width
                l0 = l1 = l2 = l3 = m0 = m1 = m2 = m3 = zero
                for i in range(n_rows):
                    image = simd.load(scratch, 2 * i * width, width)
                    weighed = simd.load(scratch, (2 * i + 1) * width, width)
                    value = basis[left, first + i, lane]
                    l0, m0 = simd.fma(image, value, l0), simd.fma(weighed, value, m0)
                    value = basis[left, first + i, lane + 1]
                    l1, m1 = simd.fma(image, value, l1), simd.fma(weighed, value, m1)
                    value = basis[left, first + i, lane + 2]
                    l2, m2 = simd.fma(image, value, l2), simd.fma(weighed, value, m2)
                    value = basis[left, first + i, lane + 3]
                    l3, m3 = simd.fma(image, value, l3), simd.fma(weighed, value, m3)
                place = column * size + right * width
                for energy, mass in (l0, m0), (l1, m1), (l2, m2), (l3, m3):
                    _add_to(out, place, lanes, energy)
                    _add_to(out, place + (size + 1) * size, lanes, mass)
                    place += size


@kernel
def recombine(
    lanes: Lanes,
    basis: np.ndarray,
    mixing: np.ndarray,
    n_kept: int,
    scratch: np.ndarray,
    start: int,
    stop: int,
) -> None:
    """Replace some rows of the first panels by [S, 1] @ mixing, where S is the basis.

    If S has more than `n_kept` panels, the next `n_kept` get the part of that product which the
    later panels gave: the step just taken. `scratch` holds CHUNK rows of S.
    """
    width = lane_count(lanes)
    n_panels = len(basis)
    for first in range(start, stop, CHUNK):
        n_rows = min(CHUNK, stop - first)
        for panel in range(n_panels):
            for i in range(n_rows):
                simd.store(
                    scratch, (i, panel * width), simd.load(basis, (panel, first + i, 0), width)
                )
        for panel in range(n_kept):
            for top in range(0, n_rows, 4):
                i, j, k, m = four_from(top, n_rows)
                a = b = c = d = simd.splat(0.0, width)
                for is_step in True, False:
                    low, high = (n_kept, n_panels) if is_step else (0, n_kept)
                    if not is_step:
                        offset = simd.load(mixing, (n_panels * width, panel * width), width)
                        a, b, c, d = a + offset, b + offset, c + offset, d + offset
                    for column in range(low * width, high * width):
                        shares = simd.load(mixing, (column, panel * width), width)
                        a = simd.fma(shares, scratch[i, column], a)
                        b = simd.fma(shares, scratch[j, column], b)
                        c = simd.fma(shares, scratch[k, column], c)
                        d = simd.fma(shares, scratch[m, column], d)
                    if low < high:
                        simd.store(basis, (low + panel, first + i, 0), a)
                        simd.store(basis, (low + panel, first + j, 0), b)
                        simd.store(basis, (low + panel, first + k, 0), c)
                        simd.store(basis, (low + panel, first + m, 0), d)
