"""What a comparison returns when its alignment is asked for."""

from functools import cached_property
from typing import Any

from fastml._algorithms.sequence.coded import columns


class Alignment:
    """Two sequences set side by side. `print` shows them as two rows.

    It holds a byte for each column, and makes each list when that is first read.

    Attributes
    ----------
    score : int or float
        What the function returns when no alignment is asked for.
    positions : list of (i, j)
        The columns of the alignment: `a[i]` stands opposite `b[j]`. None marks a gap.
    pairs : list of (x, y)
        The tokens at those positions.
    common : str or list
        The tokens that stand opposite their equals.
    """

    def __init__(self, score: float, moves: bytes, a: Any, b: Any, i: int = 0, j: int = 0) -> None:
        self.score, self._moves = score, moves
        self._a, self._b, self._start = a[:], b[:], (i, j)  # a list is copied: it may change

    @cached_property
    def positions(self) -> list[tuple[int | None, int | None]]:
        return columns(self._moves, *self._start)

    @cached_property
    def pairs(self) -> list[tuple[Any, Any]]:
        return columns(self._moves, *self._start, self._a, self._b)

    @cached_property
    def common(self) -> str | list[Any]:
        tokens = [x for x, y in self.pairs if x == y]
        return "".join(tokens) if isinstance(self._a, str) else tokens

    def _fields(self) -> dict[str, Any]:
        return {name: getattr(self, name) for name in ("score", "positions", "pairs", "common")}

    def __eq__(self, other: object) -> bool:
        return self._fields() == other._fields() if isinstance(other, Alignment) else NotImplemented

    def __repr__(self) -> str:
        return f"Alignment({', '.join(f'{k}={value!r}' for k, value in self._fields().items())})"

    def __str__(self) -> str:
        cells = [["-" if token is None else str(token) for token in pair] for pair in self.pairs]
        space = "" if isinstance(self.common, str) else " "
        rows = ([pair[side].ljust(max(map(len, pair))) for pair in cells] for side in (0, 1))
        return "\n".join(map(space.join, rows))
