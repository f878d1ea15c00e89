"""X, y and the weights as blocks that line up, and passes over them."""

from collections.abc import Callable
from copy import copy
from functools import partial
from typing import Any, Self, TypeVar

import dask
import dask.array as da
import numpy as np
import pandas as pd
from dask.delayed import Delayed

from fastml._algorithms.blockwise.passes import Block
from fastml._protocol.categories import check_names
from fastml._protocol.inputs import check_matrix, check_vector
from fastml._protocol.targets import check_weights
from fastml.dask._graphs import (
    computed,
    is_dask,
    is_frame,
    joint_blocks,
    merged,
    require_table,
    row_blocks,
    shuffles_behind,
    task,
)

T = TypeVar("T")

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
            self.parts = joint_blocks(frames)
            self.lengths = [np.nan] * len(self.parts)
        else:
            (self.parts, self.lengths), frames = row_blocks(self.X), {}
        self._y, self._weights = (
            self.parts if name in frames else self._aligned(given[name], name)
            for name in ("y", "sample_weight")
        )
        self._changes: list[tuple[Callable[..., Block], tuple[Any, ...]]] = []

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
            self.lengths[:] = dask.compute(*(task(_length, part) for part in self.parts))
        return [int(length) for length in self.lengths]

    def check_columns(self, model: Any, *, reset: bool) -> Self:
        """Record in a model, or verify, the width and the column names of X."""
        is_array = isinstance(self.X, da.Array)
        header = (
            np.empty((0, self.n_features)) if is_array else pd.DataFrame(columns=self.X.columns)
        )
        check_names(model, header, reset=reset)
        return self

    def numeric(self, *, accept_sparse: bool = True) -> Self:
        """Return the blocks with X checked as a matrix of floats."""
        return self.then(_numeric, accept_sparse)

    def then(self, change: Callable[..., Block], *args: Any) -> Self:
        """Return the blocks `change(block, *args)`. Every pass makes them anew."""
        changed = copy(self)
        changed._changes = [*self._changes, (change, args)]
        return changed

    def map(self, job: Callable[..., Any], *args: Any, weightless: bool = False) -> list[Delayed]:
        """Return `job(block, *args)` for each block, or None if that is empty.

        Rows of weight zero alone count as empty, unless `weightless`.
        """
        named = partial(_visit, self._changes, job, args, weightless)
        return [
            task(partial(named, number), *inputs, n_jobs=self.n_jobs)
            for number, inputs in enumerate(zip(self.parts, self._y, self._weights, strict=True))
        ]

    def reduce(
        self,
        job: Callable[..., T],
        merge: Callable[[list[T]], T],
        *args: Any,
        weightless: bool = False,
    ) -> T:
        """Compute `map`, and merge its results."""
        result = computed(merged(merge, self.map(job, *args, weightless=weightless)))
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


def _visit(
    changes: list[Any],
    job: Callable[..., Any],
    args: tuple[Any, ...],
    weightless: bool,
    number: int,
    X: Any,
    y: Any,
    weights: Any,
) -> Any:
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
    return job(block, *args) if weightless or block.weights.any() else None


def _checked_weights(weights: Any, n_rows: int) -> np.ndarray:
    """Check weights as usual, except that those of one block may all be zero."""
    if np.ndim(weights):
        weights = check_vector(weights, "sample_weight", n_rows)
        if not weights.any():
            return weights
    return check_weights(weights, n_rows)


def _numeric(block: Block, accept_sparse: bool) -> Block:
    return block._replace(X=check_matrix(block.X, "X", accept_sparse=accept_sparse))
