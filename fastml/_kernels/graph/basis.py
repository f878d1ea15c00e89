"""Dense operations on a basis: a stack of panels, shaped (panel, vertex, lane)."""

import math

import numpy as np

from fastml._kernels.common import simd
from fastml._kernels.common.rng import random_bits
from fastml._kernels.common.tile import four_from
from fastml._kernels.graph.levels import Level
from fastml._kernels.graph.panels import laplacian_row
from fastml._kernels.graph.words import Lanes, lane_count
from fastml._runtime.jit import inline, kernel

CHUNK = 64  # rows at a time, so that each panel is read from memory once


@kernel
def draw_noise(
    masses: np.ndarray, stream: np.ndarray, noise: np.ndarray, weighed: np.ndarray
) -> None:
    """Fill a panel with random vectors of mean zero, and `weighed` with M times them.

    Light vertices get large elements, so that no eigenvector is missed for living on them.
    """
    n, width = noise.shape
    for lane in range(0, width, 4):
        total, total_mass = simd.splat(0.0, 4), 0.0
        for row in range(n):
            bits = simd.splat(random_bits(stream), 1)
            draws = simd.convert(simd.reinterpret(bits, np.int16), np.float64)
            draws *= 2.0**-15 / math.sqrt(masses[row])
            simd.store(noise, (row, lane), draws)
            total += draws * masses[row]
            total_mass += masses[row]
        for row in range(n):
            draws = simd.load(noise, (row, lane), 4) - total / total_mass
            simd.store(noise, (row, lane), draws)
            simd.store(weighed, (row, lane), draws * masses[row])


@inline
def _add_to(out: np.ndarray, place: int, lanes: Lanes, vector: np.ndarray) -> None:
    simd.store(out, place, simd.load(out, place, lane_count(lanes)) + vector)


@kernel
def project(
    lanes: Lanes,
    level: Level,
    basis: np.ndarray,
    n_known: int,
    scratch: np.ndarray,
    out: np.ndarray,
    start: int,
    stop: int,
) -> None:
    """Add some rows' share of S'LS and S'MS, for the basis S, to out[0] and out[1].

    Only the upper triangles are complete, and the columns of the first `n_known` panels are
    skipped. One more row of out[1] gets 1'MS. `scratch` holds two panels of CHUNK rows.
    """
    width = lane_count(lanes)
    n_panels = len(basis)
    size = n_panels * width
    zero = simd.splat(0.0, width)
    for first in range(start, stop, CHUNK):
        n_rows = min(CHUNK, stop - first)
        for right in range(n_known, n_panels):
            total = zero
            for i in range(n_rows):
                weighed = simd.load(basis, (right, first + i, 0), width) * level.masses[first + i]
                image = laplacian_row(lanes, level, basis[right], first + i)
                simd.store(scratch, 2 * i * width, image)
                simd.store(scratch, (2 * i + 1) * width, weighed)
                total += weighed
            _add_to(out, (2 * size + 1) * size + right * width, lanes, total)
            for column in range(0, (right + 1) * width, 4):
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
    """Replace some rows of the first `n_kept` panels by [S, 1, 1] @ mixing, for the basis S.

    If there are more panels, the next `n_kept` get the part of that product which they and the
    last column gave: the step just taken. `scratch` holds CHUNK rows of S.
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
                    offset = simd.load(mixing, (n_panels * width + is_step, panel * width), width)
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
