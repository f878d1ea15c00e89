"""Dealing rows into pools that one worker can hold, each a fair sample of all the blocks."""

from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

from fastml._algorithms.blockwise.passes import Block

_ENOUGH_ROWS = 1 << 17  # small blocks still give pools of this size
_FEW_ROWS = 256  # so few are not shared out
_LEAST_POOLS = 8
_GOLDEN = (5**0.5 - 1) / 2


class Hand(NamedTuple):
    """Some rows on their way to a pool."""

    X: Any
    y: np.ndarray
    weights: np.ndarray


def plan_pools(sizes: np.ndarray, n_draws: int | None, n_trees: int) -> tuple[int, float]:
    """Return how many pools to make, and the share of the rows in each.

    Only the blocks' sizes decide, so that a forest does not depend on the cluster.
    """
    n_rows = int(sizes.sum())
    size = max(n_draws or 0, sizes.max(), min(n_rows // 2, _ENOUGH_ROWS), _FEW_ROWS)
    return min(max(-(-n_rows // int(size)), _LEAST_POOLS), n_trees), min(size / n_rows, 1.0)


def deal(block: Block, firsts: np.ndarray, n_pools: int, share: float, seed: int) -> list[Hand]:
    """Return a block's rows for each pool. `firsts` counts the rows before each block.

    Rows of non-zero weight are shuffled and spread evenly round a circle, and each pool takes an
    arc. Every row is in some pool if the arcs are long enough to meet.
    """
    rows = np.random.default_rng([seed, block.number]).permutation(np.flatnonzero(block.weights))
    turns = (firsts[block.number] + np.arange(len(rows))) * _GOLDEN % 1
    order = turns.argsort()
    rows, turns = np.tile(rows[order], 2), np.concatenate([turns[order], turns[order] + 1])
    begins = np.arange(n_pools) / n_pools
    arcs = zip(turns.searchsorted(begins), turns.searchsorted(begins + share), strict=True)
    hands = (np.sort(rows[start:stop]) for start, stop in arcs)
    return [Hand(block.X[hand], block.y[hand], block.weights[hand]) for hand in hands]


def gather(hands: list[Hand]) -> Hand:
    """Return the rows of several hands as one."""
    X, y, weights = zip(*hands, strict=True)
    rows = sparse.vstack(X, "csr") if sparse.issparse(X[0]) else np.concatenate(X)
    return Hand(rows, np.concatenate(y), np.concatenate(weights))


def gather_each(deals: list[list[Hand]]) -> list[Hand]:
    """Join the deals of several blocks, pool by pool."""
    return [gather(list(hands)) for hands in zip(*deals, strict=True)]
