"""The check of an adjacency matrix."""

from typing import Any

from fastml._algorithms.graph.adjacency import Graph, graph_of, plain_graph
from fastml._protocol.inputs import FLOAT64, check_matrix


def check_graph(A: Any, *, directed: bool = False) -> Graph:
    """Return the graph of an adjacency matrix."""
    return plain_graph(A, directed) or graph_of(
        check_matrix(A, "A", dtypes=FLOAT64, accept_sparse=True), "A", directed
    )
