"""X, y and the weights as blocks that line up, and passes over them."""

from collections.abc import Callable, Iterator
from copy import copy
from functools import partial
from typing import Any, Self, TypeVar

import dask.array as da
import numpy as np
import pandas as pd
from dask.delayed import Delayed

from fastml._algorithms.blockwise.least_squares import has_whole_columns
from fastml._algorithms.blockwise.passes import Block
from fastml._protocol.categories import check_names
from fastml._protocol.inputs import Order, check_matrix, check_vector
from fastml._protocol.targets import check_weights
from fastml._runtime.blas import single_threaded_blas
from fastml._runtime.pool import run_tasks
from fastml.dask._graphs import (
    at_hand,
    computed,
    is_dask,
    is_frame,
    is_unconfigured,
    joint_blocks,
    merged_here,
    require_table,
    row_blocks,
    run_task,
    shuffles_behind,
    task,
)

T = TypeVar("T")

_FEW_BLOCKS, _FEW_VALUES = 64, 1 << 25  # past these, scheduling takes little of a pass
_VALUE_NS = 10
_FEW_COLUMNS = 32  # more than these outgrow the first cache when they are multiplied as columns
_ALIGN = (
    "Pass columns of one frame, or arrays with the same chunks: y.rechunk({0: X.chunks[0]}), after "
    "compute_chunk_sizes() or to_dask_array(lengths=True) where sizes are unknown."
)


class Blocks:
    """A Dask X with its y and weights. Blocks reach tasks as Dask holds them, until `then`."""

    def __init__(
        self, X: Any, y: Any = None, sample_weight: Any = None, n_jobs: int | None = None
    ) -> None:
        self.X, self.n_jobs = require_table(X), n_jobs
        self.n_features = len(self.X.columns) if is_frame(X) else int(self.X.shape[1])
        given = {"X": self.X, "y": y, "sample_weight": sample_weight}
        frames = {name: data for name, data in given.items() if is_frame(data)}
        if "X" in frames and len(frames) > 1:
            for name, data in frames.items():
                _require_same_count(self.X.npartitions, data.npartitions, name)
        if "X" in frames and len(frames) > 1 and not all(map(_is_at_hand, frames.values())):
            self.parts = joint_blocks(frames)
            self.lengths = [np.nan] * len(self.parts)
        else:
            (self.parts, self.lengths), frames = row_blocks(self.X), {}
        self._y, self._weights = (
            self.parts if name in frames else self._aligned(given[name], name)
            for name in ("y", "sample_weight")
        )
        self._changes: list[tuple[Callable[..., Block], tuple[Any, ...]]] = []
        self._kept: dict[int, Block | None] | None = None

    def _table(self) -> list[tuple[Any, ...]] | None:
        """Return the blocks themselves if they are here, and so small that scheduling shows."""
        if self.n_jobs or len(self.parts) > _FEW_BLOCKS or not is_unconfigured():
            return None
        table = [tuple(map(at_hand, inputs)) for inputs in self._inputs()]
        if any(isinstance(part, Delayed) for inputs in table for part in inputs):
            return None
        return table if _n_values(table) <= _FEW_VALUES else None

    def _inputs(self) -> Iterator[tuple[Any, ...]]:
        return zip(self.parts, self._y, self._weights, strict=True)

    def _aligned(self, data: Any, name: str) -> list[Any]:
        if data is None or (name != "y" and np.isscalar(data)):
            return [data] * len(self.parts)
        if not is_dask(data):
            data, sizes = np.asanyarray(data), self.known_lengths()
            if data.shape[:1] != (sum(sizes),):
                raise ValueError(f"X has {sum(sizes)} rows, but {name} has shape {data.shape}.")
            return np.split(data, np.cumsum(sizes)[:-1])
        parts, lengths = row_blocks(data)
        _require_same_count(len(self.parts), len(parts), name)
        if (shuffles := shuffles_behind(parts)) and shuffles - shuffles_behind(self.parts):
            raise ValueError(
                f"The rows of X and {name} may not line up: {name} comes from a merge, sort or "
                "shuffle that Dask would run apart from X. Pass both as columns of the frame, or "
                "persist the frame before taking them from it."
            )
        for number, (n_rows, length) in enumerate(zip(self.lengths, lengths, strict=True)):
            _require_same_length(number, n_rows, length, name)
        return parts

    def known_lengths(self) -> list[int]:
        """Return each block's number of rows, which may take a pass."""
        if np.isnan(self.lengths).any():
            self.lengths[:] = computed([task(_length, part) for part in self.parts])
        return [int(length) for length in self.lengths]

    def check_columns(self, model: Any, *, reset: bool) -> Self:
        """Record in a model, or verify, the width and the column names of X."""
        is_array = isinstance(self.X, da.Array)
        header = np.empty((0, self.n_features)) if is_array else self.X._meta
        check_names(model, header, reset=reset)
        return self

    def numeric(self, *, accept_sparse: bool = True, for_moments: bool = False) -> Self:
        """Return the blocks with X checked as a matrix of finite floats.

        Those `for_moments` are not scanned, and a narrow frame's stay in columns.
        """
        # Beside numbers, `to_numpy` would turn booleans into objects.
        is_plain = is_frame(self.X) and all(
            isinstance(dtype, np.dtype) and dtype.kind in "iuf"
            for dtype in set(self.X._meta.dtypes.tolist())
        )
        is_narrow = is_frame(self.X) and 0 < self.n_features <= _FEW_COLUMNS
        order = "F" if for_moments and is_narrow else "C"
        return self.then(_numeric, accept_sparse, not for_moments, order, is_plain)

    def then(self, change: Callable[..., Block], *args: Any) -> Self:
        """Return the blocks `change(block, *args)`. Every pass makes them anew, unless `kept`."""
        changed = copy(self)
        changed._changes = [*self._changes, (change, args)]
        changed._kept = None if self._kept is None else {}
        return changed

    def kept(self) -> Self:
        """Return blocks that `map_here` makes only once, as it does any that follow from them."""
        same = copy(self)
        same._kept = {}
        return same

    def map(self, job: Callable[..., Any], *args: Any, weightless: bool = False) -> list[Delayed]:
        """Return `job(block, *args)` for each block, or None if that is empty.

        Rows of weight zero alone count as empty, unless `weightless`.
        """
        named = partial(_visit, self._changes, job, args, weightless)
        return [
            task(partial(named, number), *inputs, n_jobs=self.n_jobs)
            for number, inputs in enumerate(self._inputs())
        ]

    def map_here(self, job: Callable[..., Any], *args: Any, weightless: bool = False) -> Any:
        """Return the values of `map` if no scheduler is needed for them, and otherwise None."""
        if (table := self._table()) is None:
            return None

        def visit(number: int) -> Any:
            made = {} if self._kept is None else self._kept
            if number not in made:
                made[number] = _prepare(self._changes, number, *table[number])
            return _apply(job, args, weightless, made[number])

        with single_threaded_blas():
            each = partial(run_task, 1, visit)
            return run_tasks(each, len(table), total_ns=_VALUE_NS * _n_values(table))

    def reduce(
        self,
        job: Callable[..., T],
        merge: Callable[[list[T]], T],
        *args: Any,
        weightless: bool = False,
    ) -> T:
        """Compute `map`, and merge its results."""
        results = self.map_here(job, *args, weightless=weightless)
        result = merged_here(merge, results or self.map(job, *args, weightless=weightless))
        require_rows(result is not None)
        return result


def require_rows(are_there_any: Any) -> None:
    """Refuse data from which there is nothing to learn."""
    if not are_there_any:
        raise ValueError("X has 0 samples of non-zero weight, but at least one is needed.")


def _own(part: Any, name: str) -> Any:
    """Return an argument's block, which may be one of several from `joint_blocks`."""
    return part[name] if isinstance(part, dict) else part


def _length(part: Any) -> int:
    return _own(part, "X").shape[0]


def _require_same_count(n_blocks: int, count: int, name: str) -> None:
    if count != n_blocks:
        raise ValueError(
            f"The blocks of X and {name} do not line up: X has {n_blocks} and {name} has {count}. "
            f"{_ALIGN}"
        )


def _require_same_length(number: int, n_rows: float, length: float, name: str) -> None:
    if abs(n_rows - length) > 0:  # false if either is unknown
        raise ValueError(
            f"The blocks of X and {name} do not line up: block {number} has {n_rows} rows in X "
            f"and {length} in {name}. {_ALIGN}"
        )


def _require_same_order(number: int, X: Any, data: Any, name: str) -> None:
    """Frames that were shuffled or sorted separately may hold the same rows in another order."""
    if isinstance(X, pd.DataFrame) and isinstance(data, pd.Series | pd.DataFrame):
        ours, theirs = X.index, data.index
        if not ours.equals(theirs) and ours.sort_values().equals(theirs.sort_values()):
            raise ValueError(
                f"The blocks of X and {name} do not line up: block {number} has the same index in "
                "another order. Persist the frame before taking both from it."
            )


def _is_at_hand(frame: Any) -> bool:
    return not any(isinstance(at_hand(part), Delayed) for part in row_blocks(frame)[0])


def _n_values(table: list[tuple[Any, ...]]) -> int:
    return sum(X.size for X, _, _ in table)


def _visit(
    changes: list[Any],
    job: Callable[..., Any],
    args: tuple[Any, ...],
    weightless: bool,
    *inputs: Any,
) -> Any:
    return _apply(job, args, weightless, _prepare(changes, *inputs))


def _apply(
    job: Callable[..., Any], args: tuple[Any, ...], weightless: bool, block: Block | None
) -> Any:
    return (
        job(block, *args)
        if block and (weightless or block.weights[0] or block.weights.any())
        else None
    )


def _prepare(changes: list[Any], number: int, X: Any, y: Any, weights: Any) -> Block | None:
    X, y, weights = _own(X, "X"), _own(y, "y"), _own(weights, "sample_weight")
    n_rows = X.shape[0]
    for name, data in ("y", y), ("sample_weight", weights):
        if getattr(data, "shape", None):
            _require_same_length(number, n_rows, data.shape[0], name)
            _require_same_order(number, X, data, name)
    if not n_rows:
        return None
    block = Block(number, X, y, _checked_weights(weights, n_rows))
    for change, given in changes:
        block = change(block, *given)
    return block


def _checked_weights(weights: Any, n_rows: int) -> np.ndarray:
    """Check weights as usual, except that those of one block may all be zero."""
    if np.ndim(weights):
        weights = check_vector(weights, "sample_weight", n_rows)
        if not weights.any():
            return weights
    return check_weights(weights, n_rows)


def _numeric(block: Block, accept_sparse: bool, scan: bool, order: Order, is_plain: bool) -> Block:
    X = block.X.to_numpy() if is_plain else block.X  # asking each frame for its dtypes is slow
    scan = scan or not block.weights.min()  # no sum shows what a row of weight zero holds
    if scan or not (is_plain and order == "F" and has_whole_columns(X)):
        X = check_matrix(X, "X", order=order, accept_sparse=accept_sparse, scan=scan)
    return block._replace(X=X)
