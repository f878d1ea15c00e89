"""Shortest paths (Dijkstra, 1959)."""

import numpy as np

from fastml._kernels.common.csr import Csr
from fastml._runtime.jit import kernel


@kernel
def shortest_paths(
    graph: Csr, start: int, stop: int, keys: np.ndarray, queued: np.ndarray, out: np.ndarray
) -> None:
    """Set out[start:stop] to the lengths of the shortest paths from those vertices.

    `keys` and `queued` are a binary heap, with room for each edge and two more. A vertex is queued
    again when its path shortens, and its older entries are skipped.
    """
    indptr, indices, lengths = graph
    for source in range(start, stop):
        best = out[source]
        for vertex in range(best.size):
            best[vertex] = np.inf
        best[source], keys[1], queued[1], size = 0.0, 0.0, source, 1
        while size > 0:
            reach, vertex = keys[1], queued[1]
            key, last, place = keys[size], queued[size], 1
            keys[size], size = np.inf, size - 1
            while 2 * place <= size:
                child = 2 * place + (keys[2 * place + 1] < keys[2 * place])
                if keys[child] >= key:
                    break
                keys[place], queued[place], place = keys[child], queued[child], child
            keys[place], queued[place] = key, last
            if reach > best[vertex]:
                continue
            for edge in range(indptr[vertex], indptr[vertex + 1]):
                other, key = indices[edge], reach + lengths[edge]
                if key < best[other]:
                    best[other], place, size = key, size + 1, size + 1
                    while place > 1 and keys[place >> 1] > key:
                        keys[place], queued[place] = keys[place >> 1], queued[place >> 1]
                        place >>= 1
                    keys[place], queued[place] = key, other


@kernel
def extend_paths(links: Csr, known: np.ndarray, start: int, stop: int, out: np.ndarray) -> None:
    """Set out[start:stop] to the shortest paths that take one link, and then a known path."""
    indptr, indices, lengths = links
    for row in range(start, stop):
        best = out[row]
        for vertex in range(best.size):
            best[vertex] = np.inf
        for link in range(indptr[row], indptr[row + 1]):
            paths, length = known[indices[link]], lengths[link]
            for vertex in range(best.size):
                path = paths[vertex] + length
                best[vertex] = path if path < best[vertex] else best[vertex]
