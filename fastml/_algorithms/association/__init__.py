"""Drivers that mine frequent itemsets and association rules."""
