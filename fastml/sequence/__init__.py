"""Comparing and modelling sequences of characters or other tokens."""

from fastml.sequence._alignment import (
    all_pairs,
    edit_distance,
    local_alignment,
    longest_common_subsequence,
)
from fastml.sequence._markov import MarkovChain

__all__ = [
    "MarkovChain",
    "all_pairs",
    "edit_distance",
    "local_alignment",
    "longest_common_subsequence",
]
