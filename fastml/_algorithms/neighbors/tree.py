"""Building the k-d tree on the pool. `_ext/build.pyx` explains the method."""

from typing import NamedTuple

import numpy as np

from fastml._ext import build
from fastml._runtime.pool import block_size, run_blocks, run_tasks

_SERIAL_VALUES = 1 << 15  # fewer coordinates than this are sorted in one call
_MOST_TASK_VALUES = 1 << 21


class Arrangement(NamedTuple):
    """Points in the order of the leaves, their rows, and the depth of the split before each."""

    points: np.ndarray
    rows: np.ndarray
    depths: np.ndarray


def arrange(X: np.ndarray, leaf_size: int) -> Arrangement:
    """Sort the rows of X into leaves."""
    n_rows, n_features = X.shape
    rows, depths = np.arange(n_rows, dtype=np.int32), np.full(n_rows, build.UNSPLIT, np.uint8)
    if X.size <= _SERIAL_VALUES or n_rows <= leaf_size:
        result = Arrangement(X.copy(), rows, depths)
        if n_rows > leaf_size:
            build.sort_cells(*result, np.array([[0, n_rows, 0]], np.int32), leaf_size)
        return result

    result = Arrangement(np.empty_like(X), np.empty_like(rows), depths)
    crowded = _divide(X, rows, result, 0, 0, leaf_size)
    del rows
    # A cell too large to be one thread's task is divided by all of them again.
    most_rows = min(max(X.size // 3, _SERIAL_VALUES), _MOST_TASK_VALUES) // n_features
    while (is_large := crowded[:, 1] - crowded[:, 0] > most_rows).any():
        parts = [crowded[~is_large]]
        for start, stop, depth in crowded[is_large].tolist():
            source = result.points[start:stop].copy(), result.rows[start:stop].copy()
            parts.append(_divide(*source, result, start, depth, leaf_size))
        crowded = np.concatenate(parts)

    sizes = crowded[:, 1] - crowded[:, 0]
    firsts = sizes.cumsum() - sizes

    def sort(start: int, stop: int) -> None:
        first, last = firsts.searchsorted((start, stop))
        build.sort_cells(*result, crowded[first:last], leaf_size)

    run_blocks(sort, int(sizes.sum()), item_ns=0.25 * n_features)
    return result


def _divide(
    source: np.ndarray, rows: np.ndarray, into: Arrangement, first: int, depth: int, leaf_size: int
) -> np.ndarray:
    """Sort points by one grid, into the places from `first` on. Return the crowded cells."""
    n_rows, n_features = source.shape
    size = block_size(n_rows, item_ns=0.25 * n_features)
    blocks = [slice(start, start + size) for start in range(0, n_rows, size)]
    boxes = run_tasks(lambda i: build.bound(source[blocks[i]]), len(blocks))
    grid = build.Grid(depth, leaf_size)
    if not grid.plan(source, build.bound(np.concatenate(boxes))):
        into.points[first : first + n_rows], into.rows[first : first + n_rows] = source, rows
        return np.empty((0, 3), np.int32)

    cells = np.empty(n_rows, np.uint16)
    counts = run_tasks(lambda i: grid.count(source[blocks[i]], cells[blocks[i]]), len(blocks))
    # Each cell takes its points block by block, which keeps the sort stable.
    by_cell = np.array(counts).T
    places = (first + by_cell.cumsum().reshape(by_cell.shape) - by_cell).T.astype(np.int32, "C")
    edges = np.append(places[0], np.int32(first + n_rows))

    def scatter(i: int) -> None:
        block = blocks[i]
        build.scatter(source[block], rows[block], cells[block], places[i], into.points, into.rows)

    run_tasks(scatter, len(blocks))
    return grid.mark(edges, into.depths)


def build_tree(X: np.ndarray, leaf_size: int) -> tuple[np.ndarray, ...]:
    """Return the points, rows, nodes and boxes of a tree, as `Index` describes them."""
    points, rows, depths = arrange(X, min(leaf_size, len(X)))
    nodes = build.link_nodes(depths, np.flatnonzero(depths != build.UNSPLIT))
    boxes = np.empty((len(nodes), 2, X.shape[1]), X.dtype)
    run_blocks(
        lambda start, stop: build.bound_leaves(points, nodes[start:stop], boxes[start:stop]),
        len(nodes),
        item_ns=0.25 * X.size / len(nodes),
    )
    build.bound_branches(nodes, boxes)
    return points, rows, nodes, boxes


def is_well_formed(nodes: np.ndarray, n_points: int) -> bool:
    """Return whether untrusted nodes form a shallow tree that holds each point once."""
    level = np.zeros(1, np.intp)
    if len(nodes) == 0 or tuple(nodes[0, :2]) != (0, n_points):
        return False
    start, stop, right = nodes.T
    for _ in range(build.MOST_DEPTH + 1):
        branches = level[right[level] != 0]
        if branches.size == 0:
            return True
        lefts, rights = branches + 1, right[branches]
        if not ((lefts < rights) & (rights < len(nodes))).all():
            return False
        middle = start[rights]
        is_inside = (start[branches] < middle) & (middle < stop[branches]) & (stop[lefts] == middle)
        if not (
            is_inside & (start[lefts] == start[branches]) & (stop[rights] == stop[branches])
        ).all():
            return False
        level = np.concatenate([lefts, rights])
    return False
