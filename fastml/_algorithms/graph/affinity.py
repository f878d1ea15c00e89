"""Building a graph on rows of features."""

from collections.abc import Callable
from typing import Any

import numpy as np
from scipy import sparse

from fastml._algorithms.gram import Kernel, gram
from fastml._algorithms.graph.adjacency import BYTES_PER_DENSE_ENTRY, Graph, graph_of
from fastml._algorithms.neighbors import Metric, build_index, nearest
from fastml._runtime.memory import require_memory


def affinity_graph(
    X: Any, affinity: str | Kernel | Callable[[Any], Any], n_neighbors: int
) -> tuple[Any, Graph]:
    """Return the affinity matrix of checked rows, and its graph.

    A callable takes X, and returns a checked matrix, which may be sparse.
    """
    if isinstance(affinity, Kernel):
        require_dense_memory(X.shape[0], BYTES_PER_DENSE_ENTRY, 'affinity="nearest_neighbors"')
        values = gram(affinity, X)
        diagonal, matrix = values.diagonal(), values.matrix()  # the first refuses an overflow
        np.fill_diagonal(matrix, diagonal)
        return matrix, graph_of(matrix, "the affinity matrix", directed=affinity.name == "rbf")
    if callable(affinity):
        matrix = affinity(X)
        if matrix.shape[0] != X.shape[0]:
            raise ValueError(
                f"affinity must return a row for each of the {X.shape[0]} rows of X; got the shape "
                f"{matrix.shape}."
            )
        return matrix, graph_of(matrix, "the affinity matrix")
    if affinity == "precomputed":
        matrix = X.astype(np.float64, copy=False)
        return matrix, graph_of(matrix, "X")
    metric = Metric() if affinity == "nearest_neighbors" else Metric("precomputed")
    if metric.name == "precomputed" and (X.shape[0] != X.shape[1] or X.min() < 0):
        raise ValueError(
            "Negative values in data, or a matrix that is not square, cannot be the distances "
            f"that affinity={affinity!r} takes. For rows of features, use 'nearest_neighbors'."
        )
    found = nearest(build_index(X, metric), None, int(n_neighbors), include_self=True)
    half = links_to(np.sort(found.rows), X.shape[0], 0.5)
    matrix = half + half.T
    return matrix, graph_of(matrix, "the affinity matrix", directed=True)


def links_to(columns: np.ndarray, n_columns: int, weight: float) -> sparse.csr_array:
    """Return the matrix that has `weight` in each row's given columns."""
    index_type = np.int32 if columns.size < 2**31 else np.int64
    indptr = np.arange(0, columns.size + 1, columns.shape[1], dtype=index_type)
    parts = np.full(columns.size, weight), columns.ravel().astype(index_type), indptr
    return sparse.csr_array(parts, shape=(len(columns), n_columns))


def require_dense_memory(n_rows: int, bytes_per_entry: int, sparse_option: str) -> None:
    """Refuse to work on a dense affinity matrix that cannot fit."""
    what = f"A dense affinity matrix of {n_rows:,} rows"
    require_memory(bytes_per_entry * n_rows**2, what, f"Use {sparse_option}, which is sparse.")
