"""A fitted model's answers for the rows of a Dask collection, as another one."""

import warnings
from copy import deepcopy
from functools import partial
from typing import Any

import dask.array as da
import dask.dataframe as dd
import numpy as np
import pandas as pd
from dask.dataframe.utils import meta_nonempty

from fastml._protocol.ecosystem import NotFittedError
from fastml.dask._graphs import as_array, held, require_table, row_blocks, task


def predict(model: Any, X: Any) -> Any:
    """Return `model.predict(X)` lazily, a block at a time.

    Parameters
    ----------
    model : estimator
        Any fitted model, or a pipeline. Later changes to it do not reach the result.
    X : Dask array or frame
        The rows.

    Returns
    -------
    Dask array
        It has a block for each block of rows in X.

    Examples
    --------
    >>> import dask.array as da, fastml.dask
    >>> model = fastml.svm.SVC().fit([[0], [9]], ["low", "high"])
    >>> fastml.dask.predict(model, da.from_array([[1], [8]], chunks=1)).compute().tolist()
    ['low', 'high']
    """
    return lazily("predict", model, X)


def predict_proba(model: Any, X: Any) -> Any:
    """Return `model.predict_proba(X)` lazily, a block at a time.

    Parameters
    ----------
    model, X : as for `predict`

    Returns
    -------
    Dask array
        A list of them, if the model has several outputs.

    Examples
    --------
    >>> import dask.array as da, fastml.dask
    >>> model = fastml.tree.DecisionTreeClassifier().fit([[0], [9]], ["a", "b"])
    >>> fastml.dask.predict_proba(model, da.from_array([[1], [8]], chunks=1)).compute()
    array([[1., 0.],
           [0., 1.]])
    """
    return lazily("predict_proba", model, X)


def transform(model: Any, X: Any) -> Any:
    """Return `model.transform(X)` lazily, a block at a time.

    Parameters
    ----------
    model, X : as for `predict`

    Returns
    -------
    Dask array
        A Dask frame, if the model's `set_output` asks for pandas.

    Examples
    --------
    >>> import dask.array as da, fastml.dask
    >>> model = fastml.cluster.KMeans(1).fit([[0], [2]])
    >>> fastml.dask.transform(model, da.from_array([[1], [8]], chunks=1)).compute()
    array([[0.],
           [7.]])
    """
    return lazily("transform", model, X)


def lazily(method: str, model: Any, X: Any, *args: Any, **kwargs: Any) -> Any:
    """Return the result of a method that answers each row by itself."""
    X, ask = require_table(X), partial(_ask, method, args, kwargs)
    parts, lengths = row_blocks(X)
    copied = held(deepcopy(model))
    sample = _sample(partial(ask, model), X, parts)

    def collect(output: int | None, like: Any) -> Any:
        if hasattr(like, "columns") and not isinstance(like, pd.DataFrame):
            raise ValueError('Dask has no polars frames. Call set_output(transform="pandas").')
        answer = partial(_answer, ask, output, like[:0])
        answers = [task(answer, copied, part, n_jobs=_n_jobs(model)) for part in parts]
        if isinstance(like, pd.DataFrame):
            return dd.from_delayed(answers, meta=like[:0])
        return as_array(answers, lengths, like)

    if isinstance(sample, list):
        return [collect(output, like) for output, like in enumerate(sample)]
    return collect(None, sample)


def _n_jobs(model: Any) -> int | None:
    return getattr(model, "n_jobs", None)


def _ask(method: str, args: tuple[Any, ...], kwargs: dict[str, Any], model: Any, X: Any) -> Any:
    return getattr(model, method)(X, *args, **kwargs)


def _answer(ask: Any, output: int | None, empty: Any, model: Any, X: Any) -> Any:
    if not X.shape[0]:
        return empty
    return ask(model, X) if output is None else ask(model, X)[output]


def _sample(ask: Any, X: Any, parts: list[Any]) -> Any:
    """Return the answer for one row, which shows the type and width of all."""
    made_up = (
        np.ones((1, X.shape[1]), X.dtype) if isinstance(X, da.Array) else meta_nonempty(X._meta)
    )
    try:
        with warnings.catch_warnings(action="ignore"):
            return ask(made_up[:1])
    except NotFittedError:
        raise
    except (TypeError, ValueError):
        # Some models refuse made-up values, such as unknown ids. A real row also shows real faults.
        rows = (part[:1].compute() for part in parts)
        if (row := next((row for row in rows if row.shape[0]), None)) is None:
            raise
    return ask(row)
