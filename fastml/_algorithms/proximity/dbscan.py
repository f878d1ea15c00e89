"""DBSCAN (Ester, Kriegel, Sander and Xu, 1996) in linear memory.

Find the core rows, unite those within eps of each other, then label the rest. Clusters are
numbered by their first core row, and a border row joins the lowest that reaches it, so the answer
depends on no order of visits.
"""

from collections.abc import Callable, Iterator
from contextlib import suppress
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

from fastml._algorithms.neighbors import Index, Metric, build_index, count_within, within
from fastml._algorithms.neighbors.extremes import for_radii
from fastml._algorithms.neighbors.queries import batches
from fastml._algorithms.proximity.walks import FEW_FEATURES, POWERS, summary_of, tree_of, walk
from fastml._ext.search import reduced_radii
from fastml._kernels.proximity.dbscan import UNKNOWN, label_borders, link_cores, weigh_balls
from fastml._kernels.proximity.sets import number_sets, unite_pairs

_KEPT_PAIRS = 1 << 22
_KEPT_PAIRS_PER_ROW = 32

Pairs = Iterator[tuple[np.ndarray, np.ndarray]]  # batches of rows, and a neighbour of each


class Clusters(NamedTuple):
    """Each row's cluster, -1 for noise, and the core rows."""

    labels: np.ndarray
    cores: np.ndarray


def dbscan(
    X: Any, metric: Metric, eps: float, min_weight: float, weights: np.ndarray, leaf_size: int
) -> Clusters:
    """Cluster checked rows. A row of weight zero is never a core."""
    if metric.name == "precomputed" and sparse.issparse(X):
        X = _with_diagonal(X)
    can_walk = metric.p in POWERS
    index = build_index(
        X, metric, leaf_size=leaf_size, tree=can_walk and X.shape[1] <= FEW_FEATURES
    )
    if (
        can_walk
        and index.nodes is not None
        and for_radii(index, None, np.full(1, eps, float)) is index
    ):
        return _by_tree(index, eps, min_weight, weights)
    return _by_lists(X, index, eps, min_weight, weights)


def _with_diagonal(graph: Any) -> Any:
    """Return a graph of distances in which each row is its own neighbour."""
    graph, own = graph.tocoo(), np.arange(graph.shape[0])
    places = np.append(graph.row, own), np.append(graph.col, own)
    return sparse.csr_array((np.append(graph.data, np.zeros(own.size)), places), graph.shape)


def _numbered(parents: np.ndarray, cores: np.ndarray) -> np.ndarray:
    labels = np.full(parents.size, -1, np.intp)
    number_sets(parents, cores, labels)
    return labels


def _by_tree(index: Index, eps: float, min_weight: float, weights: np.ndarray) -> Clusters:
    tree, limit = tree_of(index), reduced_radii(index.metric, np.array([eps]))[0]
    everyone, rows = np.arange(weights.size, dtype=np.int32), index.rows.astype(np.intp)
    weights, masses = weights[rows], np.empty(weights.size)
    enough = min_weight if weights.min() >= 0 else np.inf
    summary = summary_of(tree, weights)
    reach = enough / abs(weights).mean()
    walk(weigh_balls, everyone, tree, limit, weights, summary, enough, masses, reach=reach)
    is_core = (masses >= min_weight) & (weights != 0)

    parents, delegates = everyone.copy(), np.full(len(tree.nodes), UNKNOWN, np.int32)
    walk(link_cores, np.flatnonzero(is_core), tree, limit, is_core, parents, delegates)
    places = np.empty_like(rows)
    places[rows] = everyone
    cores = np.flatnonzero(is_core[places])
    labels = _numbered(parents, places[cores])

    core_labels = np.where(is_core, labels, np.inf)
    summary = summary_of(tree, core_labels)
    others = np.flatnonzero(~is_core)
    walk(label_borders, others, tree, limit, core_labels, summary, labels, reach=reach)
    return Clusters(labels[places], cores)


class _TooMany(Exception):
    """The neighbourhoods would not fit in linear memory."""


def _pair_lister(X: Any, index: Index, eps: float) -> tuple[np.ndarray, Callable[..., Pairs]]:
    """Return the size of each neighbourhood, and a function that yields those of marked rows.

    Small neighbourhoods are searched for once. Others are searched again, a batch at a time.
    """
    n_rows = X.shape[0]

    def allow(n_entries: int) -> None:
        if n_entries > max(_KEPT_PAIRS, _KEPT_PAIRS_PER_ROW * n_rows):
            raise _TooMany

    def look_up(is_wanted: np.ndarray) -> Pairs:
        yield np.flatnonzero(is_wanted).repeat(counts[is_wanted]), kept[is_wanted.repeat(counts)]

    def search(is_wanted: np.ndarray) -> Pairs:
        rows = np.flatnonzero(is_wanted)
        for part in batches(counts[rows] + (1 if sparse.issparse(X) else X.shape[1] // 4)):
            found = within(index, X[rows[part]], eps)
            yield rows[part].repeat(np.diff(found.edges)), found.rows

    with suppress(_TooMany):
        _, kept, edges = within(index, None, eps, include_self=True, allow=allow)
        return (counts := np.diff(edges)), look_up
    return (counts := count_within(index, None, eps)), search


def _by_lists(X: Any, index: Index, eps: float, min_weight: float, weights: np.ndarray) -> Clusters:
    """Serve any index, by listing neighbourhoods."""
    n_rows, (counts, pairs_of) = weights.size, _pair_lister(X, index, eps)
    masses = counts * weights
    if (weights != weights[0]).any():
        masses = np.zeros(n_rows)
        for rows, neighbors in pairs_of(counts > 0):
            masses += np.bincount(rows, weights[neighbors], n_rows)
    is_core = (masses >= min_weight) & (weights != 0)
    cores, parents = np.flatnonzero(is_core), np.arange(n_rows, dtype=np.int32)
    is_border = np.zeros(n_rows, bool)
    for rows, neighbors in pairs_of(is_core):
        is_link = is_core[neighbors]
        unite_pairs(parents, rows[is_link], neighbors[is_link])
        is_border[neighbors[~is_link]] = True

    labels = _numbered(parents, cores)
    labels[is_border] = n_rows
    # A given matrix may list a pair one way only, and then the core's list decides.
    from_cores = index.metric.name == "precomputed"
    for pair in pairs_of(is_core if from_cores else is_border):
        sources, targets = pair if from_cores else pair[::-1]
        is_reached = is_core[sources] & is_border[targets]
        np.minimum.at(labels, targets[is_reached], labels[sources[is_reached]])
    labels[labels == n_rows] = -1
    return Clusters(labels, cores)
