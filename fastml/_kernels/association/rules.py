"""Association rules, read off the tree of frequent itemsets."""

from typing import NamedTuple

import numpy as np

from fastml._runtime.jit import inline, kernel


class ItemsetTree(NamedTuple):
    """Node 0 is the empty set, and any other is its parent plus one later item.

    Nodes are ordered by length, then by their items. So the children of node n are
    range(first_child[n], first_child[n + 1]), sorted by item.
    """

    items: np.ndarray
    counts: np.ndarray
    parents: np.ndarray
    first_child: np.ndarray


@kernel
def find_rules(
    tree: ItemsetTree,
    start: int,
    stop: int,
    min_confidence: float,
    members: np.ndarray,
    rules: np.ndarray,
) -> int:
    """Count the confident rules that split the itemsets start:stop, each as long as `members`.

    As many as fit go into the columns of `rules`, as nodes: itemset, antecedent, consequent.
    Moving an item to the consequent never raises confidence, so only confident consequents grow.
    """
    length = members.size
    everything = (1 << length) - 1
    n_rules = 0
    for itemset in range(start, stop):
        node = itemset
        for position in range(length - 1, -1, -1):
            members[position], node = tree.items[node], tree.parents[node]
        consequent = position = 0  # a mask over the members, and the next to try in it
        while position < length or consequent:
            if position == length:  # take back the last member added, and go on after it
                while not consequent >> (position - 1) & 1:
                    position -= 1
                consequent ^= 1 << (position - 1)
                continue
            grown = consequent | 1 << position
            position += 1
            antecedent = _subset(tree, members, everything ^ grown)
            if antecedent and tree.counts[itemset] / tree.counts[antecedent] >= min_confidence:
                consequent = grown
                if n_rules < rules.shape[1]:
                    rules[0, n_rules], rules[1, n_rules] = itemset, antecedent
                    rules[2, n_rules] = _subset(tree, members, consequent)
                n_rules += 1
    return n_rules


@inline
def _subset(tree: ItemsetTree, members: np.ndarray, mask: int) -> int:
    """Return the node of the masked members. Any subset of a frequent itemset has one."""
    node = 0
    for position in range(members.size):
        if mask >> position & 1:
            node, span = tree.first_child[node], tree.first_child[node + 1] - tree.first_child[node]
            while span > 1:
                half = span >> 1
                node += half * (tree.items[node + half] <= members[position])
                span -= half
    return node
