"""Reading parts of a matrix that is stored whole."""

import numpy as np

from fastml._kernels.common.tile import panel_width
from fastml._kernels.gram.chunk import CHUNK, Terms, add_terms
from fastml._runtime.jit import kernel


@kernel
def stored_matrix(
    matrix: np.ndarray, rows: np.ndarray, columns: np.ndarray, out: np.ndarray
) -> None:
    """Set `out` to matrix[rows][:, columns]."""
    for position in range(rows.size):
        row = rows[position]
        for k in range(columns.size):
            out[position, k] = matrix[row, columns[k]]


@kernel
def stored_product(
    matrix: np.ndarray,
    rows: np.ndarray,
    columns: np.ndarray,
    chunk: np.ndarray,
    terms: Terms,
    out: np.ndarray,
    first_column: int,
) -> None:
    """Add each row's sums to its column of `out`, which has room for whole panels."""
    width = panel_width(chunk)
    for at in range(0, rows.size, width):
        for group in range(terms.outputs.shape[0]):
            for first in range(terms.starts[group], terms.starts[group + 1], CHUNK):
                stop = min(first + CHUNK, terms.starts[group + 1])
                for lane in range(min(width, rows.size - at)):
                    row = rows[at + lane]
                    for source in range(first, stop):
                        chunk[source - first, lane] = matrix[row, columns[source]]
                add_terms(terms, group, first, stop, chunk, out, first_column + at)
