"""Turning an adjacency matrix into a graph that kernels can trust."""

from functools import partial
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

from fastml._algorithms.graph.blocks import over_rows
from fastml._kernels.common.csr import Csr
from fastml._kernels.graph.adjacency import asymmetry, copy_nonzeros, survey_entries
from fastml._runtime.memory import require_memory
from fastml._runtime.pool import run_blocks

_INFINITY_BITS = int(np.float64(np.inf).view(np.uint64))
BYTES_PER_DENSE_ENTRY = 48  # the matrix, its sparse copy, and the eigensolver's copies


class Graph(NamedTuple):
    """Finite non-negative weights, and the greatest of them.

    `edges` has an int64 `indptr` and int32 `indices`, in any order and perhaps repeated.
    """

    edges: Csr
    heaviest: float

    @property
    def n_vertices(self) -> int:
        """How many vertices there are."""
        return len(self.edges.indptr) - 1

    def matrix(self) -> sparse.csr_array:
        """Return the adjacency matrix."""
        indptr, indices, weights = self.edges
        return sparse.csr_array((weights, indices, indptr), shape=(self.n_vertices,) * 2)


def plain_graph(matrix: Any, directed: bool) -> Graph | None:
    """Return the graph of an unchecked matrix if it is CSR with nothing to mend or complain of."""
    if not sparse.issparse(matrix) or matrix.format != "csr" or matrix.dtype.kind not in "biuf":
        return None
    n, indptr = matrix.shape[0], matrix.indptr
    if matrix.shape != (n, n) or not 0 < n < 2**31 or indptr.shape != (n + 1,) or indptr[0] != 0:
        return None
    if not matrix.indices.shape == matrix.data.shape == (indptr[-1],):
        return None
    if matrix.indices.dtype != np.int32 or (indptr[1:] < indptr[:-1]).any():
        return None
    graph = _surveyed(_edges(matrix))
    return graph if graph and (directed or _is_symmetric(graph)) else None


def graph_of(matrix: Any, name: str, directed: bool = False) -> Graph:
    """Return the graph of a checked float64 array or CSR matrix, or say why it has none."""
    if matrix.shape[0] != matrix.shape[1]:
        raise ValueError(
            f"{name} must be square, with a row and a column for each vertex; got the shape "
            f"{matrix.shape}. For rows of features, build an affinity matrix first."
        )
    graph = _surveyed(_edges(matrix))
    if graph is None:
        if matrix.min() < 0:
            raise ValueError(
                f"Negative values in data passed as {name}: edge weights must be non-negative. "
                "Clip them at zero, or turn scores into similarities with np.exp."
            )
        return graph_of(abs(matrix), name, directed)  # it held a negative zero
    if directed or _is_symmetric(graph):
        return graph
    half = matrix / 2
    mean = half + half.T
    if (abs(matrix - mean) - 1e-4 * mean).max() > 1e-12 * graph.heaviest:  # more than rounding
        raise ValueError(
            f"{name} must be symmetric. To ignore the directions of its edges, pass (A + A.T) / 2."
        )
    return Graph(_edges(mean), graph.heaviest)


def _edges(matrix: Any) -> Csr:
    if sparse.issparse(matrix):
        parts = (matrix.indptr, np.int64), (matrix.indices, np.int32), (matrix.data, np.float64)
        return Csr(*(np.require(part, dtype, ("C", "A")) for part, dtype in parts))
    n = len(matrix)
    counts = run_blocks(lambda i, j: np.count_nonzero(matrix[i:j], axis=1), n, n)
    indptr = np.concatenate([[0], *counts]).cumsum()
    require_memory(
        BYTES_PER_DENSE_ENTRY * int(indptr[-1]),
        f"A dense graph of {n:,} vertices",
        "Keep only each vertex's heaviest edges, in a sparse matrix.",
    )
    edges = Csr(indptr, np.empty(indptr[-1], np.int32), np.empty(indptr[-1]))
    run_blocks(partial(copy_nonzeros, matrix, edges), n, n)
    return edges


def _surveyed(edges: Csr) -> Graph | None:
    """Return the graph, unless an index or a weight is out of range."""
    survey = partial(survey_entries, edges.indices, edges.data.view(np.uint64))
    index, bits = map(max, zip(*run_blocks(survey, edges.data.size, 0.2), strict=True))
    if index >= len(edges.indptr) - 1 or bits >= _INFINITY_BITS:
        return None
    return Graph(edges, float(np.uint64(bits).view(np.float64)))


def _is_symmetric(graph: Graph) -> bool:
    indptr, indices, weights = graph.edges
    hashes = over_rows(indptr, 0.7, asymmetry, indptr, indices, weights.view(np.uint64))
    return sum(hashes) % 2**64 == 0
