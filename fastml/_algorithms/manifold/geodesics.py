"""Distances along a graph of neighbours."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

from fastml._kernels.common.csr import Csr
from fastml._kernels.manifold.paths import extend_paths, shortest_paths
from fastml._runtime.pool import per_thread, run_blocks


class Edges(NamedTuple):
    """Undirected edges, perhaps repeated. A sparse matrix would lose those of length zero."""

    starts: np.ndarray
    ends: np.ndarray
    lengths: np.ndarray


def edges_of(graph: Any) -> Edges:
    """Return the stored entries of a sparse matrix."""
    entries = graph.tocoo()
    return Edges(entries.row, entries.col, entries.data)


def label_components(edges: Edges, n: int) -> tuple[int, np.ndarray]:
    """Return the number of connected components, and each vertex's."""
    from scipy.sparse.csgraph import connected_components  # slow to import

    pattern = sparse.csr_array((np.ones(len(edges.starts), bool), edges[:2]), (n, n))
    return connected_components(pattern, directed=False)


def bridged(
    edges: Edges, labels: np.ndarray, distances_from: Callable[[np.ndarray], np.ndarray]
) -> Edges:
    """Add the shortest edge between every two components."""
    parts = [edges]
    for label in range(1, labels.max() + 1):
        members, earlier = np.flatnonzero(labels == label), np.flatnonzero(labels < label)
        distances = distances_from(members)[:, earlier]
        lengths = distances.min(axis=0)
        order = lengths.argsort(kind="stable")
        best = order[np.unique(labels[earlier[order]], return_index=True)[1]]
        nearest = members[distances[:, best].argmin(axis=0)]
        parts.append(Edges(nearest, earlier[best], lengths[best]))
    return Edges(*map(np.concatenate, zip(*parts, strict=True)))


def geodesic_distances(edges: Edges, n: int) -> np.ndarray:
    """Return the length of the shortest path between every two vertices."""
    starts, ends = (part.astype(np.int64) for part in edges[:2])
    lengths, codes = np.tile(edges.lengths, 2), np.append(starts * n + ends, ends * n + starts)
    order = lengths.argsort(kind="stable")
    codes, shortest = np.unique(codes[order], return_index=True)
    indptr = codes.searchsorted(n * np.arange(n + 1))
    graph = Csr(indptr, (codes % n).astype(np.int32), lengths[order[shortest]])
    out = np.empty((n, n))
    heap = per_thread(lambda: (np.empty(len(codes) + 3), np.empty(len(codes) + 3, np.int32)))
    run_blocks(lambda a, b: shortest_paths(graph, a, b, *heap(), out), n, 40 * n + 3 * len(codes))
    return out


def extended_distances(links: Any, known: np.ndarray) -> np.ndarray:
    """Return the distances from new vertices, each of which has some links to the known ones."""
    out = np.empty((links.shape[0], len(known)))
    given = Csr(links.indptr, links.indices, links.data.astype(np.float64, copy=False)), known
    row_ns = links.nnz / len(out) * len(known) / 8
    run_blocks(lambda start, stop: extend_paths(*given, start, stop, out), len(out), row_ns)
    return out
