"""Depth-first search for frequent itemsets on bitsets (Eclat; Zaki, 2000).

Items are numbered from the rarest, and an itemset grows only by later items. By the a priori
property P + a + b can be frequent only if P + a and P + b are, so an itemset's candidates are its
later siblings. Below a first item only the baskets that hold it matter, so the bitsets are built
anew over those alone, which keeps them short however sparse the data.
"""

from typing import NamedTuple

import numpy as np

from fastml._kernels.common import simd
from fastml._kernels.common.csr import Csr
from fastml._runtime.jit import inline, kernel

WORDS = 8  # a bitset is a whole number of vectors of this many uint64
ITEM, COUNT, LENGTH, N_CHILDREN = range(4)  # the rows of the output
_BUDGET = 20_000_000  # words and entries that one call may read


class Search(NamedTuple):
    """A search that can be resumed. Row d of a stack is about the current itemset of d + 1 items.

    A slot numbers an item among those that are frequent together with the first.
    """

    cursor: np.ndarray  # the first item, and the stacks' height
    tally: np.ndarray  # zeros, one for each item
    slot_items: np.ndarray
    bitsets: np.ndarray  # one for each slot, end to end
    prefixes: np.ndarray  # stack: the baskets that hold the itemset
    child_slots: np.ndarray  # stack: its frequent extensions,
    child_counts: np.ndarray  # their counts,
    n_children: np.ndarray  # how many there are,
    n_visited: np.ndarray  # and how many have been searched


@kernel
def search_itemsets(
    baskets: Csr, holders: Csr, stop: int, min_count: int, search: Search, found: np.ndarray
) -> int:
    """Write itemsets to `found` in preorder, and return how many.

    `holders` lists each item's baskets. Call again until the cursor reaches the first item `stop`.
    No itemset is longer than the stacks are high.
    """
    first, height = search.cursor[0], search.cursor[1]
    max_length = search.n_children.size
    n_found = work = 0
    while first < stop and n_found < found.shape[1] and work < _BUDGET:
        n_holders = holders.indptr[first + 1] - holders.indptr[first]
        n_words = (n_holders + 64 * WORDS - 1) // (64 * WORDS) * WORDS
        n_children = 0
        if height == 0:
            found[ITEM, n_found], found[COUNT, n_found] = first, n_holders
            if max_length > 1:
                n_children, n_read = _count_pairs(baskets, holders, first, min_count, search)
                work += 4 * n_read
            if max_length > 2 and n_children > 1:
                _build_bitsets(baskets, holders, first, n_children, n_words, search)
        else:
            child = search.n_visited[height - 1]
            search.n_visited[height - 1] += 1
            found[ITEM, n_found] = search.slot_items[search.child_slots[height - 1, child]]
            found[COUNT, n_found] = search.child_counts[height - 1, child]
            n_candidates = search.n_children[height - 1] - child - 1
            if height + 1 < max_length and n_candidates > 0:
                n_children = _count_extensions(height, child, n_words, min_count, search)
                work += n_candidates * n_words
        found[LENGTH, n_found], found[N_CHILDREN, n_found] = height + 1, n_children
        n_found += 1

        search.n_children[height], search.n_visited[height] = n_children, 0
        height += 1
        while height > 0 and search.n_visited[height - 1] == search.n_children[height - 1]:
            height -= 1
        first += height == 0
    search.cursor[0], search.cursor[1] = first, height
    return n_found


@inline
def _count_pairs(
    baskets: Csr, holders: Csr, first: int, min_count: int, search: Search
) -> tuple[int, int]:
    """Give a slot to each later item that is frequent with `first`; return slots and reads."""
    tally = search.tally
    n_read = tally.size - first
    for holder in range(holders.indptr[first], holders.indptr[first + 1]):
        entry = last = baskets.indptr[holders.indices[holder] + 1] - 1
        while baskets.indices[entry] != first:
            tally[baskets.indices[entry]] += 1
            entry -= 1
        n_read += last - entry + 1
    n_slots = 0
    for item in range(first + 1, tally.size):
        if tally[item] >= min_count:
            search.slot_items[n_slots] = item
            search.child_slots[0, n_slots], search.child_counts[0, n_slots] = n_slots, tally[item]
            n_slots += 1
        tally[item] = 0
    return n_slots, n_read


@inline
def _build_bitsets(
    baskets: Csr, holders: Csr, first: int, n_slots: int, n_words: int, search: Search
) -> None:
    """Set bit h of a slot's bitset if its item is in the h-th basket that holds `first`."""
    bitsets, bitset_of = search.bitsets, search.tally
    for word in range((n_slots + 1) * n_words):
        bitsets[word] = 0
    for word in range(n_words):
        search.prefixes[0, word] = ~np.uint64(0)
    # Bitset 0 takes the bits of the items that have no slot, which spares a branch.
    for slot in range(n_slots):
        bitset_of[search.slot_items[slot]] = slot + 1
    for h in range(holders.indptr[first + 1] - holders.indptr[first]):
        entry = baskets.indptr[holders.indices[holders.indptr[first] + h] + 1] - 1
        bit = np.uint64(1) << np.uint64(h & 63)
        while baskets.indices[entry] != first:
            bitsets[bitset_of[baskets.indices[entry]] * n_words + (h >> 6)] |= bit
            entry -= 1
    for slot in range(n_slots):
        bitset_of[search.slot_items[slot]] = 0


@inline
def _count_extensions(height: int, child: int, n_words: int, min_count: int, search: Search) -> int:
    """Push a child of the top itemset with its frequent extensions, and return their number."""
    bitsets, prefixes, slots = search.bitsets, search.prefixes, search.child_slots
    start = (slots[height - 1, child] + 1) * n_words
    for word in range(0, n_words, WORDS):
        parent = simd.load(prefixes, (height - 1, word), WORDS)
        simd.store(prefixes, (height, word), parent & simd.load(bitsets, start + word, WORDS))
    n_children = 0
    for sibling in range(child + 1, search.n_children[height - 1]):
        slot = slots[height - 1, sibling]
        counts = simd.splat(np.uint64(0), WORDS)
        for word in range(0, n_words, WORDS):
            bits = simd.load(bitsets, (slot + 1) * n_words + word, WORDS)
            counts += simd.popcount(bits & simd.load(prefixes, (height, word), WORDS))
        count = simd.reduce_sum(simd.convert(counts, np.int64))
        slots[height, n_children], search.child_counts[height, n_children] = slot, count
        n_children += count >= min_count
    return n_children
