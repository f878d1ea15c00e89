"""Laying a graph out for the eigensolver, and coarsening it."""

from typing import NamedTuple

import numpy as np

from fastml._kernels.common import simd
from fastml._kernels.common.csr import Csr
from fastml._runtime.jit import kernel

NEGLIGIBLE = 1e-150  # of the heaviest weight; lighter edges would underflow when squared
FREE = -1
BATCH = 8
_STRONG = 0.5  # of a vertex's heaviest edge
_MOST_FOLLOWERS = 7


class Level(NamedTuple):
    """A symmetric graph in CSR form, with vertex masses.

    Row i lists its neighbours below i first, and from splits[i] on those above. It may also list
    i itself, with weight zero. After the last row come BATCH spare edges, to vertex zero.
    """

    indptr: np.ndarray
    splits: np.ndarray
    indices: np.ndarray
    weights: np.ndarray
    degrees: np.ndarray
    masses: np.ndarray


@kernel
def lay_out(
    graph: Csr,
    unit: float,
    level: Level,
    order: np.ndarray,
    rank: np.ndarray,
    is_root: np.ndarray,
    n_found: int,
    root: int,
    start: int,
    stop: int,
) -> tuple[int, int]:
    """Write rows start to stop of `level`: the graph, in breadth-first order, over `unit`.

    That order keeps neighbours close in memory, and each component in one run that begins where
    `is_root` is set. `rank` starts as FREE and becomes the inverse of `order`, which has a spare
    last element. Returns `n_found` and `root` for the next call; they start at zero.
    """
    indptr, indices, weights = graph
    new_indptr, splits, new_indices, new_weights, degrees, _ = level
    for row in range(start, stop):
        if row == n_found:
            while rank[root] != FREE:
                root += 1
            order[row], rank[root], is_root[row] = root, row, True
            n_found += 1
        if row + 8 < n_found:
            simd.prefetch(indptr, order[row + 8])
            ahead = indptr[order[row + 4]]
            simd.prefetch(indices, ahead)
            simd.prefetch(weights, ahead)
            simd.prefetch(weights, ahead + 8)
        vertex, first = order[row], rank[root]
        front = new_indptr[row]
        back = new_indptr[row + 1] = front + indptr[vertex + 1] - indptr[vertex]
        degree = 0.0
        for edge in range(indptr[vertex], indptr[vertex + 1]):
            weight = weights[edge] / unit
            # Weights that mirror each other only to rounding must not lead out of the component.
            is_kept = (weight > NEGLIGIBLE) & (np.uint32(rank[indices[edge]]) >= first)
            other = indices[edge] if is_kept else vertex
            weight = weight if other != vertex else 0.0
            is_new = rank[other] == FREE
            column = n_found if is_new else rank[other]
            order[n_found], rank[other] = other, column
            n_found += is_new
            is_below = column < row
            slot = front if is_below else back - 1
            new_indices[slot], new_weights[slot] = column, weight
            front += is_below
            back -= not is_below
            degree += weight
        splits[row], degrees[row] = front, degree
    return n_found, root


@kernel
def find_thresholds(level: Level, thresholds: np.ndarray, start: int, stop: int) -> None:
    """Set the weight from which an edge is strong for each vertex."""
    indptr, weights = level.indptr, level.weights
    for vertex in range(start, stop):
        heaviest = 0.0
        for edge in range(indptr[vertex], indptr[vertex + 1]):
            heaviest = max(heaviest, weights[edge])
        thresholds[vertex] = _STRONG * heaviest


@kernel
def seed_groups(
    level: Level, thresholds: np.ndarray, groups: np.ndarray, n_groups: int, start: int, stop: int
) -> int:
    """Let each FREE vertex with enough FREE followers start a group. Returns the new count.

    A follower is a neighbour for which the edge is strong. So a group never ties two heavy parts
    together by a light edge, whatever the range of the weights.
    """
    indptr, _, indices, weights, _, _ = level
    for vertex in range(start, stop):
        if groups[vertex] != FREE:
            continue
        n_followers = n_free = 0
        for edge in range(indptr[vertex], indptr[vertex + 1]):
            follows = weights[edge] >= thresholds[indices[edge]]
            n_followers += follows
            n_free += follows & (groups[indices[edge]] == FREE)
        if n_free < max(min(n_followers, 4), 1):
            continue
        groups[vertex], room = n_groups, _MOST_FOLLOWERS
        for edge in range(indptr[vertex], indptr[vertex + 1]):
            other = indices[edge]
            if groups[other] == FREE and weights[edge] >= thresholds[other]:
                groups[other] = n_groups
                room -= 1
                if room == 0:
                    break
        n_groups += 1
    return n_groups


@kernel
def join_groups(
    level: Level, seeded: np.ndarray, groups: np.ndarray, n_groups: int, start: int, stop: int
) -> int:
    """Put each vertex that is still FREE with a strong neighbour. Returns the new count.

    Neighbours that have a group in `seeded` are preferred, which keeps groups from growing tails.
    """
    indptr, _, indices, weights, _, _ = level
    for vertex in range(start, stop):
        if groups[vertex] != FREE:
            continue
        best, partner = 0.0, vertex
        for edge in range(indptr[vertex], indptr[vertex + 1]):
            pull = weights[edge] * (_STRONG if seeded[indices[edge]] == FREE else 1.0)
            if pull > best:
                best, partner = pull, indices[edge]
        if groups[partner] == FREE:
            groups[partner] = n_groups
            n_groups += 1
        groups[vertex] = groups[partner]
    return n_groups


@kernel
def chain_members(
    groups: np.ndarray, names: np.ndarray, firsts: np.ndarray, nexts: np.ndarray
) -> None:
    """Renumber the groups in the order of their last members, and link each one's into a list.

    `names` and `firsts` start as FREE, which also ends a list.
    """
    unnamed = firsts.size
    for vertex in range(groups.size - 1, -1, -1):
        is_new = names[groups[vertex]] == FREE
        unnamed -= is_new
        group = names[groups[vertex]] = unnamed if is_new else names[groups[vertex]]
        groups[vertex], nexts[vertex], firsts[group] = group, firsts[group], vertex


@kernel
def contract(
    fine: Level,
    groups: np.ndarray,
    firsts: np.ndarray,
    nexts: np.ndarray,
    coarse: Level,
    sums: np.ndarray,
    met: np.ndarray,
    start: int,
    stop: int,
) -> None:
    """Write some rows of the graph whose vertices are the groups. `sums` starts and ends zero."""
    indptr, _, indices, weights, _, masses = fine
    new_indptr, splits, new_indices, new_weights, degrees, new_masses = coarse
    for group in range(start, stop):
        sums[group] = 1.0  # so that edges within the group are never listed
        n_met, mass, vertex = 0, 0.0, firsts[group]
        while vertex != FREE:
            for edge in range(indptr[vertex], indptr[vertex + 1]):
                other = groups[indices[edge]]
                met[n_met] = other
                n_met += sums[other] == 0
                sums[other] += weights[edge]
            mass += masses[vertex]
            vertex = nexts[vertex]
        front = new_indptr[group]
        back = new_indptr[group + 1] = front + n_met
        degree = sums[group] = 0.0
        for position in range(n_met):
            other = met[position]
            is_below = other < group
            slot = front if is_below else back - 1
            new_indices[slot], new_weights[slot] = other, sums[other]
            front += is_below
            back -= not is_below
            degree += sums[other]
            sums[other] = 0.0
        splits[group], degrees[group], new_masses[group] = front, degree, mass


@kernel
def eliminate(weights: np.ndarray, ground: np.ndarray, factor: np.ndarray) -> None:
    """Turn `factor`, the identity, into F such that F'F inverts Laplacian + diag(ground).

    Each pivot is summed from the edges that remain (Grassmann, Taksar and Heyman, 1985). Nothing
    is subtracted, so weights of any range keep their digits. The other arguments are overwritten.
    """
    n = ground.size
    for row in range(n):
        pivot = ground[row]
        for other in range(row + 1, n):
            pivot += weights[row, other]
        for other in range(row + 1, n):
            share = weights[row, other] / pivot
            if share > 0:
                ground[other] += share * ground[row]
                for column in range(other + 1, n):
                    weights[other, column] += share * weights[row, column]
                for column in range(row + 1):
                    factor[other, column] += share * factor[row, column]
        for column in range(row + 1):
            factor[row, column] *= pivot**-0.5
