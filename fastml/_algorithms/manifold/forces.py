"""The forces on the points of a t-SNE map, from a tree or from all pairs."""

from typing import Any

import numpy as np

from fastml._algorithms.latent.products import cached_spans
from fastml._algorithms.neighbors.tree import build_tree
from fastml._kernels.common.csr import Csr
from fastml._kernels.manifold import tsne as kernels
from fastml._runtime.pool import checkpoint, run_blocks

_LEAF_SIZE = 16
_LOOSEST = 1.3  # leaves that have grown more overlap so much that a new tree is cheaper
_NO_WEIGHTS = np.empty(0, np.float32)


class Forces:
    """Pulls along sparse links and pushes from every point of a map, on the rows of a table.

    Tables are float32, with a last column to spare. After `measure`, that of `pull` holds each
    row's stiffness, and that of `push` its sum of kernel values.
    """

    def __init__(self, links: Any, n_dimensions: int, angle: float) -> None:
        self.links, self.freedom, self._angle = links, max(n_dimensions - 1, 1), float(angle)
        self.pull, self.push = (table_of(np.zeros((links.shape[0], n_dimensions))) for _ in "ab")
        padded = np.pad(links.indices.astype(np.int32, copy=False), (0, kernels.GROUP))
        self._padded_links = Csr(links.indptr, padded, links.data)
        self._solid = True if n_dimensions == 3 else None

    def regroup(self, sources: np.ndarray, *, together: bool = True) -> None:
        """Build the tree. `together` says that the rows are the sources, and may share walks."""
        if self.freedom > 2:
            return
        _, rows, nodes, _ = build_tree(sources[:, : 3 if self._solid else 2].copy(), _LEAF_SIZE)
        n_rows = len(self.pull)
        boxes, centres = (np.empty((len(nodes), size), np.float32) for size in (8, 4))
        after = np.empty(len(nodes), np.int32)
        self._cells = kernels.Cells(nodes, rows, np.empty_like(sources), boxes, centres, after)
        self._leaves, self._together = np.flatnonzero(nodes[:, 2] == 0), together
        self._first_looseness = self._measure_cells(sources)
        if together:
            is_split = (nodes[:, 1] - nodes[:, 0] > kernels.GROUP) & (nodes[:, 2] > 0)
            self._rows = rows
            self._edges = np.sort(np.append(nodes[nodes[is_split, 2], 0], [0, n_rows]))
        else:
            self._rows, self._edges = np.arange(n_rows, dtype=np.int32), np.arange(n_rows + 1)

    def _measure_cells(self, sources: np.ndarray) -> float:
        """Update the cells, and return the leaves' sizes over the whole map's."""
        kernels.measure_cells(sources, self._cells)
        squares = self._cells.centres[:, 3]
        return float(np.sqrt(squares[self._leaves]).sum() / (np.sqrt(squares[0]) or 1))

    def measure(
        self, sources: np.ndarray, table: np.ndarray, weights: np.ndarray = _NO_WEIGHTS
    ) -> None:
        """Set `pull` and `push`, and in `weights`, if given, the kernel value of each link."""
        if self.freedom > 2:
            self._measure_pairs(sources, table, weights)
            return
        if self._measure_cells(sources) > _LOOSEST * self._first_looseness:
            self.regroup(sources, together=self._together)
        links, rows, n_groups = self._padded_links, self._rows, len(self._edges) - 1

        def measure_groups(start: int, stop: int) -> None:
            edges, scratch = self._edges[start : stop + 1], np.empty((4, kernels.GROUP), np.float32)
            walk = rows, edges, self._angle, self._solid, scratch
            kernels.repel(self._cells, table, *walk, self.push)
            own = edges[0], edges[-1]  # as many rows, but in the order in which links are stored
            kernels.attract(links, sources, table, *own, self._solid, weights, self.pull)

        n_seen = min(len(sources), 100 / max(self._angle, 1e-3) ** 2)
        run_blocks(measure_groups, n_groups, 2 * n_seen + 0.15 * len(links.data) / n_groups)

    def _measure_pairs(self, sources: np.ndarray, table: np.ndarray, weights: np.ndarray) -> None:
        """Do the work of `measure` in any number of dimensions."""
        from scipy.spatial.distance import cdist

        for start, stop in cached_spans(0, len(table), len(sources)):
            checkpoint()
            rows, links = table[start:stop], self.links[start:stop]
            near = 1 / (1 + cdist(rows, sources, "sqeuclidean") / self.freedom)
            values, pulls = near ** ((self.freedom + 1) / 2), links.toarray() * near
            for out, forces in (self.pull, pulls), (self.push, -values * near):
                out[start:stop] = forces @ sources - forces.sum(axis=1)[:, None] * rows
            self.pull[start:stop, -1], self.push[start:stop, -1] = pulls.sum(1), values.sum(1)
            if weights.size:
                weights[slice(*self.links.indptr[[start, stop]])] = values[links.tocoo().coords]


def table_of(points: np.ndarray) -> np.ndarray:
    """Return points as a table: float32, padded with zeros to three columns and one more."""
    table = np.zeros((len(points), max(points.shape[1], 3) + 1), np.float32)
    table[:, : points.shape[1]] = points
    return table
