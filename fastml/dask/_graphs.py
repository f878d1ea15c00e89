"""Dask collections as lists of delayed blocks of rows, and the tasks that run on those."""

import uuid
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import dask
import dask.array as da
import dask.dataframe as dd
import numpy as np
from dask.base import get_scheduler
from dask.delayed import Delayed
from dask.highlevelgraph import HighLevelGraph
from dask.task_spec import Task, TaskRef

from fastml._protocol.estimator import with_jobs
from fastml._runtime.blas import single_threaded_blas

_FAN_IN = 8
# The tasks that begin a frame's shuffle on disk, and its shuffle or join between workers.
_UNORDERED = "zpartd-", "shuffle-transfer-", "hash-join-transfer-"


def is_dask(data: Any) -> bool:
    """Return whether `data` is a Dask array, frame or series."""
    return isinstance(data, da.Array) or is_frame(data)


def is_frame(data: Any) -> bool:
    """Return whether `data` is a Dask frame or series."""
    return isinstance(data, dd.DataFrame | dd.Series)


def require_table(X: Any) -> Any:
    """Return a Dask frame, or a matrix whose blocks are whole rows of a known width."""
    if not is_dask(X):
        raise TypeError(f"X must be a Dask array or frame; got a {type(X).__name__}.")
    if X.ndim != 2:
        raise ValueError(
            f"Expected a 2D array or a frame, but X is {X.ndim}D. Give a single feature as "
            "X[:, None] or X.to_frame()."
        )
    if isinstance(X, da.Array) and np.isnan(X.shape[1]):
        return X.copy().compute_chunk_sizes()
    return X


def row_blocks(data: Any) -> tuple[list[Delayed], list[float]]:
    """Return the blocks of whole rows, and their lengths: NaN where Dask does not know."""
    if not isinstance(data, da.Array):
        # Tuning joins more files into a block the fewer columns are read, parting X from its y.
        with dask.config.set({"optimization.tune.active": False}):
            parts = list(data.to_delayed())
        return parts, [np.nan] * len(parts)
    if data.npartitions > data.numblocks[0]:
        data = data.rechunk(dict.fromkeys(range(1, data.ndim), -1))
    return list(data.to_delayed().ravel()), list(data.chunks[0])


def joint_blocks(frames: dict[str, Any]) -> list[Delayed]:
    """Return, for each partition, a dict of the blocks of frames that have equally many.

    Taken apart, columns of one frame would each repeat its merges and shuffles, and those give
    their rows in a different order every time.
    """
    names = list(frames)
    joined = dd.map_partitions(
        lambda *blocks: dict(zip(names, blocks, strict=True)),
        *frames.values(),
        meta=(None, object),
        enforce_metadata=False,
        transform_divisions=False,
        align_dataframes=False,
    )
    return row_blocks(joined)[0]


def shuffles_behind(parts: list[Delayed]) -> set[str]:
    """Return the names of the steps that leave the blocks' rows in an order of their own."""
    names = (key[0] if isinstance(key, tuple) else key for key in parts[0].__dask_graph__())
    return {name for name in map(str, names) if name.startswith(_UNORDERED)}


def task(function: Callable[..., Any], *inputs: Any, n_jobs: int | None = None) -> Delayed:
    """Return the delayed `function(*inputs)`. `dask.delayed` takes several times as long to say so.

    Dask runs a task on each core, so a task has one thread unless `n_jobs` says otherwise.
    """
    label = getattr(function, "func", function).__name__.strip("_<>")
    key = f"fastml-{label}-{uuid.uuid4().hex}"
    sources = [x for x in inputs if isinstance(x, Delayed)]
    arguments = (TaskRef(x.key) if isinstance(x, Delayed) else x for x in inputs)
    layer = {key: Task(key, partial(_run, n_jobs or 1, function), *arguments)}
    return Delayed(key, HighLevelGraph.from_collections(key, layer, sources))  # type: ignore[arg-type]


def _run(n_jobs: int, function: Callable[..., Any], *inputs: Any) -> Any:
    with single_threaded_blas():
        return with_jobs(n_jobs, function, *inputs)


def computed(result: Delayed) -> Any:
    """Return `result.compute()` without optimising again: `row_blocks` has, once for all passes."""
    return get_scheduler(collections=[result])(result.dask, result.key)


def merged(merge: Callable[[list[Any]], Any], parts: Sequence[Delayed]) -> Delayed:
    """Merge the parts that are not None by a fixed tree, so that no bit depends on timing."""
    while len(parts) > 1:
        groups = (parts[first : first + _FAN_IN] for first in range(0, len(parts), _FAN_IN))
        parts = [merged_at_once(merge, group) for group in groups]
    return parts[0]


def merged_at_once(merge: Callable[[list[Any]], Any], parts: Sequence[Delayed]) -> Delayed:
    """Merge the parts that are not None in one task. If all are, so is the result."""
    return task(partial(_merge, merge), *parts)


def _merge(merge: Callable[[list[Any]], Any], *parts: Any) -> Any:
    present = [part for part in parts if part is not None]
    return merge(present) if present else None


def as_array(parts: Sequence[Delayed], lengths: Sequence[float], sample: Any) -> da.Array:
    """Return the array of these blocks of rows, each of the type and width of `sample`."""
    name, rest = f"fastml-rows-{uuid.uuid4().hex}", sample.shape[1:]
    layer = {(name, i, *[0] * len(rest)): part.key for i, part in enumerate(parts)}
    graph = HighLevelGraph.from_collections(name, layer, parts)  # type: ignore[arg-type]
    return da.Array(graph, name, (tuple(lengths), *((size,) for size in rest)), meta=sample[:0])
