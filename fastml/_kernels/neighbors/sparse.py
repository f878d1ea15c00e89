"""Reduced Minkowski distances between sparse rows, and the columns and norms that they need."""

import numpy as np

from fastml._kernels.common.csr import Csr
from fastml._runtime.jit import inline, kernel

# A distance below this share of the two rows' norms has lost digits, and is measured afresh.
_CANCELLED = 1e-3


@inline
def _term(gap: float, p: float, power: float | None) -> float:
    if power is not None:
        return abs(gap) ** power
    return gap * gap if p == 2 else abs(gap)


@inline
def _merge(a: Csr, i: int, b: Csr, j: int, p: float, power: float | None, unit: float) -> float:
    """Return the reduced distance from a[i] to b[j] in some unit, summed as a dense scan does."""
    total, x, y = 0.0, np.intp(a.indptr[i]), np.intp(b.indptr[j])
    x_stop, y_stop = a.indptr[i + 1], b.indptr[j + 1]
    while x < x_stop or y < y_stop:
        in_a = x < x_stop and (y == y_stop or a.indices[x] <= b.indices[y])
        in_b = y < y_stop and (x == x_stop or b.indices[y] <= a.indices[x])
        gap = (a.data[x] if in_a else 0.0) - (b.data[y] if in_b else 0.0)
        gap = gap if power is None else gap / unit
        total = max(total, abs(gap)) if p == np.inf else total + _term(gap, p, power)
        x, y = x + in_a, y + in_b
    return total


@kernel
def count_columns(indices: np.ndarray, counts: np.ndarray) -> None:
    """Add to counts[c] how many of the indices are c."""
    for entry in range(indices.size):
        counts[indices[entry]] += 1


@kernel
def place_columns(counts: np.ndarray, indptr: np.ndarray) -> None:
    """Turn counts[part, c] into where that part's entries of column c begin, and fill `indptr`."""
    total = indptr[0] = 0
    for column in range(counts.shape[1]):
        for part in range(counts.shape[0]):
            counts[part, column], total = total, total + counts[part, column]
        indptr[column + 1] = total


@kernel
def fill_columns(
    points: Csr,
    start: int,
    stop: int,
    places: np.ndarray,
    columns: Csr,
    p: float,
    power: float | None,
    norms: np.ndarray,
) -> None:
    """Move each entry of points[start:stop] to its column's next place, and set their norms."""
    for row in range(start, stop):
        norm = 0.0
        for entry in range(points.indptr[row], points.indptr[row + 1]):
            column, x = points.indices[entry], points.data[entry]
            place = places[column]
            columns.indices[place], columns.data[place], places[column] = row, x, place + 1
            norm += _term(x, p, power)
        norms[row] = norm


@kernel
def measure_sparse(
    queries: Csr,
    are_unit: bool,
    first: int,
    points: Csr,
    point_norms: np.ndarray,
    columns: Csr,
    p: float,
    power: float | None,
    is_reduced: bool,
    out: np.ndarray,
) -> None:
    """Set out[i, j] to the reduced distance from queries[first + i] to points[j].

    Two rows that share no column lie the sum of their reduced norms apart, so only shared columns
    need a visit. `columns`, the transpose of `points`, lists them. `power` repeats p unless that
    is 1, 2 or infinity: left in the code, its slow routine would run for those too.
    If the queries `are_unit`, their norms are taken to be exactly one.
    Unless `is_reduced`, distances are whole, and gaps are taken as shares of the greatest.
    """
    for i in range(out.shape[0]):
        query, row = first + i, out[i]
        if not is_reduced:
            for j in range(row.size):
                row[j] = peak = _merge(queries, query, points, j, np.inf, power, 1.0)
                if power is not None and 0 < peak < np.inf:
                    row[j] *= _merge(queries, query, points, j, p, power, peak) ** (1 / p)
            continue
        for j in range(row.size):
            row[j] = 0.0
        norm = 0.0
        for entry in range(queries.indptr[query], queries.indptr[query + 1]):
            column, x = queries.indices[entry], queries.data[entry]
            start, stop = columns.indptr[column], columns.indptr[column + 1]
            own = _term(x, p, power)
            norm += own
            if p == 2:
                for other in range(start, stop):
                    row[columns.indices[other]] -= 2 * x * columns.data[other]
            else:
                for other in range(start, stop):
                    y = columns.data[other]
                    row[columns.indices[other]] += _term(x - y, p, power) - own - _term(y, p, power)
        norm, n_cancelled = 1.0 if are_unit else norm, 0
        for j in range(row.size):
            row[j] += norm + point_norms[j]
            n_cancelled += not row[j] > _CANCELLED * (norm + point_norms[j])
        for j in range(row.size if n_cancelled else 0):
            if not row[j] > _CANCELLED * (norm + point_norms[j]):
                row[j] = _merge(queries, query, points, j, p, power, 1.0)
