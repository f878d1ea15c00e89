"""What the spectral estimators share: rules, and checks of what users give."""

from collections.abc import Callable, Mapping
from typing import Any

import numpy as np
from scipy import sparse

from fastml._protocol.inputs import FLOAT64, check_matrix, check_vector
from fastml._protocol.parameters import CALLABLE, N_JOBS, RANDOM_STATE, Rule, one_of, real
from fastml._protocol.sparse import as_graph

PRECOMPUTED = "precomputed", "precomputed_nearest_neighbors"
AFFINITY = one_of("rbf", "nearest_neighbors", *PRECOMPUTED) | CALLABLE
SPECTRAL_RULES: Mapping[str, Rule] = {
    "eigen_solver": one_of("arpack", "lobpcg", "amg", None),
    "eigen_tol": real(0) | one_of("auto"),
    "random_state": RANDOM_STATE,
    "n_jobs": N_JOBS,
}


def checked_affinity(function: Callable[[Any], Any]) -> Callable[[Any], Any]:
    """Return `function` with its result checked as a float64 array or CSR matrix."""
    return lambda X: check_matrix(function(X), "affinity", dtypes=FLOAT64, accept_sparse=True)


def as_users_hold(matrix: Any, affinity: Any) -> Any:
    """Return a neighbour graph in the sparse class that scikit-learn would, and others as is."""
    if not sparse.issparse(matrix) or affinity == "precomputed" or callable(affinity):
        return matrix
    return as_graph(matrix.data, matrix.indices, matrix.indptr, matrix.shape[1])


def check_amounts(values: Any, name: str, n_vertices: int, least_positive: int) -> np.ndarray:
    """Return a non-negative number for each vertex; ones for None."""
    if values is None:
        values = np.ones(n_vertices)
    elif isinstance(values, np.matrix):  # the row sums of a SciPy sparse matrix
        values = values.A1
    values = check_vector(values, name, n_vertices)
    if values.min() < 0:
        raise ValueError(f"{name} must be non-negative. Clip the values at zero.")
    if (n_positive := np.count_nonzero(values)) < least_positive:
        raise ValueError(
            f"At least {least_positive} of the vertices must have positive {name}; "
            f"got {n_positive} among {n_vertices}."
        )
    return values
