"""A stored tree with every node spelt out, as people, pruning and scikit-learn's tools want it."""

from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from fastml._algorithms.tree.problem import CLASS_CRITERIA
from fastml._algorithms.tree.store import Trees, compact, listed_shares
from fastml._kernels.tree.nodes import add_down, add_up, find_falls, number_nodes
from fastml._kernels.tree.records import LEFT, RIGHT, TEST
from fastml._kernels.tree.walk import SPLITS


class Nodes(NamedTuple):
    """The nodes of one tree in preorder, so a split's left child is the next node."""

    right: np.ndarray  # -1 for a leaf
    tests: np.ndarray
    thresholds: np.ndarray
    sizes: np.ndarray
    weights: np.ndarray
    values: np.ndarray  # (node, width)
    impurities: np.ndarray


def node_numbers(trees: Trees) -> tuple[np.ndarray, np.ndarray]:
    """Return the node number of each split and of each leaf, within its tree."""
    splits, stack = np.empty((2, len(trees.links)), np.int64)
    leaves = np.empty(len(splits) + len(trees), np.int64)
    if not number_nodes(trees.links, trees.offsets[:, SPLITS].copy(), stack, splits, leaves):
        raise ValueError("expected that the links form trees")
    return splits, leaves


def right_children(tree: Trees, splits: np.ndarray, leaves: np.ndarray) -> np.ndarray:
    """Return each node's right child, or -1, given a single tree's `node_numbers`."""
    links, right = tree.links[:, RIGHT], np.full(len(splits) + len(leaves), -1)
    places = np.where(links > 0, links + np.arange(len(links)), links)  # ~leaf counts from the end
    right[splits] = np.concatenate([splits, leaves[::-1]])[places]
    return right


def summed_up(right: np.ndarray, amounts: np.ndarray) -> np.ndarray:
    """Return for each node the sum of `amounts` over its subtree, as float64."""
    sums = np.array(amounts, np.float64, order="C")
    add_up(right, sums.reshape(len(sums), -1))
    return sums


def summed_down(right: np.ndarray, amounts: np.ndarray) -> np.ndarray:
    """Return for each node the sum of whole `amounts` over its path from the root."""
    sums = amounts.astype(np.int64)
    add_down(right, sums)
    return sums


def depths(right: np.ndarray) -> np.ndarray:
    """Return how many splits lie above each node."""
    return summed_down(right, np.ones(len(right))) - 1


def expand(tree: Trees) -> Nodes:
    """Return the nodes of a single tree."""
    splits, leaves = node_numbers(tree)
    n_nodes = len(splits) + len(leaves)

    def spread(places: np.ndarray, array: Any, dtype: Any = np.float64) -> np.ndarray:
        spread = np.zeros((n_nodes, *array.shape[1:]), dtype)
        spread[places] = array
        return spread

    right = right_children(tree, splits, leaves)
    sizes = summed_up(right, spread(leaves, tree.sizes)).astype(np.int64)
    weights = summed_up(right, spread(leaves, tree.weights))
    values = spread(leaves, tree.values) if tree.ends is None else _shares_at(tree, leaves, n_nodes)
    impurities = np.zeros(n_nodes) if tree.impurities is None else spread(leaves, tree.impurities)
    if tree.inner is not None:
        impurities[splits], values[splits] = tree.inner[:, 0], tree.inner[:, 1:]
    else:
        with np.errstate(all="ignore"):  # the squares of huge targets are infinite
            mass = weights / weights[0]
            sums = values * mass[:, None]
            add_up(right, sums)
            np.divide(sums, mass[:, None], out=values, where=right[:, None] > 0)
            if tree.criterion in CLASS_CRITERIA:
                impurities = _class_impurities(values, tree)
            else:
                errors = impurities * mass
                for child in splits + 1, right[splits]:
                    errors[splits] += mass[child] * _distances(values[child], values[splits], tree)
                impurities[splits] = summed_up(right, errors)[splits] / mass[splits]
    tests, thresholds = (
        spread(splits, tree.links[:, TEST], np.int32),
        spread(splits, tree.thresholds),
    )
    return Nodes(right, tests, thresholds, sizes, weights, values, impurities)


def leaf_values(tree: Trees) -> np.ndarray:
    """Return the outputs, or the shares of all classes, of a single tree's leaves."""
    if tree.values is not None:
        return tree.values
    return _shares_at(tree, np.arange(len(tree.sizes)), len(tree.sizes))


def _shares_at(tree: Any, places: np.ndarray, n_lines: int) -> np.ndarray:
    """Return lines of zeros, with each leaf's shares of all classes in the line of its place."""
    shares = np.zeros((n_lines, width := sum(tree.widths)))
    firsts = (places * width).repeat(np.diff(tree.ends, prepend=0))
    shares.ravel()[firsts + tree.classes] = tree.shares
    return shares


def _times_log(factors: np.ndarray, ratios: np.ndarray) -> np.ndarray:
    return factors * np.log(ratios, where=factors > 0, out=np.zeros_like(ratios))


def _class_impurities(shares: np.ndarray, tree: Trees) -> np.ndarray:
    if tree.criterion == "gini":
        return np.einsum("ij,ij->i", shares, 1 - shares) / len(tree.widths)
    return abs(_times_log(shares, shares).sum(axis=1)) / (np.log(2) * len(tree.widths))


def _distances(child: np.ndarray, parent: np.ndarray, tree: Trees) -> np.ndarray:
    """Return what predicting the parent's means adds to a child's impurity."""
    if tree.criterion == "poisson":
        return (_times_log(child, child / parent) - child + parent).mean(axis=1)
    return ((child - parent) ** 2).mean(axis=1)


def compress(nodes: Nodes, like: Trees, is_cut: np.ndarray | None = None) -> Trees:
    """Return the stored form of `nodes`, where those marked `is_cut` become leaves."""
    is_split, is_kept = nodes.right > 0, np.ones(len(nodes.right), bool)
    if is_cut is not None:
        is_kept = summed_down(nodes.right, is_cut) == is_cut
        is_split = is_split & is_kept & ~is_cut
    splits, leaves = np.flatnonzero(is_split), np.flatnonzero(is_kept & ~is_split)
    numbers = np.zeros(len(is_split), np.int32)
    numbers[splits], numbers[leaves] = np.arange(len(splits)), ~np.arange(len(leaves))
    links = np.empty((len(splits), 3), np.int32)
    links[:, TEST] = nodes.tests[splits]
    for side, child in (LEFT, splits + 1), (RIGHT, nodes.right[splits]):
        links[:, side] = numbers[child] - is_split[child] * numbers[splits]

    values = nodes.values[leaves]
    contents = {"values": values} if like.values is not None else listed_shares(values)
    if like.inner is not None:
        contents["inner"] = np.column_stack([nodes.impurities[splits], nodes.values[splits]])
    if like.inner is not None or like.values is not None:
        contents["impurities"] = nodes.impurities[leaves]
    lengths = len(splits), len(contents.get("shares", ())), len(like.details), len(like.fine)
    return replace(
        like,
        offsets=np.array([(0, 0, 0, 0), lengths], np.int64),
        links=links,
        thresholds=nodes.thresholds[splits],
        sizes=compact(nodes.sizes[leaves]),
        weights=compact(nodes.weights[leaves]),
        **contents,
    )


def record_of(tree: Trees, nodes: Nodes, node: int) -> np.ndarray:
    """Return a categorical split's levels, or an oblique one's threshold and pairs of terms."""
    first = int(nodes.thresholds[node]) + 1
    size = int(tree.details[first - 1])
    return tree.details[first : first + (size if nodes.tests[node] >= 0 else 2 * size + 1)]


def impurity_falls(nodes: Nodes, n_features: int) -> tuple[np.ndarray, np.ndarray]:
    """Return how much each node lowers the tree's impurity, and the splits on each feature do."""
    falls, totals = np.zeros(len(nodes.right)), np.zeros(1 + n_features)
    find_falls(nodes.right, nodes.tests, nodes.weights, nodes.impurities, falls, totals)
    return falls, totals[1:]


def importances(tree: Trees, nodes: Nodes) -> np.ndarray:
    """Return the fall in impurity due to each feature. An oblique split's terms share it evenly."""
    falls, totals = impurity_falls(nodes, tree.n_features)
    for node in np.flatnonzero(nodes.tests < 0).tolist() if tree.details.size else ():
        terms = record_of(tree, nodes, node)[1::2].astype(np.intp)
        totals[terms] += falls[node] / len(terms)
    return totals


def normalised(amounts: np.ndarray) -> np.ndarray:
    """Return `amounts` divided by their sum, unless that is 0."""
    return amounts / (amounts.sum() or 1)
