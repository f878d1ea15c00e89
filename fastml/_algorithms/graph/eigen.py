"""The lowest eigenvectors of L v = value M v on any graph: the one solver behind the family."""

from itertools import pairwise

import numpy as np

from fastml._algorithms.graph.adjacency import Graph
from fastml._algorithms.graph.blocks import in_turn
from fastml._algorithms.graph.dense import dense_pairs
from fastml._algorithms.graph.iteration import iterate
from fastml._algorithms.graph.multilevel import empty_level, weight_matrix
from fastml._algorithms.graph.spectrum import Eigenpairs
from fastml._kernels.graph.levels import BATCH, FREE, NEGLIGIBLE, Level, lay_out
from fastml._runtime.blas import single_threaded_blas

TOLERANCE = 1e-7
_TIGHTEST = 1e-12
NOT_CONVERGED = (
    "the eigenvectors did not reach their tolerance. Loosen it, or drop the lightest edges."
)


@single_threaded_blas()
def lowest_eigenpairs(
    graph: Graph, masses: np.ndarray | None, count: int, tol: float | str = "auto"
) -> Eigenpairs:
    """Return the first `count` pairs, the constant vector included.

    `masses` has at least `count` positive elements. None stands for `degree_masses`. Each
    vector's largest element is positive.
    """
    tol = TOLERANCE if isinstance(tol, str) else max(tol, _TIGHTEST)
    n, unit = graph.n_vertices, graph.heaviest or 1.0
    level, order, starts = _laid_out(graph, unit)
    if masses is None:
        mass_unit = unit
        level.masses[:] = _filled_degrees(level)
    else:
        mass_unit = masses.max()
        level.masses[:] = masses[order] / mass_unit

    # A component without mass has no eigenvector of its own.
    sizes, totals = np.diff(starts, append=n), np.add.reduceat(level.masses, starts)
    ranking = np.argsort(-totals, kind="stable")[: np.count_nonzero(totals)]
    n_null = min(count, len(ranking))
    values, vectors = np.zeros(count), np.zeros((count, n))
    vectors[:n_null] = _contrasts(totals, ranking, n_null).repeat(sizes, axis=1)

    found, converged = [], True
    for component in ranking if count > n_null else ():
        rows = slice(starts[component], starts[component] + sizes[component])
        if n_wanted := min(count - n_null, int(np.count_nonzero(level.masses[rows])) - 1):
            pairs = _connected_pairs(_component(level, rows), n_wanted, tol)
            converged &= pairs.converged
            found += [(*pair, rows) for pair in zip(pairs.values, pairs.vectors.T, strict=True)]
    found.sort(key=lambda pair: pair[0])
    for place, (value, vector, rows) in zip(range(n_null, count), found, strict=False):
        values[place], vectors[place, rows] = value, vector

    result = np.empty((n, count))
    for column, vector in zip(result.T, vectors, strict=True):
        sign = 1 if vector.max() >= -vector.min() else -1
        column[order] = vector * (sign / np.sqrt(mass_unit))
    return Eigenpairs(values * (unit / float(mass_unit)), result, converged)


def degree_masses(graph: Graph) -> np.ndarray:
    """Return the degrees without loops, in which an isolated vertex gets the mean."""
    unit, masses = graph.heaviest or 1.0, np.empty(graph.n_vertices)
    level, order, _ = _laid_out(graph, unit)
    masses[order] = _filled_degrees(level) * unit
    return masses


def count_components(graph: Graph) -> int:
    """Return the number of components, without the edges that are too light to count."""
    return len(_laid_out(graph, graph.heaviest or 1.0)[2])


def _filled_degrees(level: Level) -> np.ndarray:
    return np.where(level.degrees > 0, level.degrees, level.degrees.mean() or 1)


def _laid_out(graph: Graph, unit: float) -> tuple[Level, np.ndarray, np.ndarray]:
    """Return the graph in a new order, that order, and where each component starts in it."""
    n, n_edges = graph.n_vertices, len(graph.edges.indices)
    level, progress = empty_level(n, n_edges), (0, 0)
    order, rank, is_root = np.empty(n + 1, np.int32), np.full(n, FREE, np.int32), np.zeros(n, bool)
    for rows in in_turn(n, n_edges):
        progress = lay_out(graph.edges, unit, level, order, rank, is_root, *progress, *rows)
    return level, order[:n], np.flatnonzero(is_root)


def _contrasts(totals: np.ndarray, ranking: np.ndarray, count: int) -> np.ndarray:
    """Return null vectors, by component: a constant, then each heaviest against all lighter."""
    remaining = totals[ranking][::-1].cumsum()[::-1]
    contrasts = np.zeros((count, len(totals)))
    contrasts[0] = remaining[0] ** -0.5
    for place, (both, rest) in enumerate(pairwise(remaining[:count])):
        own = totals[ranking[place]]
        contrasts[place + 1, ranking[place]] = -np.sqrt(rest / both) / np.sqrt(own)
        contrasts[place + 1, ranking[place + 1 :]] = np.sqrt(own / both) / np.sqrt(rest)
    return contrasts


def _component(level: Level, rows: slice) -> Level:
    """Return one component, with no mass so small that dividing by it overflows."""
    masses = np.maximum(level.masses[rows], NEGLIGIBLE * level.masses[rows].max())
    first, last = level.indptr[rows.start], level.indptr[rows.stop]
    indices = level.indices[first : last + BATCH]
    if len(masses) < len(level.masses):
        indices = indices - np.int32(rows.start)
    indices[-BATCH:] = 0
    return Level(
        level.indptr[rows.start : rows.stop + 1] - first,
        level.splits[rows] - first,
        indices,
        level.weights[first : last + BATCH],
        level.degrees[rows],
        masses,
    )


def _connected_pairs(level: Level, n_wanted: int, tol: float) -> Eigenpairs:
    pairs = dense_pairs(level, n_wanted, tol)
    if pairs is None or not _is_orthonormal(pairs.vectors, level.masses):
        pairs = iterate(level, n_wanted, tol)
        if not _is_orthonormal(pairs.vectors, level.masses):
            pairs = pairs._replace(converged=False)
    _mend_faint_vertices(level, pairs)
    return pairs


def _is_orthonormal(vectors: np.ndarray, masses: np.ndarray) -> bool:
    """Return whether the vectors are, to each other and to the constant one."""
    weighed = vectors.T * masses
    errors = weighed @ vectors - np.eye(len(weighed)), weighed.sum(axis=1) / masses.sum() ** 0.5
    return all(abs(error).max() < 1e-6 for error in errors)


def _mend_faint_vertices(level: Level, pairs: Eigenpairs) -> None:
    """Recompute, from their neighbours, the elements that weigh too little for any norm to see.

    An outlier's affinities may be 1e-40, and an error of 1e-16 in its weighted element would
    otherwise throw it far from every other vertex.
    """
    values, vectors, _ = pairs
    faint = np.flatnonzero(
        (level.masses < 1e-5 * level.masses.mean()) & (level.degrees < 1e-5 * level.degrees.mean())
    )
    faint = faint[level.masses[faint] * (vectors[faint] ** 2).sum(axis=1) < 1e-8]
    if not faint.size:
        return
    degrees, rows = level.degrees[faint, None], weight_matrix(level)[faint]
    # A sharp kernel leaves each vertex few edges that count beside its degree.
    rows.data *= rows.data > 1e-15 * degrees.repeat(np.diff(rows.indptr))
    rows.eliminate_zeros()
    pivots = degrees - level.masses[faint, None] * values
    before, reach = vectors[faint], abs(np.delete(vectors, faint, axis=0)).max(axis=0)

    def error(sums: np.ndarray) -> np.ndarray:
        return abs((sums - pivots * vectors[faint]) / degrees).max(axis=0)

    first_error = error(rows @ vectors)
    vectors[faint] = np.where(abs(before) < 2 * reach, before, 0)
    with np.errstate(all="ignore"):  # a column on which these sweeps diverge is put back
        sums = rows @ vectors
        for _ in range(100):
            vectors[faint] = sums / pivots
            if (error(sums := rows @ vectors) <= 1e-9 * reach).all():
                break
        vectors[faint] = np.where(error(sums) < first_error, vectors[faint], before)
