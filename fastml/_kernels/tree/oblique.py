"""Splits along Fisher's discriminant direction of a node.

The rows' projections become the codes of one more feature, which the usual scan searches.
"""

import math
from typing import NamedTuple

import numpy as np

from fastml._kernels.tree.encode import gather_codes, halfway
from fastml._kernels.tree.ordering import argsort
from fastml._kernels.tree.records import FIRST_LEVEL, MISSING, Columns, Node, Work
from fastml._runtime.jit import REORDER, inline

MOST_TERMS = 32
PROJECTION_CODES = 2**30
_ROWS_PER_TERM = 4  # fewer would let a plane fit noise
_RIDGE = 1e-3  # of each feature's variance
_POWER_STEPS = 30


class Oblique(NamedTuple):
    """The planes of a growing tree, and one thread's scratch space for finding them."""

    terms: np.ndarray  # (position, term): a split's features; -1 after the last
    slopes: np.ndarray  # (position, term)
    is_numeric: np.ndarray
    chosen: np.ndarray  # the terms of the node being searched
    direction: np.ndarray
    values: np.ndarray  # (term, row): standardised; the last line holds the projections
    means: np.ndarray  # (term, group): of `values`, times the root of the group's share
    scatter: np.ndarray  # (term, term)
    keys: np.ndarray
    orders: np.ndarray


@inline(fastmath=REORDER)
def _standardise(
    oblique: Oblique,
    work: Work,
    node: Node,
    columns: Columns,
    feature: int,
    term: int,
) -> tuple[float, float]:
    """Load a feature as a term; return its scale, and the share of its variance between classes.

    Both are 0 for a feature that is of no use. Each value is weighted by its weight's root.
    """
    low, high = gather_codes(columns, feature, work, node.size)
    if low == high or high == columns.layout[feature, MISSING] or not oblique.is_numeric[feature]:
        return 0.0, 0.0
    values, first = oblique.values, columns.layout[feature, FIRST_LEVEL]
    origin = columns.levels[first + low]
    extent = columns.levels[first + high] - origin
    mean = variance = between = 0.0
    for j in range(node.size):
        values[term, j] = (columns.levels[first + work.codes[j]] - origin) / extent
        mean += work.planes[0, j] * values[term, j]
    mean /= node.weight
    for group in range(node.n_groups):
        total = 0.0
        for j in range(work.edges[0, group], work.edges[0, group + 1]):
            share, offset = work.planes[0, j] / node.weight, values[term, j] - mean
            values[term, j] = offset * math.sqrt(share)
            total += share * offset
            variance += share * offset * offset
        oblique.means[term, group] = total / math.sqrt(work.shares[group])
        between += total * total / work.shares[group]
    deviation = math.sqrt(variance)
    for j in range(node.size):
        values[term, j] /= deviation
    for group in range(node.n_groups):
        oblique.means[term, group] /= deviation
    return deviation * extent, between / variance


@inline(fastmath=REORDER)
def _discriminate(oblique: Oblique, node: Node, n_terms: int) -> None:
    """Set `direction` to that which has the largest share of its variance between classes."""
    values, means, lower, direction = (
        oblique.values,
        oblique.means,
        oblique.scatter,
        oblique.direction,
    )
    for a in range(n_terms):  # Cholesky's factor of the correlations, which then whitens the means
        for b in range(a + 1):
            entry = _RIDGE * (a == b)
            for j in range(node.size):
                entry += values[a, j] * values[b, j]
            for c in range(b):
                entry -= lower[a, c] * lower[b, c]
            lower[a, b] = math.sqrt(entry) if a == b else entry / lower[b, b]
        for group in range(node.n_groups):
            for b in range(a):
                means[a, group] -= lower[a, b] * means[b, group]
            means[a, group] /= lower[a, a]
        direction[a] = a == 0
    for _ in range(1 if node.n_groups == 2 else _POWER_STEPS):
        length = 0.0
        for group in range(node.n_groups):
            along = 0.0
            for a in range(n_terms):
                along += means[a, group] * direction[a]
            oblique.keys[group], length = along, length + along * along
        for a in range(n_terms):
            along = 0.0
            for group in range(node.n_groups):
                along += means[a, group] * oblique.keys[group]
            direction[a] = along / math.sqrt(length)
    for a in range(n_terms - 1, -1, -1):
        for b in range(a + 1, n_terms):
            direction[a] -= lower[b, a] * direction[b]
        direction[a] /= lower[a, a]


@inline
def project(
    oblique: Oblique,
    work: Work,
    node: Node,
    columns: Columns,
    features: np.ndarray,
    order: np.ndarray,
    n_drawn: int,
) -> tuple[int, int]:
    """Write the codes of the node's projections to view 0; return the lowest and highest.

    The terms are those of the drawn features that best tell the classes apart on their own.
    """
    chosen, values, last = oblique.chosen, oblique.values, oblique.values.shape[0] - 1
    n_terms = 0
    for place in range(n_drawn):
        scale, merit = _standardise(oblique, work, node, columns, features[order[place]], 0)
        oblique.keys[place] = -merit if scale > 0 else 1.0
        n_terms += scale > 0
    n_terms = min(n_terms, last, node.size // _ROWS_PER_TERM)
    if n_terms < 2:
        return 0, 0
    argsort(oblique.keys, n_drawn, oblique.orders)
    chosen[n_terms] = -1
    for term in range(n_terms):
        feature = chosen[term] = features[order[oblique.orders[0, term]]]
        values[last, term] = _standardise(oblique, work, node, columns, feature, term)[0]
    _discriminate(oblique, node, n_terms)
    leading = oblique.direction[0] / values[last, 0]
    for term in range(n_terms):
        oblique.direction[term] = oblique.direction[term] / values[last, term] / leading

    for j in range(node.size):  # summed just as predictions will be
        values[last, j] = 0
    for term in range(n_terms):
        first = columns.layout[chosen[term], FIRST_LEVEL]
        gather_codes(columns, chosen[term], work, node.size)
        for j in range(node.size):
            values[last, j] += oblique.direction[term] * columns.levels[first + work.codes[j]]
    least, most, is_finite = np.inf, -np.inf, True
    for j in range(node.size):
        least, most = min(least, values[last, j]), max(most, values[last, j])
        is_finite &= abs(values[last, j]) < np.inf
    if not (is_finite and 0 < most - least < np.inf):
        return 0, 0
    for j in range(node.size):
        work.codes[j] = (values[last, j] - least) / (most - least) * PROJECTION_CODES
    return 0, PROJECTION_CODES


@inline
def place_plane(oblique: Oblique, work: Work, node: Node, cut: int) -> float:
    """Return the threshold between the projections on either side of a cut."""
    below, above = -np.inf, np.inf
    for j in range(node.size):
        projection = oblique.values[oblique.values.shape[0] - 1, j]
        below = max(below, projection) if work.codes[j] <= cut else below
        above = min(above, projection) if work.codes[j] > cut else above
    return halfway(below, above)


@inline
def keep_plane(oblique: Oblique, position: int) -> None:
    """Store the node's plane as that of the split at `position`."""
    for term in range(oblique.terms.shape[1]):
        is_over = oblique.chosen[term] < 0 or (term > 0 and oblique.terms[position, term - 1] < 0)
        oblique.terms[position, term] = -1 if is_over else oblique.chosen[term]
        oblique.slopes[position, term] = oblique.direction[term]
