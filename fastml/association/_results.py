"""Itemsets and rules as compact tables, which make Python objects only when asked."""

from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np

from fastml._algorithms.association.mining import ItemsetTree, itemset_members
from fastml._protocol.tokens import listed
from fastml._runtime.memory import require_memory

_BATCH = 4096
_SET_BYTES = 750  # a frozenset of 5 to 18 items


class Itemset(NamedTuple):
    """Items, and the share of baskets that hold them all."""

    items: frozenset[Any]
    support: float


class Rule(NamedTuple):
    """Baskets that hold the antecedent tend to hold the consequent too."""

    antecedent: frozenset[Any]
    consequent: frozenset[Any]
    support: float
    confidence: float
    lift: float


class _Table(Sequence[Any]):
    """A sequence of named tuples, each some itemsets followed by some numbers."""

    _row: Any

    def __init__(self, tree: ItemsetTree, names: np.ndarray, nodes: np.ndarray) -> None:
        self._tree, self._names = tree, names
        self._nodes = nodes  # a row for each field that is an itemset

    def __len__(self) -> int:
        return self._nodes.shape[1]

    def __repr__(self) -> str:
        return f"<{len(self):,} {type(self).__name__.lower()}>"

    def __getitem__(self, index: Any) -> Any:
        if not isinstance(index, slice):
            position = range(len(self))[index]
            return self[position : position + 1][0]
        return list(map(self._row, *(column.tolist() for column in self._columns(index))))

    def __iter__(self) -> Iterator[Any]:
        for start in range(0, len(self), _BATCH):
            yield from self[start : start + _BATCH]

    def to_frame(self) -> Any:
        """Return a pandas frame with a row for each entry and a column for each field."""
        import pandas as pd

        return pd.DataFrame(dict(zip(self._row._fields, self._columns(slice(None)), strict=True)))

    def _columns(self, rows: slice) -> list[np.ndarray]:
        nodes = self._nodes[:, rows]
        distinct, places = np.unique(nodes, return_inverse=True)
        advice = "Iterate over the result instead, or raise min_support."
        require_memory(len(distinct) * _SET_BYTES, f"Making {len(distinct):,} Python sets", advice)
        sets = (
            frozenset(items)
            for members in itemset_members(self._tree, distinct)
            for items in zip(*map(listed, self._names[members.T]), strict=True)
        )
        measures = (getattr(self, field)[rows] for field in self._row._fields[len(nodes) :])
        return [*np.fromiter(sets, object, len(distinct))[places], *measures]


class Itemsets(_Table):
    """The frequent itemsets, shortest first. `support` holds their supports as an array."""

    _row = Itemset

    def __init__(self, tree: ItemsetTree, names: np.ndarray) -> None:
        super().__init__(tree, names, np.arange(1, len(tree.items), dtype=np.int32)[None])
        self.support = tree.counts[1:] / tree.counts[0]


class Rules(_Table):
    """Association rules. `support`, `confidence` and `lift` hold their measures as arrays."""

    _row = Rule

    def __init__(self, itemsets: Itemsets, nodes: np.ndarray, min_lift: float) -> None:
        counts = itemsets._tree.counts
        both, antecedent, consequent = counts[nodes]
        n_baskets = float(counts[0])
        # One division of whole numbers, so that independent items have a lift of exactly 1.
        lift = both * n_baskets / np.multiply(antecedent, consequent, dtype=np.float64)
        kept = lift >= min_lift
        super().__init__(itemsets._tree, itemsets._names, nodes[1:].compress(kept, axis=1))
        self.support = both[kept] / n_baskets
        self.confidence = both[kept] / antecedent[kept]
        self.lift = lift[kept]
