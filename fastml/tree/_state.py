"""Checking stored trees before a kernel follows them."""

from typing import Any

import numpy as np

from fastml._algorithms.tree.nodes import node_numbers
from fastml._algorithms.tree.problem import CLASS_CRITERIA
from fastml._algorithms.tree.store import Trees, detailed_splits
from fastml._protocol.state import require, require_array, require_indices
from fastml._protocol.trees import COUNTS

_TARGET_CRITERIA = "squared_error", "absolute_error", "poisson"


def require_trees(trees: Any, n_features: int, widths: tuple[int, ...], has_classes: bool) -> None:
    """Require well-formed trees that read so many features and have outputs of these widths."""
    require(type(trees) is Trees, "the trees are fastml's")
    require(trees.n_features == n_features and trees.widths == widths, "the trees fit the model")
    require(all(type(n) is int and n > 0 for n in (trees.n_features, *trees.widths)), "sizes count")
    require(trees.criterion in (CLASS_CRITERIA if has_classes else _TARGET_CRITERIA), "a criterion")
    require_array("offsets", trees.offsets, np.int64, None, 4)
    offsets = trees.offsets
    is_rising = len(trees) > 0 and not offsets[0].any() and (offsets[1:] >= offsets[:-1]).all()
    require(is_rising, "offsets rise from 0")
    n_splits, n_entries, n_details, n_fine = offsets[-1].tolist()
    n_leaves = n_splits + len(trees)
    require_array("links", trees.links, np.int32, n_splits, 3)
    require_array("thresholds", trees.thresholds, np.float64, n_splits)
    require_array("details", trees.details, np.float64, n_details)
    require_array("fine", trees.fine, np.int32, n_fine)
    require_indices("fine", trees.fine, 0, n_features)
    require_array("sizes", trees.sizes, COUNTS, n_leaves)
    require_array("weights", trees.weights, (*COUNTS, np.float64), n_leaves)
    if trees.inner is not None:
        require_array("inner", trees.inner, np.float64, n_splits, 1 + sum(widths))
    if trees.inner is not None or trees.impurities is not None or not has_classes:
        require_array("impurities", trees.impurities, np.float64, n_leaves)
    if has_classes:
        require(trees.values is None, "a classifier's leaves have no targets")
        _require_classes(trees, n_leaves, n_entries)
    else:
        require(trees.ends is trees.classes is trees.shares is None, "leaves have no classes")
        require_array("values", trees.values, np.float64, n_leaves, len(widths))
    node_numbers(trees)
    _require_tests(trees)


def _require_classes(trees: Any, n_leaves: int, n_entries: int) -> None:
    require_array("ends", trees.ends, np.int32, n_leaves)
    require_array("classes", trees.classes, np.uint16, n_entries)
    require_array("shares", trees.shares, np.float64, n_entries)
    require_indices("classes", trees.classes, 0, sum(trees.widths))
    firsts, ends = trees.first_leaves, trees.ends
    is_rising = ends[1:] >= ends[:-1]
    is_rising[firsts[1:-1] - 1] = True
    is_whole = np.array_equal(ends[firsts[1:] - 1], np.diff(trees.offsets[:, 1]))
    require(is_whole and is_rising.all() and ends.min() >= 0, "leaves divide their tree's classes")


def _require_tests(trees: Trees) -> None:
    features, splits = trees.links[:, 0] >> 2, detailed_splits(trees)
    is_plane = features[splits] == -1
    features[splits[is_plane]] = 0
    require_indices("the features", features, 0, trees.n_features)
    owners = trees.offsets[:, 0].searchsorted(splits, "right")
    stops, places = trees.offsets[owners, 2], trees.thresholds[splits]
    require((places >= 0).all() and (places < 2**53).all(), "records have a place")
    begins = trees.offsets[owners - 1, 2] + places.astype(np.int64)
    require((begins < stops).all(), "records begin within their tree's details")
    counts = trees.details[begins]
    require((counts >= 1).all() and (counts < 2**31).all(), "records have a length")
    counts = counts.astype(np.int64)
    require((begins + np.where(is_plane, 2 * counts + 1, counts) < stops).all(), "records end")
    for begin, count in zip(begins[is_plane], counts[is_plane], strict=True):
        require_indices("terms", trees.details[begin + 2 :: 2][:count], 0, trees.n_features)
