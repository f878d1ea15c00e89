"""What turns a single-machine estimator into one that also takes Dask collections."""

from collections.abc import Callable
from functools import partial, wraps
from typing import Any, ClassVar

import numpy as np

from fastml._algorithms.blockwise.passes import Block, added, each_by
from fastml._algorithms.linear.moments import merge_moments, moments
from fastml._protocol.ecosystem import has_fit_parameter, is_regressor
from fastml._protocol.estimator import Estimator, fitted, fitting
from fastml._protocol.stored import is_ours
from fastml.dask._blocks import Blocks
from fastml.dask._graphs import is_dask
from fastml.dask._lazy import lazily
from fastml.dask._targets import with_targets

_ROW_BY_ROW = [
    "apply",
    "decision_function",
    "inverse_transform",
    "predict",
    "predict_joint_log_proba",
    "predict_log_proba",
    "predict_proba",
    "predict_quantiles",
    "score_samples",
    "transform",
]
_IN_MEMORY_ONLY = ["decision_path", "partial_fit", "radius_neighbors", "radius_neighbors_graph"]


class DaskEstimator(Estimator):
    """The first base of a class whose second is the single-machine estimator.

    That one's methods are kept for data in memory. When X is a Dask collection, `fit` goes to
    `_fit_blocks`, the methods that answer row by row become lazy, and none gathers X.
    """

    _local: ClassVar[type[Estimator]]
    _on_workers: ClassVar[tuple[str, ...]] = ()  # fitted attributes that refer to Dask's data

    def __init_subclass__(cls, **options: Any) -> None:
        super().__init_subclass__(**options)
        if not is_ours(cls) or len(cls.__bases__) < 2:
            return
        cls._local = cls.__bases__[1]
        on_dask: dict[str, Any] = (
            {name: partial(lazily, name) for name in _ROW_BY_ROW}
            | {name: partial(_refuse, name) for name in _IN_MEMORY_ONLY}
            | {"fit": fitting(_fit), "score": fitted(cls._score), "fit_transform": _fit_transform}
        )
        for name, method in on_dask.items():
            if hasattr(cls, name):
                setattr(cls, name, _choosing(getattr(cls, name), method))

    def _fit_blocks(self, blocks: Blocks) -> None:
        """Set the fitted attributes. The blocks' values are not yet checked."""
        raise NotImplementedError

    def _score(self, X: Any, y: Any = None, sample_weight: Any = None) -> float:
        """Return R squared, or else the weighted mean of the blocks' scores."""
        blocks, model = Blocks(X, y, sample_weight), self.to_local()
        if not is_regressor(self):
            score, weight = blocks.reduce(_weighted_score, added, model, sample_weight is not None)
            return float(score / weight)
        merge = each_by(added, merge_moments)
        errors, targets = blocks.then(with_targets).reduce(_squared_errors, merge, model)
        spreads = targets.scatter.diagonal()
        return float(1 - np.divide(errors, spreads, np.sign(errors), where=spreads > 0).mean())

    def to_local(self) -> Any:
        """Return the single-machine estimator with the same parameters and fitted state.

        It needs no Dask. This is also what `fastml.save` stores, and pickle if it is fitted.
        """
        local: Any = object.__new__(self._local)
        vars(local).update(vars(self))
        for name in self._on_workers:
            vars(local).pop(name, None)
        return local

    def _stored_form(self) -> Any:
        return self.to_local()

    def __reduce_ex__(self, protocol: Any) -> Any:
        if is_ours(type(self)) and self._has_state():
            return self._local, (), self.to_local().__getstate__()
        return super().__reduce_ex__(protocol)


def _choosing(in_memory: Callable[..., Any], on_dask: Callable[..., Any]) -> Callable[..., Any]:
    @wraps(in_memory)
    def method(self: Any, *args: Any, **kwargs: Any) -> Any:
        X = args[0] if args else kwargs.get("X")
        return (on_dask if is_dask(X) else in_memory)(self, *args, **kwargs)

    return method


def _fit(model: Any, X: Any, y: Any = None, sample_weight: Any = None) -> Any:
    tags = model.__sklearn_tags__()
    if sample_weight is not None and not has_fit_parameter(model, "sample_weight"):
        raise TypeError(f"{type(model).__name__}.fit takes no sample_weight.")
    y = y if tags.target_tags.required else None
    blocks = Blocks(X, y, sample_weight, getattr(model, "n_jobs", None))
    model._fit_blocks(blocks.check_columns(model, reset=True))
    return model


def _fit_transform(model: Any, X: Any, y: Any = None, **params: Any) -> Any:
    return model.fit(X, y, **params).transform(X)


def _refuse(name: str, *args: Any, **kwargs: Any) -> None:
    raise TypeError(f"{name} does not take a Dask collection. Pass a block of X at a time.")


def _weighted_score(block: Block, model: Any, is_weighted: bool) -> tuple[float, float]:
    weights = (block.weights,) if is_weighted else ()
    return model.score(block.X, block.y, *weights) * block.weights.sum(), block.weights.sum()


def _squared_errors(block: Block, model: Any) -> tuple[Any, ...]:
    y = block.y.reshape(len(block.y), -1)
    errors = block.weights @ (y - model.predict(block.X).reshape(y.shape)) ** 2
    return errors, moments(y, block.weights)
