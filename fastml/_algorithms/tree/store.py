"""The stored form of trees: splits and leaves alone, from which all else can be worked out."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from fastml._kernels.tree.records import DETAILED, TEST
from fastml._kernels.tree.walk import DETAILS, ENTRIES, FINE, SPLITS
from fastml._runtime.memory import require_int32
from fastml._runtime.pool import run_tasks

_LEAVES = 4
# What each array has a line for.
_LINES = {
    "links": SPLITS,
    "thresholds": SPLITS,
    "inner": SPLITS,
    "details": DETAILS,
    "fine": FINE,
    "sizes": _LEAVES,
    "weights": _LEAVES,
    "values": _LEAVES,
    "impurities": _LEAVES,
    "ends": _LEAVES,
    "classes": ENTRIES,
    "shares": ENTRIES,
}


@dataclass(eq=False, repr=False)
class Trees:
    """One tree or many, one after another. Every index counts from its own tree's start.

    Splits are in preorder and leaves from left to right; a tree has one leaf more than splits.
    """

    criterion: str
    n_features: int
    widths: tuple[int, ...]  # each output's number of classes; 1 in regression
    offsets: np.ndarray  # (tree + 1, 4): where a tree's splits, classes, details and fine begin
    links: np.ndarray  # (split, 3): the test, and each child as a distance, or ~leaf
    thresholds: np.ndarray  # for a categorical or oblique split, where its details begin
    details: np.ndarray
    fine: np.ndarray  # the feature of each split that was finer than float32 can follow
    sizes: np.ndarray  # of the leaves, in rows
    weights: np.ndarray
    # Regression: each leaf's outputs.
    values: np.ndarray | None = None
    # Classification: each leaf lists the classes that it holds, of all outputs, up to ends[leaf].
    ends: np.ndarray | None = None
    classes: np.ndarray | None = None
    shares: np.ndarray | None = None
    # Only where they do not follow from the above.
    impurities: np.ndarray | None = None
    inner: np.ndarray | None = None  # (split, 1 + width): the impurity and the values

    def __len__(self) -> int:
        return len(self.offsets) - 1

    def __getitem__(self, trees: slice) -> "Trees":
        """Return a range of the trees, sharing their memory."""
        first, stop, _ = trees.indices(len(self))
        begins, ends = (
            [*self.offsets[tree].tolist(), self.offsets[tree, SPLITS] + tree]
            for tree in (first, stop)
        )
        parts: dict[str, Any] = {
            name: array[begins[line] : ends[line]]
            for name, line in _LINES.items()
            if (array := getattr(self, name)) is not None
        }
        return replace(self, offsets=self.offsets[first : stop + 1] - self.offsets[first], **parts)

    @property
    def first_leaves(self) -> np.ndarray:
        """Where each tree's leaves begin, and the last one's end."""
        return self.offsets[:, SPLITS] + np.arange(len(self.offsets))


def form_of(trees: Trees) -> tuple[Any, ...]:
    """Return what trees must have in common to be joined."""
    return trees.criterion, trees.n_features, trees.widths, trees.inner is None


def join(parts: Sequence[Trees]) -> Trees:
    """Return all the trees of `parts`, which have one form."""
    if len(parts) == 1:
        return parts[0]
    lengths = np.concatenate([part.offsets[1:] - part.offsets[:-1] for part in parts])
    offsets = offsets_of(lengths)
    require_int32(int(offsets[-1, SPLITS]), "splits in these trees")
    names = [name for name in _LINES if getattr(parts[0], name) is not None]
    arrays = run_tasks(
        lambda i: np.concatenate([getattr(part, names[i]) for part in parts]),
        len(names),
        total_ns=5.0 * offsets[-1, SPLITS],
    )
    joined: dict[str, Any] = dict(zip(names, arrays, strict=True))
    return replace(parts[0], offsets=offsets, **joined)


def offsets_of(lengths: Any) -> np.ndarray:
    """Return the running sums of `lengths` along its first axis, after a line of zeros."""
    offsets = np.zeros((len(lengths) + 1, *np.shape(lengths)[1:]), np.int64)
    np.cumsum(lengths, axis=0, out=offsets[1:])
    return offsets


def ranges(starts: np.ndarray, sizes: np.ndarray) -> np.ndarray:
    """Return the integers of several ranges, one after another."""
    offsets = offsets_of(sizes)
    return np.arange(offsets[-1]) + (starts - offsets[:-1]).repeat(sizes)


def compact(numbers: np.ndarray) -> np.ndarray:
    """Return a copy of non-negative numbers, in the smallest type that holds them exactly."""
    if (most := numbers.max(initial=0)) < 2**32:
        whole = numbers.astype(np.min_scalar_type(int(most)))
        if numbers.dtype.kind != "f" or (whole == numbers).all():
            return whole
    return numbers.copy()


def listed_shares(values: np.ndarray) -> dict[str, Any]:
    """Return `ends`, `classes` and `shares` for leaves with these shares of every class."""
    is_held = values != 0
    return {
        "ends": is_held.sum(axis=1).cumsum().astype(np.int32),
        "classes": np.nonzero(is_held)[1].astype(np.uint16),
        "shares": values[is_held],
    }


def detailed_splits(trees: Trees) -> np.ndarray:
    """Return which splits are categorical or oblique."""
    return np.flatnonzero(trees.links[:, TEST] & DETAILED)
