"""Choosing the splits to remove, by cost and complexity or by the error on held-out rows."""

import numpy as np

from fastml._algorithms.tree.nodes import Nodes, depths, impurity_falls, summed_up
from fastml._algorithms.tree.paths import paths_to
from fastml._kernels.tree.nodes import mark_needless, weakest_links

_ROUNDING = 1e-12
_AT_ONCE = 1 << 22  # losses


def _needless(nodes: Nodes, costs: np.ndarray) -> np.ndarray:
    is_cut = np.zeros(len(costs), bool)
    mark_needless(nodes.right, costs, _ROUNDING, is_cut)
    return is_cut


def too_costly(nodes: Nodes, alpha: float) -> np.ndarray:
    """Mark the splits to cut for the least impurity plus `alpha` for each leaf."""
    return _needless(nodes, nodes.impurities * (nodes.weights / nodes.weights[0]) + alpha)


def pruning_path(nodes: Nodes, n_features: int) -> tuple[np.ndarray, np.ndarray]:
    """Return the alphas at which the pruned tree changes, from 0, and its impurity at each."""
    size, is_leaf = len(nodes.right), nodes.right < 0
    savings, n_splits, alphas = (
        impurity_falls(nodes, n_features)[0],
        (~is_leaf).astype(np.int64),
        np.zeros(size),
    )
    heirs, tops = np.full((size, 2), size - 1), np.full(size, size - 1)
    weakest_links(nodes.right, savings, n_splits, alphas, heirs, tops)
    steps = np.flatnonzero(n_splits)
    steps = steps[alphas[steps].argsort(kind="stable")]
    whole = nodes.impurities[is_leaf] @ nodes.weights[is_leaf] / nodes.weights[0]
    return np.append(0, alphas[steps]), np.append(whole, savings[steps]).cumsum()


def useless_for_labels(
    nodes: Nodes,
    widths: tuple[int, ...],
    leaves: np.ndarray,
    codes: np.ndarray,
    weights: np.ndarray,
) -> np.ndarray:
    """Mark the splits that do not lower the errors of rows with these leaves and labels.

    A label of -1, which the tree never predicts, is wrong everywhere and so changes nothing.
    """
    errors, first = np.zeros(len(nodes.right)), 0
    for labels, width in zip(codes.T, widths, strict=True):
        held = np.zeros((len(errors), width + 1))
        np.add.at(held, (leaves, labels), weights)
        held = summed_up(nodes.right, held[:, :width])
        held[np.arange(len(held)), nodes.values[:, first : first + width].argmax(axis=1)] = 0
        errors, first = errors + held.sum(axis=1), first + width
    return _needless(nodes, errors)


def useless_for_targets(
    nodes: Nodes, criterion: str, leaves: np.ndarray, y: np.ndarray, weights: np.ndarray
) -> np.ndarray:
    """Mark the splits that do not lower the loss on rows with these leaves and targets."""
    errors = np.zeros(len(nodes.right))
    lengths = depths(nodes.right)[leaves] + 1
    for block in np.array_split(np.arange(len(y)), 1 + lengths.sum() * y.shape[1] // _AT_ONCE):
        rows, visited = block.repeat(lengths[block]), paths_to(nodes.right, leaves[block])[0]
        wanted, said = y[rows], nodes.values[visited]
        if criterion == "poisson":
            ratios = np.divide(wanted, said, where=wanted > 0, out=np.ones_like(said))
            losses = wanted * np.log(ratios) - wanted + said
        else:
            losses = abs(wanted - said) ** (1 if criterion == "absolute_error" else 2)
        np.add.at(errors, visited, weights[rows] * losses.sum(axis=1))
    return _needless(nodes, errors)
