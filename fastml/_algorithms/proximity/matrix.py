"""Linkage on the matrix of all distances, of which half is stored."""

import numpy as np

from fastml._algorithms.neighbors import Index, scan
from fastml._algorithms.proximity.steps import merge_all, padded, scans_per_call
from fastml._kernels.common.simd import LANES
from fastml._kernels.proximity.matrix import AHEAD, Matrix, find_nearest, merge_entries
from fastml._runtime.memory import require_memory
from fastml._runtime.pool import run_blocks

_BAND = 32  # rows measured together


def matrix_edges(distances: Index | np.ndarray, n_rows: int, method: int) -> np.ndarray:
    """Return the merges of an index's rows, or of those that a condensed matrix describes."""
    n_pairs = n_rows * (n_rows - 1) // 2
    require_memory(
        8 * n_pairs,
        f"The matrix of distances between {n_rows:,} rows",
        "The 'single', 'ward' and 'centroid' linkages of rows need no matrix, and nor does "
        "AgglomerativeClustering with a connectivity graph.",
    )
    rows = np.arange(n_rows)
    matrix = Matrix(
        values=np.zeros(n_pairs + LANES),
        offsets=rows * (2 * n_rows - rows - 3) // 2 - 1,
        sizes=padded(np.ones(n_rows, np.int32), 0),
        keys=np.full(n_rows + LANES, np.inf),
        nearest=np.zeros(n_rows, np.int32),
        alive=padded(rows.astype(np.int32), n_rows - 1, AHEAD + 1),
    )

    def fill(start: int, stop: int) -> None:
        for first in range(start, stop, _BAND):
            last = min(first + _BAND, stop)
            _fill_band(matrix, distances, first, last)
            find_nearest(matrix, n_rows, first, last)

    pair_ns = 1.0
    if isinstance(distances, Index) and distances.metric.name != "precomputed":
        pair_ns += distances.points.shape[1] * (0.06 if distances.metric.is_vectorized else 6)
    run_blocks(fill, n_rows - 1, item_ns=n_rows * pair_ns, multiple_of=_BAND)
    return merge_all(merge_entries, matrix, method, n_rows, scans_per_call(4 * n_rows))


def _fill_band(matrix: Matrix, distances: Index | np.ndarray, first: int, last: int) -> None:
    values, offsets, n_rows = matrix.values, matrix.offsets, matrix.offsets.size
    if isinstance(distances, np.ndarray):
        band = slice(offsets[first] + first + 1, offsets[last - 1] + n_rows)
        values[band] = distances[band]
        return

    def keep(part: slice, block: np.ndarray) -> None:
        for row, tail in enumerate(block, first + part.start):
            values[offsets[row] + row + 1 : offsets[row] + n_rows] = tail[row + 1 - first :]

    metric, points = distances.metric, distances.points
    if metric.name == "precomputed":
        keep(slice(0, None), points[first:last, first:])
    else:
        later = Index(metric, points[first:])
        scan.map_blocks(
            later, points[first:last], lambda part, block: keep(part, scan.finished(later, block))
        )
