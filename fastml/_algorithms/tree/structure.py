"""`tree_`: a stored tree that shows itself in scikit-learn's arrays."""

from typing import Any
from weakref import WeakKeyDictionary

import numpy as np

from fastml._algorithms.tree.nodes import Nodes, depths, expand, record_of
from fastml._algorithms.tree.store import Trees
from fastml._kernels.tree.records import DETAILED, MISSING_RIGHT

_NO_CHILD, _UNDEFINED = -1, -2

# Kept apart from the trees, so that looking at a model does not change what is stored of it.
_SPELT_OUT: "WeakKeyDictionary[Tree, dict[str, Any]]" = WeakKeyDictionary()


class _Spelt:
    """An attribute of `Tree` that is worked out, with all the others, on first use."""

    def __set_name__(self, owner: type, name: str) -> None:
        self.name = name

    def __get__(self, tree: "Tree | None", owner: type) -> Any:
        if tree is None:
            return self
        if tree not in _SPELT_OUT:
            _SPELT_OUT[tree] = _spell_out(tree.stored)
        return _SPELT_OUT[tree][self.name]

    def __set__(self, tree: "Tree", value: Any) -> None:
        raise AttributeError(f"tree_.{self.name} is read-only.")


class Tree:
    """The nodes of a fitted tree in depth-first order, as read-only arrays.

    A categorical split has `is_categorical` set and NaN as its threshold: see `levels`. An oblique
    split has the feature -1: see `plane`.
    """

    children_left = _Spelt()
    children_right = _Spelt()
    feature = _Spelt()
    threshold = _Spelt()
    missing_go_to_left = _Spelt()
    is_categorical = _Spelt()
    n_node_samples = _Spelt()
    weighted_n_node_samples = _Spelt()
    impurity = _Spelt()
    value = _Spelt()
    max_depth = _Spelt()
    nodes = _Spelt()

    def __init__(self, stored: Trees) -> None:
        self.stored = stored

    @property
    def n_leaves(self) -> int:
        """The number of leaves."""
        return len(self.stored.sizes)

    @property
    def node_count(self) -> int:
        """The number of splits and leaves."""
        return 2 * self.n_leaves - 1

    capacity = node_count

    @property
    def n_features(self) -> int:
        """The number of columns in X."""
        return self.stored.n_features

    @property
    def n_outputs(self) -> int:
        """The number of columns in y."""
        return len(self.stored.widths)

    @property
    def n_classes(self) -> np.ndarray:
        """Each output's number of classes; 1 in regression."""
        return np.array(self.stored.widths)

    @property
    def max_n_classes(self) -> int:
        """The most classes of any output."""
        return max(self.stored.widths)

    @property
    def needs_float64(self) -> np.ndarray:
        """The features with a split, as grown, that rounding to float32 would move a row across."""
        return np.unique(self.stored.fine)

    def compute_node_depths(self) -> np.ndarray:
        """Return the number of nodes on the path to each node, itself included."""
        return depths(self.nodes.right) + 1

    def levels(self, node: int) -> np.ndarray:
        """Return the levels of a categorical split that do not go the way of missing values.

        They are places in the estimator's `categories_` for the split's feature.
        """
        if not self.is_categorical[node]:
            raise ValueError(f"Node {node} is not a categorical split.")
        return record_of(self.stored, self.nodes, node).astype(np.intp)

    def plane(self, node: int) -> tuple[np.ndarray, np.ndarray]:
        """Return the features and slopes whose sum an oblique split compares with its threshold."""
        if self.feature[node] != -1:
            raise ValueError(f"Node {node} is not an oblique split.")
        record = record_of(self.stored, self.nodes, node)
        return record[1::2].astype(np.intp), record[2::2].copy()


def _spell_out(stored: Trees) -> dict[str, Any]:
    nodes: Nodes = expand(stored)
    is_split, features = nodes.right > 0, (nodes.tests >> 2).astype(np.intp)
    is_categorical, is_oblique = (nodes.tests & DETAILED > 0) & (features >= 0), features < 0
    thresholds = np.where(is_split, nodes.thresholds, _UNDEFINED)
    thresholds[is_oblique] = stored.details[thresholds[is_oblique].astype(np.intp) + 1]
    thresholds[is_categorical] = np.nan
    is_class = np.arange(max(stored.widths)) < np.array(stored.widths)[:, None]
    values = np.zeros((len(features), *is_class.shape))
    values[:, is_class] = nodes.values
    arrays = {
        "children_left": np.where(is_split, np.arange(len(features)) + 1, _NO_CHILD),
        "children_right": nodes.right,
        "feature": np.where(is_split, features, _UNDEFINED),
        "threshold": thresholds,
        "missing_go_to_left": (is_split & (nodes.tests & MISSING_RIGHT == 0)).astype(np.uint8),
        "is_categorical": is_categorical,
        "n_node_samples": nodes.sizes,
        "weighted_n_node_samples": nodes.weights,
        "impurity": nodes.impurities,
        "value": values,
    }
    for array in arrays.values():
        array.flags.writeable = False
    return arrays | {"nodes": nodes, "max_depth": int(depths(nodes.right).max())}
