"""The leaves' members in few bytes. What the unpacking reads is part of the stored format.

Only their difference from a guess is kept, and the guess takes no bytes for each tree. Thresholds
cut a feature into cells, and a row that is put in the right cell of each feature finds its leaves
by itself. Its draws follow from the seeds. The cells are worked out from the members, so they tell
nothing more about X.

The guess uses only comparisons, whole numbers and `Bootstrap`, so it is the same on every CPU. A
checksum makes sure: a guess that differed would otherwise give wrong quantiles in silence.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from scipy import sparse

from fastml._algorithms.tree.predict import leaf_numbers
from fastml._algorithms.tree.problem import Draws
from fastml._algorithms.tree.quantiles import Members
from fastml._algorithms.tree.squeeze import (
    Squeezed,
    bytes_in,
    checksum,
    require_room,
    restored,
    squeezed,
)
from fastml._algorithms.tree.store import Trees, compact, offsets_of, ranges
from fastml._kernels.tree.nodes import confine_rows
from fastml._kernels.tree.records import DETAILED, MISSING_RIGHT, TEST
from fastml._kernels.tree.walk import DETAILS, SPLITS
from fastml._runtime.pool import checkpoint, run_tasks

_MEMBERS_AT_ONCE = 10**7
_LEVELS = 63  # that cells tell apart


@dataclass(eq=False, repr=False)
class PackedMembers:
    """How often each leaf holds each row, less the guess, as a CSR matrix."""

    lengths: Squeezed
    gaps: Squeezed  # between the rows of a leaf
    times: Squeezed
    targets: Squeezed
    weights: Squeezed
    cells: Squeezed | None  # (feature, row); without them the guess is 0
    checksum: int  # of the matrix itself


# Given the number of training rows, the trees' draws of them, if those are known.
DrawsOf = Callable[[int], Draws | None]


def packed_members(trees: Trees, members: Members, draws_of: DrawsOf) -> PackedMembers:
    """Return the members in the smaller of two forms: with cells, and without."""
    begins, firsts = offsets_of(members.counts), trees.first_leaves
    shared = squeezed(members.targets), squeezed(members.weights)
    draws = draws_of(len(members.targets))

    def pack(cells: Any) -> PackedMembers:
        guess = _guesser(trees, cells, members.weights, draws)

        def of_tree(tree: int) -> tuple[Any, ...]:
            held = _held(members, begins[firsts[tree] : firsts[tree + 1] + 1])
            mark = checksum(held.indptr, held.indices, held.data)
            held = held if cells is None else held - guess(tree)
            lengths, gaps = np.diff(held.indptr), np.diff(held.indices, prepend=0)
            starts = held.indptr[:-1][lengths > 0]
            gaps[starts] = held.indices[starts]
            times = compact(held.data) if cells is None else held.data  # differences have signs
            return compact(lengths), compact(gaps), times, mark

        *parts, marks = zip(*run_tasks(of_tree, len(trees)), strict=True)
        lengths, gaps, times = (squeezed(np.concatenate(part)) for part in parts)
        packed_cells = None if cells is None else squeezed(cells)
        return PackedMembers(lengths, gaps, times, *shared, packed_cells, checksum(marks))

    if draws is None or len(members.targets) * trees.n_features >= 2 * len(members.rows):
        return pack(None)
    return min(pack(None), pack(_cells(trees, members, begins)), key=bytes_in)


def unpacked_members(trees: Trees, packed: PackedMembers, draws_of: DrawsOf) -> Members:
    """Return the members that were packed, which have yet to be checked."""
    forms = packed.lengths, packed.gaps, packed.times, packed.targets, packed.weights
    lengths, gaps, times, targets, weights = map(restored, forms)
    cells = None if packed.cells is None else restored(packed.cells)
    if cells is not None and cells.shape != (trees.n_features, len(targets)):
        raise ValueError("expected a cell for each feature and row")
    begins, firsts = offsets_of(lengths), trees.first_leaves
    if not (np.diff(begins) >= 0).all() or begins[-1] != len(gaps):
        raise ValueError("expected that leaves divide the members")
    guess = _guesser(trees, cells, weights, draws_of(len(targets)))

    def of_tree(tree: int) -> tuple[Any, ...]:
        edges = begins[firsts[tree] : firsts[tree + 1] + 1]
        own, sizes = slice(edges[0], edges[-1]), np.diff(edges)
        running = offsets_of(gaps[own])
        rows = running[1:] - running[edges[:-1] - edges[0]].repeat(sizes)
        held = _matrix(times[own], rows, sizes, len(targets))
        held = held if cells is None else held + guess(tree)
        counts = np.diff(offsets_of(held.data)[held.indptr])
        mark = checksum(held.indptr, held.indices, held.data)
        return compact(counts), compact(held.indices), compact(held.data), mark

    counts, rows, repeats, marks = zip(*run_tasks(of_tree, len(trees)), strict=True)
    if checksum(marks) != packed.checksum:
        raise ValueError("the leaves' members do not match their checksum")
    require_room(rows[0].itemsize * sum(own.sum(dtype=float) for own in repeats))
    drawn = run_tasks(lambda tree: rows[tree].repeat(repeats[tree]), len(trees))
    return Members(np.concatenate(counts), np.concatenate(drawn), targets, weights)


def _held(members: Members, edges: np.ndarray) -> Any:
    """Return how often each of the leaves between these edges holds each row."""
    rows = members.rows[edges[0] : edges[-1]].astype(np.int64)
    held = _matrix(np.ones(len(rows), np.int32), rows, np.diff(edges), len(members.targets))
    held.sum_duplicates()
    return held


def _matrix(times: np.ndarray, rows: np.ndarray, lengths: np.ndarray, n_rows: int) -> Any:
    matrix = sparse.csr_array((times, rows, offsets_of(lengths)), shape=(len(lengths), n_rows))
    matrix.check_format()
    return matrix


def _splits_by_feature(trees: Trees) -> list[np.ndarray]:
    features = trees.links[:, TEST] >> 2
    edges = np.bincount(features, minlength=trees.n_features).cumsum()[:-1]
    return np.split(compact(features).argsort(kind="stable"), edges)


def _cells(trees: Trees, members: Members, begins: np.ndarray) -> np.ndarray:
    """Return for each feature and row a cell that keeps the row on its side of all its splits."""
    by_feature, rows = _splits_by_feature(trees), members.rows.astype(np.uint32, copy=False)

    def of_feature(feature: int) -> np.ndarray:
        splits = by_feature[feature]
        owners = trees.offsets[:, SPLITS].searchsorted(splits, "right") - 1
        if are_sets := _are_sets(trees, splits):
            limits, widest = _level_sets(trees, splits, owners), (-1, -1)
        else:  # the highest cell, and the lowest one negated
            cuts, ranks = np.unique(trees.thresholds[splits], return_inverse=True)
            limits, widest = np.column_stack([ranks, ~ranks]), (len(cuts) - (np.inf in cuts), 0)
        bounds, firsts = np.tile(widest, (len(members.targets), 1)), trees.first_leaves[owners]
        for some in np.array_split(np.arange(len(splits)), 1 + len(rows) // _MEMBERS_AT_ONCE):
            checkpoint()
            given = splits[some], firsts[some], limits[some], are_sets
            confine_rows(trees.links, *given, begins, rows, bounds)
        if are_sets:
            allowed = bounds[:, 0] & bounds[:, 1]
            return np.bitwise_count(~allowed & (allowed - 1))  # its lowest bit
        high, low = bounds[:, 0], -bounds[:, 1]
        spare_bits = np.maximum(np.frexp((low - 1) ^ high)[1] - 1, 0)  # round numbers pack better
        cells = np.where(low > 0, high >> spare_bits << spare_bits, 0)
        return compact(np.where(low <= high, cells, len(cuts) + 1))

    return np.array(run_tasks(of_feature, trees.n_features))


def _are_sets(trees: Trees, splits: np.ndarray) -> bool:
    return bool((trees.links[splits, TEST] & DETAILED).any())


def _level_sets(trees: Trees, splits: np.ndarray, owners: np.ndarray) -> np.ndarray:
    """Return the levels that go left and right. The sign bit stands for all other values."""
    records = trees.offsets[owners, DETAILS] + trees.thresholds[splits].astype(np.int64)
    counts = trees.details[records].astype(np.int64)
    levels = trees.details[ranges(records + 1, counts)].astype(np.int64)
    listed = np.add.reduceat((levels < _LEVELS) << levels % _LEVELS, offsets_of(counts)[:-1])
    left = np.where(trees.links[splits, TEST] & MISSING_RIGHT, listed, ~listed)
    return np.column_stack([left, ~left])


def _guesser(trees: Any, cells: Any, weights: np.ndarray, draws: Any) -> Callable[[int], Any]:
    """Return what guesses a tree's matrix of members from the cells.

    Cell k is level k, or ends at the threshold of rank k. Past the last come infinity and NaN.
    """
    if cells is not None:
        require_room(8 * cells.size)
        X = np.empty((cells.shape[1], trees.n_features))
        for feature, splits in enumerate(_splits_by_feature(trees)):
            cuts = np.arange(_LEVELS) if _are_sets(trees, splits) else trees.thresholds[splits]
            X[:, feature] = np.append(np.unique(cuts), [np.inf, np.nan])[cells[feature]]

    def guess(number: int) -> Any:
        tree = trees[number : number + 1]
        leaves = leaf_numbers(tree, X)[0]
        times = (
            draws(number) * (tree.impurities != 0)[leaves] * (weights > 0 if len(weights) else 1)
        )
        return _matrix(times, leaves, np.ones(len(X), np.int8), len(tree.sizes)).T.tocsr()

    return guess


def toggle_means(trees: Any, members: Members) -> Trees:
    """Return the trees with the bits of their members' means flipped in their leaves' values.

    That leaves zeros to pack, and doing it again gives the values back. The sums run in the order
    of `summarise_targets`, and round alike on every CPU.
    """
    values, begins, firsts = trees.values.copy(), offsets_of(members.counts), trees.first_leaves

    def of_tree(tree: int) -> None:
        held = _held(members, begins[firsts[tree] : firsts[tree + 1] + 1])
        mixed = np.flatnonzero(lengths := np.diff(held.indptr))
        leaves = np.arange(len(mixed)).repeat(lengths[mixed])
        amounts = held.data * (members.weights[held.indices] if len(members.weights) else 1.0)
        totals = np.bincount(leaves, amounts)
        for output, targets in enumerate(members.targets[held.indices].T):
            origins = targets[held.indptr[mixed]]
            with np.errstate(all="ignore"):  # NaN's bits differ between CPUs
                means = (
                    origins + np.bincount(leaves, amounts * (targets - origins[leaves])) / totals
                )
            values.view(np.int64)[firsts[tree] + mixed, output] ^= np.nan_to_num(means).view(
                np.int64
            )

    run_tasks(of_tree, len(trees))
    return replace(trees, values=values)
