"""Sparse columns: a node's zeros become one entry a group, so a search costs only its non-zeros."""

from typing import Any, NamedTuple

import numpy as np

from fastml._kernels.common.csr import Csr
from fastml._kernels.tree.encode import extremes
from fastml._kernels.tree.records import Node, Work, as_int
from fastml._runtime.jit import inline

_SEARCH_COST = 24  # entries that can be tested in the time of one binary search
LISTING_COST = 3  # and in the time of listing one under its feature
_N_FOUND, _STAMP, _IS_LISTED = range(3)


class Sparse(NamedTuple):
    """A sparse X and one thread's scratch space for it."""

    by_row: Csr  # the data are codes, into levels that all columns share
    by_column: Csr
    zero: int  # the code of 0
    places: np.ndarray  # where each row is in the node; stale for other rows
    heads: np.ndarray  # (feature, 2): the last node that listed entries under it, and their first
    listed: np.ndarray  # (entry, 3): the place, the code, and the feature's next entry or -1
    totals: np.ndarray  # (group, plane): the node's sums
    found: np.ndarray  # (entry, 2): the place and code of the last feature's non-zeros
    state: np.ndarray


@inline
def index_node(sparse: Sparse, work: Work, node: Node, n_drawn: int) -> None:
    """Prepare for searching a node. If that is cheap, list its entries under their features."""
    indptr, indices, codes = sparse.by_row
    heads, listed, n_entries = sparse.heads, sparse.listed, 0
    for group in range(node.n_groups):
        for plane in range(work.planes.shape[0]):
            total = 0.0
            for j in range(work.edges[0, group], work.edges[0, group + 1]):
                total += work.planes[plane, j]
            sparse.totals[group, plane] = total
    for j in range(node.size):
        row = work.rows[j]
        sparse.places[row] = j
        n_entries += indptr[row + 1] - indptr[row]
    is_cheap = LISTING_COST * n_entries < n_drawn * (indices.size / heads.shape[0])
    is_listed = sparse.state[_IS_LISTED] = is_cheap & (n_entries < listed.shape[0])
    stamp = sparse.state[_STAMP] = sparse.state[_STAMP] + 1
    for j in range(node.size * is_listed - 1, -1, -1):
        row = work.rows[j]
        for entry in range(indptr[row], indptr[row + 1]):
            feature, n_entries = indices[entry], n_entries - 1
            listed[n_entries, 0], listed[n_entries, 1] = j, codes[entry]
            listed[n_entries, 2] = heads[feature, 1] if heads[feature, 0] == stamp else -1
            heads[feature, 0], heads[feature, 1] = stamp, n_entries


@inline
def _find_entries(sparse: Sparse, work: Work, node: Node, feature: int) -> int:
    """List a column's entries within the node, in the node's order, and return how many."""
    found, n_found = sparse.found, 0
    if sparse.state[_IS_LISTED]:
        link = sparse.heads[feature, 1] if sparse.heads[feature, 0] == sparse.state[_STAMP] else -1
        while link >= 0:
            found[n_found, 0], found[n_found, 1] = sparse.listed[link, 0], sparse.listed[link, 1]
            link, n_found = sparse.listed[link, 2], n_found + 1
        return n_found
    indptr, holders, codes = sparse.by_column
    begin, end = indptr[feature], indptr[feature + 1]
    if end - begin < _SEARCH_COST * node.size:
        for entry in range(begin, end):
            place = min(sparse.places[holders[entry]], node.size - 1)
            found[n_found, 0], found[n_found, 1] = place, codes[entry]
            n_found += work.rows[place] == holders[entry]
        return n_found
    for place in range(node.size):
        row, entry, span = work.rows[place], as_int(begin), as_int(end - begin)
        while span > 1:
            half = span >> 1
            entry += half * (holders[entry + half] <= row)
            span -= half
        found[n_found, 0], found[n_found, 1] = place, codes[entry]
        n_found += holders[entry] == row
    return n_found


@inline
def gather_sparse(
    sparse: Sparse, work: Work, node: Node, feature: int, medians: Any
) -> tuple[int, int, int]:
    """Lay out a feature for searching; return its view, and its lowest and highest code."""
    n_found = sparse.state[_N_FOUND] = _find_entries(sparse, work, node, feature)
    if n_found == 0:
        return 0, 0, 0
    codes, planes, found = work.codes, work.planes, sparse.found
    end = work.edges[1, 0] = node.size
    last = 0
    for group in range(node.n_groups):
        first = last
        while last < n_found and found[last, 0] < work.edges[0, group + 1]:
            codes[end + last - first] = found[last, 1]
            last += 1
        zeros = end + last - first
        for plane in range(planes.shape[0]):
            rest = sparse.totals[group, plane]
            for entry in range(first, last):
                amount = planes[plane, end + entry - first] = planes[plane, found[entry, 0]]
                rest -= amount
            planes[plane, zeros] = rest
        codes[zeros] = sparse.zero
        end = zeros + (last - first < work.edges[0, group + 1] - work.edges[0, group])
        work.edges[1, group + 1] = end
    low, high = extremes(codes, node.size, end, -1)
    if medians is not None:  # which do not come from sums
        spread_view(sparse, work, node)
    return 1, low, high


@inline
def spread_view(sparse: Sparse, work: Work, node: Node) -> None:
    """Write the last feature's code for every row of view 0."""
    for j in range(node.size):
        work.codes[j] = sparse.zero
    for entry in range(sparse.state[_N_FOUND]):
        work.codes[sparse.found[entry, 0]] = sparse.found[entry, 1]
