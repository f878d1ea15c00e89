"""Counting frequent itemsets and the rules among them."""
