"""Running the kernels that take packets of points through a neighbour index's tree."""

from collections.abc import Callable
from typing import Any

import numpy as np

from fastml._algorithms.neighbors import Index
from fastml._ext.build import MOST_DEPTH
from fastml._kernels.common.simd import LANES
from fastml._kernels.proximity.packets import Scratch, Tree, summarize
from fastml._runtime.memory import aligned_empty
from fastml._runtime.pool import per_thread, run_blocks

POWERS = (1, 2, np.inf)  # of the Minkowski distances that packets can measure
FEW_FEATURES = 8  # with no more, a tree pays however few the rows


def tree_of(index: Index) -> Tree:
    """Return an index's tree as the kernels take it."""
    points, boxes = (np.asarray(part, np.float64) for part in (index.points, index.boxes))
    return Tree(points, index.nodes, boxes, float(index.metric.p))


def summary_of(tree: Tree, values: np.ndarray) -> np.ndarray:
    """Return the least, greatest and total of the values in each node."""
    summary = np.empty((len(tree.nodes), 3))
    summarize(tree.nodes, np.asarray(values, np.float64), summary)
    return summary


def walk(
    kernel: Callable[..., None], members: np.ndarray, tree: Tree, *arguments: Any, reach: float = 1
) -> None:
    """Run a kernel on the listed points. Each needs to see about `reach` others."""
    if members.size == 0:
        return
    n_points, n_features = tree.points.shape
    padded = np.full(members.size + -members.size % LANES, members[-1], np.int32)
    padded[: members.size] = members
    scratch = per_thread(
        lambda: Scratch(
            aligned_empty((1, n_features, LANES), np.float64), np.empty(MOST_DEPTH + 2, np.int32)
        )
    )
    n_seen = min(n_points, (16 + reach) * 2.0 ** min(n_features, 32))
    run_blocks(
        lambda start, stop: kernel(padded[start:stop], scratch(), tree, *arguments),
        padded.size,
        item_ns=50 + n_seen * n_features / LANES,
        multiple_of=LANES,
    )
