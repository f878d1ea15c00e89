"""Recommending items to users."""

from fastml.recommend._factorization import MatrixFactorization
from fastml.recommend._item_to_item import ItemToItem

__all__ = ["ItemToItem", "MatrixFactorization"]
