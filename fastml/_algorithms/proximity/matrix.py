"""Linkage on the matrix of all distances, of which half is stored."""

import numpy as np

from fastml._algorithms.neighbors import Index, Metric, build_index, nearest, scan
from fastml._algorithms.proximity.steps import merge_all, padded, scans_per_call
from fastml._kernels.common.simd import LANES
from fastml._kernels.proximity.matrix import AHEAD, CENTROID, Matrix, fill_rows, merge_entries
from fastml._runtime.memory import require_memory
from fastml._runtime.pool import run_blocks

_BAND = 32  # rows measured together, or more if they are short
_BAND_ENTRIES = 1 << 14
_CACHED_ROWS = 1500  # the matrix of no more is quick to read in any order
_CHEAP_FEATURES = 64  # with more, measuring the rows costs more than merging them


def matrix_edges(distances: Index | np.ndarray, n_rows: int, method: int) -> np.ndarray:
    """Return the merges of an index's rows, or of those that a condensed matrix describes.

    For CENTROID and WARD, the heights and any given distances are squares.
    """
    require_memory(
        4 * n_rows**2,
        f"The matrix of distances between {n_rows:,} rows",
        "The 'single', 'ward' and 'centroid' linkages of rows need no matrix, and nor does "
        "AgglomerativeClustering with a connectivity graph.",
    )
    if not isinstance(distances, Index) or distances.metric.name == "precomputed":
        return _merges(distances, n_rows, method, pair_ns=1)
    metric, points = distances.metric, distances.points
    pair_ns = 1 + 0.06 * points.shape[1]
    if n_rows <= _CACHED_ROWS or points.shape[1] > _CHEAP_FEATURES:
        return _merges(distances, n_rows, method, pair_ns)
    # Rows that will merge early go first: their columns are short, and the dead stay out of scans.
    gaps = nearest(build_index(points, Metric(p=metric.p)), None, 1).distances
    order = gaps[:, 0].argsort(kind="stable")
    edges = _merges(Index(metric, points[order]), n_rows, method, pair_ns)
    edges[:, :2] = order[edges[:, :2].astype(np.intp)]
    return edges


def _merges(distances: Index | np.ndarray, n_rows: int, method: int, pair_ns: float) -> np.ndarray:
    n_pairs, rows = n_rows * (n_rows - 1) // 2, np.arange(n_rows)
    matrix = Matrix(
        values=np.zeros(n_pairs + LANES),
        offsets=rows * (2 * n_rows - rows - 3) // 2 - 1,
        sizes=padded(np.ones(n_rows, np.int32), 0),
        keys=np.full(n_rows + LANES, np.inf),
        nearest=np.zeros(n_rows, np.int32),
        alive=padded(rows.astype(np.int32), n_rows - 1, AHEAD + 1),
    )

    def fill(start: int, stop: int) -> None:
        for first in range(start, stop, height):
            _fill_band(matrix, distances, method, first, min(first + height, stop))

    height = max(_BAND, _BAND_ENTRIES // n_rows)
    run_blocks(fill, n_rows - 1, item_ns=n_rows * pair_ns, multiple_of=height)
    return merge_all(merge_entries, matrix, method, n_rows, scans_per_call(4 * n_rows))


def _fill_band(
    matrix: Matrix, distances: Index | np.ndarray, method: int, first: int, last: int
) -> None:
    if isinstance(distances, np.ndarray):
        starts = matrix.offsets[first:last] + np.arange(first + 1, last + 1)
        fill_rows(matrix, first, last, distances, starts)
        return
    points, is_given = distances.points, distances.metric.name == "precomputed"
    later = Index(distances.metric, points[first:, first:] if is_given else points[first:])

    def keep(part: slice, block: np.ndarray) -> None:
        block = scan.finished(later, block) if method < CENTROID else block
        starts = part.start + 1 + np.arange(len(block)) * (block.shape[1] + 1)
        fill_rows(matrix, first + part.start, first + part.stop, block.ravel(), starts)

    scan.map_blocks(later, later.points[: last - first], keep)
