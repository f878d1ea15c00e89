"""From grown splits to stored trees: leaves, details, and the revisions that need whole trees."""

from dataclasses import replace
from typing import Any

import numpy as np

from fastml._algorithms.tree.builder import Batch, medians_of
from fastml._algorithms.tree.nodes import Nodes, compress, expand
from fastml._algorithms.tree.problem import CLASS_CRITERIA, Problem
from fastml._algorithms.tree.pruning import too_costly
from fastml._algorithms.tree.sharing import interruptibly
from fastml._algorithms.tree.store import (
    Trees,
    compact,
    detailed_splits,
    join,
    listed_shares,
    offsets_of,
)
from fastml._kernels.tree.absolute import summarise_medians
from fastml._kernels.tree.categories import list_levels
from fastml._kernels.tree.monotony import find_limits
from fastml._kernels.tree.pack import pack_splits, summarise_labels, summarise_targets
from fastml._kernels.tree.records import MISSING_RIGHT, TEST
from fastml._kernels.tree.walk import DETAILS, ENTRIES, FINE, SPLITS
from fastml._runtime.pool import checkpoint


def finish(problem: Problem, batch: Batch, exponent: int) -> Trees:
    """Return a batch's trees, whose weights were divided by 2 ** exponent for growing."""
    settings, n_trees, most = problem.settings, len(batch.n_held), int(batch.n_held.sum())
    links, thresholds = np.empty((most, 3), np.int32), np.empty(most)
    spans, leaves = np.empty((most, 3), np.int64), np.empty((2, most), np.int64)
    firsts, stack = np.zeros(n_trees + 1, np.int64), np.empty(problem.n_rows, np.int64)
    is_fine = np.empty(most, bool)
    outputs = links, thresholds, is_fine, spans, leaves, firsts
    pack_splits(batch.growth, problem.columns, batch.n_held, stack, *outputs)
    n_splits = firsts[-1]
    starts, sizes = leaves[0, : n_splits + n_trees], leaves[1, : n_splits + n_trees]
    offsets = np.zeros((n_trees + 1, 4), np.int64)
    offsets[:, SPLITS] = firsts
    fine = np.flatnonzero(is_fine[:n_splits])
    offsets[:, FINE] = fine.searchsorted(firsts)

    weights, contents = _summarise(problem, batch, starts, sizes)
    trees = Trees(
        settings.criterion,
        problem.n_features,
        problem.widths,
        offsets,
        links[:n_splits].copy(),
        thresholds[:n_splits].copy(),
        np.empty(0),
        links[fine, TEST] >> 2,
        compact(sizes),
        compact(np.ldexp(weights, exponent) if exponent else weights),
        **contents,
    )
    if trees.ends is not None and n_trees > 1:
        offsets[1:, ENTRIES] = trees.ends[trees.first_leaves[1:] - 1]
        trees.ends -= offsets[:-1, ENTRIES].astype(np.int32).repeat(np.diff(firsts) + 1)
    elif trees.ends is not None:
        offsets[1, ENTRIES] = trees.ends[-1]
    if settings.is_categorical is not None or settings.is_oblique:
        _add_details(problem, batch, trees, spans)
    if settings.criterion == "absolute_error" or settings.signs is not None or settings.ccp_alpha:
        return join([_revise(problem, batch, t, trees[t : t + 1]) for t in range(n_trees)])
    return trees


def _summarise(
    problem: Problem, batch: Batch, starts: np.ndarray, sizes: np.ndarray
) -> tuple[np.ndarray, dict[str, Any]]:
    """Return the leaves' weights, and the fields of `Trees` that say what they hold."""
    weights, criterion = np.empty(len(starts)), problem.settings.criterion
    held = batch.growth.rows, batch.growth.weights
    if problem.targets is None:
        most = min(len(starts) * problem.widths[0], batch.growth.weights.size)
        ends, classes, shares = (
            np.empty(len(starts), np.int32),
            np.empty(most, np.uint16),
            np.empty(most),
        )
        summarise_labels(*held, problem.labels, starts, sizes, weights, ends, classes, shares)
        classes, shares = classes[: ends[-1]].copy(), shares[: ends[-1]].copy()
        return weights, {"ends": ends, "classes": classes, "shares": shares}
    values, impurities = np.empty((len(starts), len(problem.targets))), np.empty(len(starts))
    outputs = weights, values, impurities
    summarise_targets(*held, problem.targets, criterion == "poisson", starts, sizes, *outputs)
    if criterion in CLASS_CRITERIA:
        return weights, listed_shares(values)
    return weights, {"values": values, "impurities": impurities}


def _add_details(problem: Problem, batch: Batch, trees: Trees, spans: np.ndarray) -> None:
    """Write the records of the categorical and oblique splits, and point their thresholds there."""
    tests = trees.links[:, TEST]
    splits = detailed_splits(trees)
    features = tests[splits] >> 2
    owners, numbers, counts = [splits], [np.zeros(len(splits))], np.zeros(len(tests))
    for feature in np.unique(features).tolist():
        own = splits[features == feature]
        if feature < 0:
            owner, listed = _plane_records(batch, spans[own, 1], trees.thresholds[own])
            counts[own] = np.bincount(owner) // 2
        else:
            is_left = (tests[own] & MISSING_RIGHT).astype(bool)[:, None]
            sides = np.where(is_left, spans[own, :2], spans[own, 1:3])
            owner, listed = _level_records(problem, batch, feature, sides)
            counts[own] = np.bincount(owner)
        owners.append(own[owner])
        numbers.append(listed)
    numbers[0] = counts[splits]
    owner = np.concatenate(owners)
    trees.details = np.concatenate(numbers)[owner.argsort(kind="stable")]
    begins, firsts = offsets_of(np.bincount(owner, minlength=len(tests))), trees.offsets[:, SPLITS]
    trees.offsets[:, DETAILS] = begins[firsts]
    trees.thresholds[splits] = (
        begins[splits] - begins[firsts[firsts.searchsorted(splits, "right") - 1]]
    )


def _plane_records(
    batch: Batch, positions: np.ndarray, thresholds: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    terms = batch.terms[positions]
    pairs = np.stack([terms, batch.slopes[positions]], axis=2).reshape(len(terms), -1)
    is_used = np.column_stack([np.ones(len(terms), bool), (terms >= 0).repeat(2, axis=1)])
    return np.nonzero(is_used)[0], np.column_stack([thresholds, pairs])[is_used]


def _level_records(
    problem: Problem, batch: Batch, feature: int, spans: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    n_levels = problem.n_levels[feature]
    most = np.minimum(spans[:, 1] - spans[:, 0], n_levels).sum()
    levels, owners = np.empty(most), np.empty(most, np.int64)
    seen = np.full(n_levels, -1, np.int32)
    size = list_levels(problem.columns, feature, batch.growth.rows, spans, seen, levels, owners)
    order = levels[:size].argsort()
    return owners[order], levels[order]


def _revise(problem: Problem, batch: Batch, number: int, tree: Trees) -> Trees:
    """Return one tree with its medians, within its monotonic limits, and pruned."""
    settings, nodes = problem.settings, expand(tree)
    if settings.criterion == "absolute_error":
        _set_medians(problem, batch, number, nodes)
    if settings.signs is not None:
        _clip(nodes, settings.signs)
    is_cut = too_costly(nodes, settings.ccp_alpha) if settings.ccp_alpha else None
    if settings.criterion == "absolute_error" or settings.signs is not None:
        tree = replace(tree, inner=np.empty(0))
    return compress(nodes, tree, is_cut)


def _set_medians(problem: Problem, batch: Batch, number: int, nodes: Nodes) -> None:
    leaf_sizes = nodes.sizes * (nodes.right < 0)
    starts = number * problem.n_rows + leaf_sizes.cumsum() - leaf_sizes
    medians, work = medians_of(problem.targets), nodes.sizes.cumsum() * len(problem.widths)
    ends = np.unique(work.searchsorted(np.arange(0, work[-1], 2e6))).tolist()
    for part in map(slice, ends, [*ends[1:], None]):
        checkpoint()
        outputs = nodes.values[part], nodes.impurities[part]
        given = medians, batch.growth, number, starts[part], nodes.sizes[part], *outputs
        interruptibly(
            100.0 * len(problem.widths) * nodes.sizes[part].max(), summarise_medians, *given
        )


def _clip(nodes: Nodes, signs: np.ndarray) -> None:
    """Bring the last column of the values within its limits; a first is the other class's share."""
    values = nodes.values[:, -1].copy()
    limits = np.tile([-np.inf, np.inf], (len(values), 1))
    find_limits(nodes.right, signs[nodes.tests >> 2], values, limits)
    values = values.clip(*limits.T)
    nodes.values[:, 0], nodes.values[:, -1] = 1 - values, values
