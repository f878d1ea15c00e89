"""Itemsets and rules by trying every subset."""

from itertools import combinations


def subsets(items, max_length):
    sizes = range(1, max_length + 1)
    return [frozenset(chosen) for size in sizes for chosen in combinations(items, size)]


def count_itemsets(table, min_count, max_length=None):
    n_items = table.shape[1]
    candidates = subsets(range(n_items), max_length or n_items)
    counts = {items: int(table[:, list(items)].all(axis=1).sum()) for items in candidates}
    return {items: count for items, count in counts.items() if count >= min_count}


def list_rules(counts, n_baskets, min_confidence):
    rules = {}
    for items, count in counts.items():
        for left in subsets(items, len(items) - 1):
            if (confidence := count / counts[left]) >= min_confidence:
                lift = count * n_baskets / (counts[left] * counts[items - left])
                rules[left, items - left] = count / n_baskets, confidence, lift
    return rules
