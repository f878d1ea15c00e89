"""Frequent itemsets and association rules."""

from fastml.association._mining import association_rules, frequent_itemsets

__all__ = ["association_rules", "frequent_itemsets"]
