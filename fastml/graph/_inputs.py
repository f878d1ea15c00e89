"""Checks of the graph functions' arguments."""

from typing import Any

import numpy as np

from fastml._algorithms.graph.adjacency import Graph, as_graph, plain_graph
from fastml._protocol.inputs import FLOAT64, check_matrix, check_vector


def check_graph(A: Any, *, directed: bool = False) -> Graph:
    """Return the graph of an adjacency matrix."""
    return plain_graph(A, directed) or as_graph(
        check_matrix(A, "A", dtypes=FLOAT64, accept_sparse=True), "A", directed
    )


def check_amounts(values: Any, name: str, n_vertices: int, least_positive: int) -> np.ndarray:
    """Return a non-negative number for each vertex; ones for None."""
    if values is None:
        values = np.ones(n_vertices)
    elif isinstance(values, np.matrix):  # the row sums of a SciPy sparse matrix
        values = values.A1
    values = check_vector(values, name, n_vertices)
    if values.min() < 0:
        raise ValueError(f"{name} must be non-negative. Clip it at zero, or pass None for ones.")
    if (n_positive := np.count_nonzero(values)) < least_positive:
        raise ValueError(
            f"At least {least_positive} of the vertices must have positive {name}; "
            f"got {n_positive} among {n_vertices}."
        )
    return values
