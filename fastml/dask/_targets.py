"""Checks of y a block at a time, and the classes of all the blocks."""

from typing import NamedTuple

import numpy as np

from fastml._algorithms.blockwise.passes import Block
from fastml._protocol.batches import labels_among
from fastml._protocol.targets import check_labels, check_targets


class Tally(NamedTuple):
    """Sorted labels, and the weight of the rows that have each."""

    classes: np.ndarray
    totals: np.ndarray


def tally(block: Block) -> Tally:
    """Return the tally of one block."""
    classes, codes = check_labels(block.y, len(block.weights))
    return Tally(classes, np.bincount(codes, block.weights))


def merge_tallies(parts: list[Tally]) -> Tally:
    """Return the tally of all the rows behind `parts`."""
    labels, totals = map(np.concatenate, zip(*parts, strict=True))
    classes, codes = np.unique(labels, return_inverse=True)
    return Tally(classes, np.bincount(codes, totals))


def with_codes(block: Block, classes: np.ndarray, factors: np.ndarray | None = None) -> Block:
    """Turn labels into places in `classes`, and multiply the weights by a factor for each."""
    codes = labels_among(block.y, len(block.weights), classes).codes
    weights = block.weights if factors is None else block.weights * factors[codes]
    return block._replace(y=codes, weights=weights)


def with_targets(block: Block) -> Block:
    """Check y as numbers, in one column or several."""
    return block._replace(y=check_targets(block.y, len(block.weights), multi_output=True))
