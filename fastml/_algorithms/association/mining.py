"""Mines frequent itemsets into a tree, and rules from that tree."""

import math
import threading
from collections.abc import Iterator
from functools import partial
from typing import Any

import numpy as np

from fastml._kernels.association import eclat
from fastml._kernels.association.rules import ItemsetTree, find_rules
from fastml._kernels.common.csr import csr_parts
from fastml._runtime.memory import aligned_empty, require_int32, require_memory
from fastml._runtime.pool import checkpoint, per_thread, run_blocks

_CHUNK = 1 << 16
_PEAK_BYTES = 80  # for each itemset or rule, while the result is put together
# All subsets of a frequent itemset are frequent, so one of this length is sure to be refused.
_LONGEST = 40


class _Output:
    """Counts what all threads have found, and stops them once it cannot be kept."""

    def __init__(self, what: str, advice: str) -> None:
        self._what, self._advice = what, advice
        self._total, self._lock = 0, threading.Lock()

    def add(self, size: int, foreseen: int = 0) -> None:
        with self._lock:
            self._total += size
            total = max(self._total, foreseen)
        require_memory(total * _PEAK_BYTES, f"Keeping {total:,} or more {self._what}", self._advice)
        require_int32(total + 2, f"or more {self._what}")


def mine_itemsets(
    baskets: Any, min_count: int, max_length: int | None
) -> tuple[ItemsetTree, np.ndarray]:
    """Return the frequent itemsets of a CSR or CSC matrix, and the column of each item."""
    if baskets.format == "csc":
        counts = np.diff(baskets.indptr).astype(np.int64)
    else:
        counts = np.bincount(baskets.indices, minlength=baskets.shape[1])
    frequent = np.flatnonzero(counts >= min_count)
    columns = frequent[counts[frequent].argsort(kind="stable")]
    by_item = baskets[:, columns].tocsc()
    by_basket = by_item.tocsr()  # which sorts each basket
    rows, holders = csr_parts(by_basket), csr_parts(by_item)
    sizes = np.diff(rows.indptr).astype(np.float64)
    height = int(min(max_length or _LONGEST, _LONGEST, max(sizes.max(), 1)))
    own_search = per_thread(partial(_new_search, counts[columns], height))
    own_chunk = per_thread(partial(np.empty, (4, _CHUNK), np.int32))
    output = _Output("itemsets", "Raise min_support, or set max_length.")

    def mine(start: int, stop: int) -> list[np.ndarray]:
        search, chunk, pieces = own_search(), own_chunk(), []
        search.cursor[:] = start, 0
        while search.cursor[0] < stop:
            checkpoint()
            size = eclat.search_itemsets(rows, holders, stop, min_count, search, chunk)
            output.add(size, foreseen=2 ** int(chunk[eclat.LENGTH, :size].max()) - 1)
            pieces.append(chunk[:, :size].copy())
        return pieces

    item_ns = 10_000 + np.square(sizes).sum() / max(len(columns), 1)
    root = np.array([[0], [baskets.shape[0]], [0], [len(columns)]], np.int32)
    blocks = run_blocks(mine, len(columns), item_ns)
    return _tree(np.hstack([root, *(piece for pieces in blocks for piece in pieces)])), columns


def _new_search(counts: np.ndarray, height: int) -> eclat.Search:
    n_items = len(counts)
    n_words = -(-counts // (64 * eclat.WORDS)) * eclat.WORDS
    # Later items are no rarer than the first, so this is about one bit for each entry of the data.
    all_words = int((n_words * np.arange(n_items, 0, -1)).max(initial=0))
    return eclat.Search(
        cursor=np.zeros(2, np.int64),
        tally=np.zeros(n_items, np.int32),
        slot_items=np.empty(n_items, np.int32),
        bitsets=aligned_empty((all_words,), np.uint64),
        prefixes=aligned_empty((height, int(n_words.max(initial=0))), np.uint64),
        child_slots=np.empty((height, n_items), np.int32),
        child_counts=np.empty((height, n_items), np.int32),
        n_children=np.empty(height, np.int64),
        n_visited=np.empty(height, np.int64),
    )


def _tree(preorder: np.ndarray) -> ItemsetTree:
    order = preorder[eclat.LENGTH].astype(np.uint8).argsort(kind="stable")
    n_children = preorder[eclat.N_CHILDREN].take(order)
    first_child = np.cumsum(np.concatenate([np.ones(1, np.int32), n_children]), dtype=np.int32)
    n_children[0] += 1  # the root stands as its own parent
    parents = np.arange(len(order), dtype=np.int32).repeat(n_children)
    items, counts = (preorder[row].take(order) for row in (eclat.ITEM, eclat.COUNT))
    return ItemsetTree(items, counts, parents, first_child)


def _levels(tree: ItemsetTree) -> Iterator[range]:
    """Yield the nodes of one item, then those of two, and so on."""
    start = 1
    while start < len(tree.items):
        yield range(start, start := int(tree.first_child[start]))


def itemset_members(tree: ItemsetTree, nodes: np.ndarray) -> Iterator[np.ndarray]:
    """Yield the items of sorted nodes, as one matrix for each length with a row for each node."""
    for length, level in enumerate(_levels(tree), 1):
        ancestors = nodes[slice(*nodes.searchsorted([level.start, level.stop]))]
        members = np.empty((len(ancestors), length), np.int32)
        for position in range(length):
            members[:, position], ancestors = tree.items[ancestors], tree.parents[ancestors]
        yield members


def mine_rules(tree: ItemsetTree, min_confidence: float) -> np.ndarray:
    """Return the nodes of each confident rule's itemset, antecedent and consequent, as 3 rows."""
    output = _Output("rules", "Raise min_confidence, or mine fewer or shorter itemsets.")

    def mine(length: int, level: range, start: int, stop: int) -> np.ndarray:
        nodes, members = level[start:stop], np.empty(length, np.int32)
        find = partial(find_rules, tree, nodes.start, nodes.stop, min_confidence, members)
        rules = np.empty((3, min(len(nodes) << length, 4 * _CHUNK)), np.int32)
        output.add(n_rules := find(rules))
        if n_rules > rules.shape[1]:
            find(rules := np.empty((3, n_rules), np.int32))
        return rules[:, :n_rules].copy()

    pieces = [np.empty((3, 0), np.int32)]
    for length, level in enumerate(_levels(tree), 1):
        pieces += run_blocks(partial(mine, length, level), len(level), 4 * length * 2**length)
    return np.hstack(pieces)


def least_count(min_support: float, n_baskets: int) -> int:
    """Return the least count whose support, divided as it is reported, reaches `min_support`."""
    count = max(math.floor(min_support * n_baskets), 1)
    return count + (count / n_baskets < min_support)
