"""What a blockwise driver may ask of its data, and the merges that several share."""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple, Protocol, TypeVar

import numpy as np

T = TypeVar("T")


class Block(NamedTuple):
    """Some checked rows, at least one, and their place among the blocks."""

    number: int
    X: Any
    y: Any
    weights: np.ndarray


class Passes(Protocol):
    """Rows in blocks."""

    n_features: int

    def reduce(self, task: Callable[..., T], merge: Callable[[list[T]], T], *args: Any) -> T:
        """Merge `task(block, *args)` over the blocks that have weight, in a fixed order.

        Either function may be run again, so neither may change its arguments. A merge takes any
        run of consecutive results, and may be given its own.
        """

    def then(self, change: Callable[..., Block], *args: Any) -> "Passes":
        """Return the blocks `change(block, *args)`."""


def added(parts: Sequence[Any]) -> Any:
    """Merge numbers or arrays by adding them, and tuples of those member by member."""
    if isinstance(parts[0], tuple):
        return tuple(map(added, zip(*parts, strict=True)))
    return sum(parts[1:], parts[0])


def each_by(*merges: Callable[[list[Any]], Any]) -> Callable[[list[Any]], Any]:
    """Return the merge of tuples whose members have these merges."""
    return lambda parts: tuple(merge([part[i] for part in parts]) for i, merge in enumerate(merges))
