"""Linkage along the links of a connectivity graph."""

from typing import Any

import numpy as np
from scipy import sparse

from fastml._algorithms.neighbors import Index, Metric, build_index, nearest, scan
from fastml._algorithms.proximity.centroids import centred
from fastml._algorithms.proximity.steps import merge_all, scans_per_call
from fastml._kernels.proximity.graph import Links, merge_links
from fastml._kernels.proximity.matrix import CENTROID, SINGLE
from fastml._runtime.memory import require_memory
from fastml._runtime.pool import run_blocks


def connected_pairs(index: Index, connectivity: Any) -> tuple[np.ndarray, int]:
    """Return the linked pairs of rows, once each, and the number of the graph's components.

    Every two components get a link too, between their closest rows.
    """
    from scipy.sparse.csgraph import connected_components  # slow to import

    graph = sparse.csr_array(connectivity != 0)
    graph = sparse.triu(graph + graph.T, 1, format="coo")
    n_parts, parts = connected_components(graph, directed=False)
    require_memory(
        50 * n_parts**2,
        f"Linking the {n_parts:,} components of the connectivity graph",
        "Give it more links, such as more neighbours for each row.",
    )
    bridges = [_bridges(index, parts, part) for part in range(1, n_parts)]
    return np.vstack([np.column_stack([graph.row, graph.col]), *bridges], dtype=np.intp), n_parts


def _bridges(index: Index, parts: np.ndarray, part: int) -> np.ndarray:
    """Return the closest pair of rows between one component and each earlier one."""
    own, others = np.flatnonzero(parts == part), np.flatnonzero(parts < part)
    if index.metric.name == "precomputed":
        block = index.points[np.ix_(others, own)]
        gaps, closest = block.min(axis=1), block.argmin(axis=1)
    else:
        own_index = build_index(index.points[own], Metric(p=index.metric.p))
        gaps, closest = (column[:, 0] for column in nearest(own_index, index.points[others], 1))
    order = np.lexsort((gaps, parts[others]))
    best = order[parts[others[order]].searchsorted(np.arange(part))]
    return np.column_stack([others[best], own[closest[best]]])


def _reduced_lengths(index: Index, pairs: np.ndarray) -> np.ndarray:
    points, p = index.points, index.metric.p
    if index.metric.name == "precomputed":
        return points[pairs[:, 0], pairs[:, 1]].astype(np.float64)

    def measure(start: int, stop: int) -> np.ndarray:
        gaps = abs(points[pairs[start:stop, 0]] - points[pairs[start:stop, 1]])
        return gaps.max(axis=1) if p == np.inf else (gaps**p).sum(axis=1)

    return np.concatenate(run_blocks(measure, len(pairs), item_ns=20 + 10 * points.shape[1]))


def graph_edges(index: Index, pairs: np.ndarray, method: int) -> np.ndarray:
    """Return the merges in order. For single linkage, return every link instead."""
    n_rows, lengths = len(index.points), _reduced_lengths(index, pairs)
    if method < CENTROID:
        scan.finished(index, lengths)
    if method == SINGLE:
        return np.column_stack([pairs, lengths])
    links = Links(
        ends=pairs.flatten(),
        lengths=lengths,
        halves=np.empty(3 * pairs.size, np.intp),
        runs=np.full((n_rows + 1, 2), 3 * pairs.size),  # no room, so the kernel begins by listing
        sizes=np.ones(n_rows),
        centroids=centred(index.points) if method >= CENTROID else np.empty((n_rows, 0)),
        keys=np.zeros(n_rows),
        shortest=np.full(n_rows, -1),
        seen=np.full(n_rows, -1),
        winners=_tournament(n_rows),
    )
    budget = scans_per_call(64 + links.centroids.shape[1])
    return merge_all(merge_links, links, method, n_rows, budget)


def _tournament(n_rows: int) -> np.ndarray:
    """Return the winners among equal keys: each node's leftmost leaf."""
    nodes = np.arange(2 * n_rows).clip(1)
    while (is_branch := nodes < n_rows).any():
        nodes <<= is_branch
    return nodes - n_rows
