"""Quantile regression forests (Meinshausen, 2006), over the rows that each tree was grown on."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

from fastml._algorithms.tree.builder import Batch
from fastml._algorithms.tree.predict import leaf_numbers
from fastml._algorithms.tree.store import Trees, compact, offsets_of, ranges
from fastml._runtime.pool import run_blocks

_ROUNDING = 1e-9  # a share of the weight this close to a quantile reaches it


class Members(NamedTuple):
    """The training rows in each leaf whose value does not say all about them."""

    counts: np.ndarray  # of each leaf's members
    rows: np.ndarray  # leaf after leaf; a row that was drawn twice is here twice
    targets: np.ndarray  # (row, output)
    weights: np.ndarray  # of each row; empty if all are 1


def members_of(trees: Trees, batch: Batch, weights: np.ndarray) -> Members:
    """Return the members of a batch's trees, without their targets. Whole weights are draws."""
    assert trees.impurities is not None
    # A leaf's value may have been moved to keep a constraint.
    is_mixed = (trees.impurities != 0) | (batch.limits is not None)
    sizes = trees.sizes.astype(np.int64)
    leaves = np.flatnonzero(is_mixed)
    owners = trees.first_leaves.searchsorted(leaves, "right") - 1
    starts = (
        offsets_of(sizes)[leaves] - offsets_of(batch.n_held)[owners] + owners * weights.shape[1]
    )
    rows, counts = batch.growth.rows[ranges(starts, sizes[leaves])], trees.sizes
    if weights.dtype.kind == "i":
        rows, counts = rows.repeat(weights[owners.repeat(sizes[leaves]), rows]), trees.weights
    return Members(compact(counts * is_mixed), compact(rows), np.empty((0, 0)), np.empty(0))


def join_members(parts: Sequence[Members]) -> Members:
    """Return the members of trees that were grown on the same rows."""
    counts, rows, *_ = zip(*parts, strict=True)
    return parts[0]._replace(counts=np.concatenate(counts), rows=np.concatenate(rows))


def extend_members(earlier: Members, later: Members) -> Members:
    """Return the members of two forests, which may have been grown on different rows."""
    if np.array_equal(earlier.targets, later.targets) and np.array_equal(
        earlier.weights, later.weights
    ):
        return join_members([earlier, later])
    later = later._replace(rows=compact(later.rows.astype(np.int64) + len(earlier.targets)))
    weights = [m.weights if len(m.weights) else np.ones(len(m.targets)) for m in (earlier, later)]
    return join_members([earlier, later])._replace(
        targets=np.concatenate([earlier.targets, later.targets]),
        weights=np.concatenate(weights)
        if len(earlier.weights) + len(later.weights)
        else np.empty(0),
    )


def quantiles_of(trees: Trees, members: Members, X: Any, quantiles: np.ndarray) -> np.ndarray:
    """Return (row, quantile, output): the least target at which a row's chances reach each."""
    result = np.empty((X.shape[0], len(quantiles), len(trees.widths)))
    begins, firsts = offsets_of(members.counts), trees.first_leaves[:-1, None]
    leaf_size = 1 + float(members.counts @ members.counts.astype(float)) / max(len(members.rows), 1)

    def answer(start: int, stop: int) -> None:
        assert trees.values is not None
        leaves = (leaf_numbers(trees, X[start:stop]) + firsts).T.ravel()
        visited, visits = np.unique(leaves, return_inverse=True)
        reached = sparse.csr_array(
            (np.ones(len(leaves)), visits, np.arange(stop - start + 1) * len(trees))
        )
        counts = members.counts[visited].astype(np.int64)
        rows, sizes = members.rows[ranges(begins[visited], counts)], np.maximum(counts, 1)
        is_member, edges = (counts > 0).repeat(sizes), offsets_of(sizes)
        targets, shares = trees.values[visited].repeat(sizes, axis=0), np.ones(len(is_member))
        targets[is_member] = members.targets[rows]
        if len(members.weights):
            shares[is_member] = members.weights[rows]
        shares /= np.add.reduceat(shares, edges[:-1]).repeat(sizes) * len(trees)
        for output, column in enumerate(targets.T):
            levels, ranks = np.unique(column, return_inverse=True)
            chances = reached @ sparse.csr_array((shares, ranks, edges))
            result[start:stop, :, output] = levels[_first_reaching(chances, quantiles)]

    run_blocks(answer, X.shape[0], len(trees) * (100 + 20 * leaf_size))
    return result


def _first_reaching(chances: Any, quantiles: np.ndarray) -> np.ndarray:
    """Return for each row of a CSR matrix where its running sum reaches each quantile."""
    chances.sort_indices()
    running = np.append(0, chances.data.cumsum())
    first, stop = chances.indptr[:-1, None], chances.indptr[1:, None]
    wanted = running[first] + quantiles - _ROUNDING * (quantiles < 1) + (quantiles == 1)
    return chances.indices[(running.searchsorted(wanted) - 1).clip(first, stop - 1)]
