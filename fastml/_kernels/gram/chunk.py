"""What happens to a chunk of dot products, dense or sparse, while it is in the nearest cache.

A chunk is an array shaped (source, lane): a few source rows against one panel of target rows.
"""

from typing import NamedTuple

import numpy as np

from fastml._kernels.common import simd
from fastml._kernels.common.tile import panel_width
from fastml._runtime.jit import inline

CHUNK = 32  # sources; also the most terms that a product adds up in low precision
LINEAR, POLYNOMIAL, RBF, SIGMOID = range(4)


class Formula(NamedTuple):
    """A kernel function: its kind is one of the codes above."""

    kind: int
    gamma: float
    coef0: float
    degree: int


class Terms(NamedTuple):
    """The sums that a product forms.

    Group g is the sources starts[g]:starts[g + 1]. Its sum under coefficients[r] is added to the
    output outputs[g, r], which lets one-vs-one machines share their support vectors.
    """

    coefficients: np.ndarray
    starts: np.ndarray
    outputs: np.ndarray


@inline
def apply_formula(
    formula: Formula,
    chunk: np.ndarray,
    source_norms: np.ndarray,
    target_norms: np.ndarray,
    panel: int,
) -> None:
    """Turn dot products into kernel values, given the rows' squared norms."""
    width = panel_width(chunk)
    if formula.kind == RBF:
        scaled_targets = simd.load(target_norms, panel * width, width) * -formula.gamma
        for source in range(source_norms.size):
            scaled_norms = scaled_targets - formula.gamma * source_norms[source]
            power = simd.fma(
                simd.load(chunk, source * width, width), 2 * formula.gamma, scaled_norms
            )
            simd.store(chunk, source * width, simd.exp(simd.minimum(power, 0)))
    elif formula.kind != LINEAR:
        for at in range(0, source_norms.size * width, simd.LANES):
            base = simd.fma(simd.load(chunk, at), formula.gamma, formula.coef0)
            if formula.kind == SIGMOID:
                value = 1 - 2 / (simd.exp(simd.minimum(base + base, 40)) + 1)
            else:
                value, degree = simd.full_like(base, 1), formula.degree
                while degree > 0:
                    if degree & 1:
                        value *= base
                    base *= base
                    degree >>= 1
            simd.store(chunk, at, value)


@inline
def add_terms(
    terms: Terms, group: int, first: int, stop: int, chunk: np.ndarray, out: np.ndarray, at: int
) -> None:
    """Add the chunk of sources first:stop, times their coefficients, to the columns from `at`."""
    width = panel_width(chunk)
    for row in range(terms.coefficients.shape[0]):
        total = simd.full_like(simd.load(chunk, 0, width), 0)
        for source in range(first, stop):
            values = simd.load(chunk, (source - first) * width, width)
            total = simd.fma(values, terms.coefficients[row, source], total)
        place = terms.outputs[group, row] * out.shape[1] + at
        simd.store(out, place, simd.load(out, place, width) + simd.convert(total, np.float64))
