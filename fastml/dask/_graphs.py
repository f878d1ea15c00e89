"""Dask collections as lists of delayed blocks of rows, and the tasks that run on those."""

import uuid
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import dask
import dask.array as da
import dask.dataframe as dd
import numpy as np
import pandas as pd
from dask.base import get_scheduler
from dask.callbacks import Callback
from dask.delayed import Delayed
from dask.highlevelgraph import HighLevelGraph
from dask.task_spec import Alias, DataNode, Task, TaskRef
from scipy import sparse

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
    layer = {key: Task(key, partial(run_task, n_jobs, function), *arguments)}
    return Delayed(key, _graph(key, layer, sources))


def held(value: Any) -> Delayed:
    """Return a value as one node of a graph, so that it reaches each worker once."""
    key = f"fastml-{type(value).__name__}-{uuid.uuid4().hex}"
    return Delayed(key, _graph(key, {key: DataNode(key, value)}, []))


def _graph(name: str, layer: dict[Any, Any], sources: Sequence[Delayed]) -> HighLevelGraph:
    """Return `HighLevelGraph.from_collections`, without its slow questions to each source."""
    layers: dict[str, Any] = {name: layer}
    dependencies: dict[str, set[str]] = {name: set()}
    for source in sources:
        graph, (last,) = source.dask, source.__dask_layers__()
        if not isinstance(graph, HighLevelGraph):
            graph = HighLevelGraph({last: graph}, {last: set()})
        layers |= graph.layers
        dependencies |= graph.dependencies
        dependencies[name].add(last)
    return HighLevelGraph(layers, dependencies)


def run_task(n_jobs: int | None, function: Callable[..., Any], *inputs: Any) -> Any:
    """Call a function as a task is called."""
    with single_threaded_blas():
        return with_jobs(n_jobs or 1, function, *inputs)


def computed(results: Sequence[Delayed]) -> list[Any]:
    """Return `dask.compute` without optimising again: `row_blocks` has, once for all passes."""
    graph, keys = _graph("fastml-results", {}, results), [result.key for result in results]
    return list(get_scheduler(collections=results[:1])(graph, keys))


def is_unconfigured() -> bool:
    """Return whether Dask would use its default threads, with nothing to watch them."""
    settings = (dask.config.get(name, None) for name in ("num_workers", "pool"))
    return get_scheduler() is None and not any(settings) and not Callback.active


def at_hand(part: Any) -> Any:
    """Return a block's rows if they lie in this process's memory, and otherwise the block."""
    if not isinstance(part, Delayed):
        return part
    node = part.dask[part.key]
    while isinstance(node, Alias):
        node = part.dask.get(node.target)
    node = node.value if isinstance(node, DataNode) else node
    is_rows = isinstance(node, np.ndarray | pd.DataFrame | pd.Series) or sparse.issparse(node)
    return node if is_rows else part


def merged(merge: Callable[[list[Any]], Any], parts: Sequence[Delayed]) -> Delayed:
    """Merge the parts that are not None by a fixed tree, so that no bit depends on timing."""
    return _by_tree(partial(merged_at_once, merge), parts, 1)[0]


def merged_here(merge: Callable[[list[Any]], Any], parts: Sequence[Any]) -> Any:
    """Return the value of `merged`, of delayed parts or computed ones. The last step is no task."""
    if isinstance(parts[0], Delayed):
        parts = computed(_by_tree(partial(merged_at_once, merge), parts, _FAN_IN))
    return run_task(1, _by_tree, lambda group: _merge(merge, *group), parts, 1)[0]


def _by_tree(join: Callable[[Any], Any], parts: Sequence[Any], n_left: int) -> Sequence[Any]:
    while len(parts) > n_left:
        parts = [join(parts[first : first + _FAN_IN]) for first in range(0, len(parts), _FAN_IN)]
    return parts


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
    graph = _graph(name, layer, parts)
    return da.Array(graph, name, (tuple(lengths), *((size,) for size in rest)), meta=sample[:0])
