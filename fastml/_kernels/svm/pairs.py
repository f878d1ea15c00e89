"""Many small one-vs-one machines in one call, from a kernel matrix that is stored whole."""

from typing import NamedTuple

import numpy as np

from fastml._kernels.svm import smo
from fastml._runtime.jit import inline, kernel

_BATCH_ROWS = 16


class Classes(NamedTuple):
    """Class c is the rows order[starts[c]:starts[c + 1]]. `costs` has each row's C."""

    order: np.ndarray
    starts: np.ndarray
    costs: np.ndarray


class Machines(NamedTuple):
    """Solved machines. A row's weight against its r-th rival class is coefficients[r, row].

    `offsets` has each machine's further slope in each vast column, if there are any.
    """

    coefficients: np.ndarray
    intercepts: np.ndarray
    violations: np.ndarray
    n_steps: np.ndarray
    offsets: np.ndarray


class Room(NamedTuple):
    """Scratch space for a block: three rows of integers, six of float64, a table and a cache."""

    integers: np.ndarray
    floats: np.ndarray
    table: np.ndarray
    cache: np.ndarray


@inline
def _optimise(
    matrix: np.ndarray, box: smo.Box, weights: np.ndarray, room: Room, tol: float, most_steps: int
) -> tuple[int, int]:
    """Solve a block whose table is filled; return the steps taken and the rows admitted."""
    rows, slots, admitted = room.integers[0], room.integers[1], room.integers[2]
    n_steps, first, top, bottom = 0, 0, -np.inf, np.inf
    while n_steps < most_steps and top < np.inf:
        most = min(first + _BATCH_ROWS, rows.size)
        stop, goal = smo.admit(room.table, slots, admitted, first, most, top, bottom, tol)
        if goal < 0:
            break
        for slot in range(first, stop):
            row = rows[admitted[slot]]
            for position in range(rows.size):
                room.cache[slot, position] = matrix[row, rows[position]]
        taken, top, bottom = smo.take_steps(
            box, weights, room.table, room.cache, slots, goal, most_steps - n_steps
        )
        if taken == 0 and stop == first:
            break
        n_steps, first = n_steps + taken, stop
    return n_steps, first


@kernel
def solve_pairs(
    matrix: np.ndarray,
    classes: Classes,
    pairs: np.ndarray,
    numbers: np.ndarray,
    tol: float,
    most_steps: int,
    room: Room,
    out: Machines,
) -> None:
    """Solve the machines of these numbers. Each is positive for the first class of its pair."""
    order, starts, costs = classes
    rows, slots, admitted = room.integers[0], room.integers[1], room.integers[2]
    low, high, signs = room.floats[0], room.floats[1], room.floats[2]
    box, gradient, changes = smo.Box(low, high, 0.0), room.floats[3], room.floats[4]
    for number in numbers:
        first, second = pairs[number, 0], pairs[number, 1]
        n_first = starts[first + 1] - starts[first]
        n = n_first + starts[second + 1] - starts[second]
        weights = room.floats[5, :n]
        for i in range(rows.size):
            at = starts[first] + i if i < n_first else starts[second] + i - n_first
            rows[i] = row = order[at] if i < n else 0
            gradient[i] = signs[i] = 1.0 if i < n_first else -1.0
            low[i], high[i] = min(signs[i] * costs[row], 0.0), max(signs[i] * costs[row], 0.0)
            room.table[smo.DIAGONAL, i] = matrix[row, row]
            slots[i], room.floats[5, i], room.cache[0, i] = -1, 0.0, 0.0
        smo.fill_table(box, weights, signs, room.table)
        out.n_steps[number], n_admitted = _optimise(matrix, box, weights, room, tol, most_steps)

        for slot in range(n_admitted):
            changes[slot] = -weights[admitted[slot]]
        smo.combine_rows(room.cache, changes[:n_admitted], gradient)
        out.violations[number], out.intercepts[number] = smo.judge(box, weights, gradient)
        for i in range(n):
            own, rival = (first, second) if i < n_first else (second, first)
            out.coefficients[rival - (rival > own), rows[i]] = weights[i]
