"""Reads a network's graph, and the columns of its data."""

from collections.abc import Iterable, Mapping
from graphlib import CycleError, TopologicalSorter
from typing import Any

import numpy as np
from scipy import sparse

from fastml._protocol.tokens import as_column


def parents_of(variables: Iterable[Any], edges: Any, source: str) -> dict[Any, list[Any]]:
    """Return each variable's parents, in the order of the edges. `source` named the variables."""
    parents: dict[Any, list[Any]] = {variable: [] for variable in variables}
    own_name = {variable: variable for variable in parents}  # "a", for NumPy's str_("a")
    for edge in edges:
        if isinstance(edge, str) or not hasattr(edge, "__len__") or len(edge) != 2:
            raise ValueError(f"edges must hold (parent, child) pairs; got {edge!r}.")
        if strangers := [end for end in edge if end not in parents]:
            raise ValueError(f"edges names the variable {strangers[0]!r}, which {source} lacks.")
        parent, child = edge
        if parent not in parents[child]:
            parents[child].append(own_name[parent])
    parents_first(parents)
    return parents


def parents_first(parents: Mapping[Any, list[Any]]) -> list[Any]:
    """Return the variables in an order that puts each after its parents."""
    try:
        return list(TopologicalSorter(parents).static_order())
    except CycleError as error:
        cycle = " -> ".join(map(repr, error.args[1]))
        raise ValueError(f"The graph has a cycle, {cycle}. Remove one of its edges.") from None


def named_columns(X: Any, default_names: list[Any] | None = None) -> dict[Any, Any]:
    """Return the columns of a frame, a dict of columns, or an array, whose columns are numbered."""
    if isinstance(X, Mapping):
        return dict(X)
    if hasattr(X, "columns"):
        if len(set(X.columns)) < len(X.columns):
            raise ValueError("X has two columns of the same name. Rename or drop one.")
        return {name: X[name] for name in X.columns}
    if sparse.issparse(X):
        raise TypeError("X cannot be sparse; pass a frame, or X.toarray().")
    array = X if isinstance(X, np.ndarray) else np.array(X, object)
    if array.ndim != 2:
        raise ValueError(f"X must be a frame or a 2D array; got the shape {array.shape}.")
    names = default_names or range(array.shape[1])
    if len(names) != array.shape[1]:
        raise ValueError(f"X has {array.shape[1]} features, but the network has {len(names)}.")
    return dict(zip(names, np.asanyarray(array).T, strict=True))


def column_tokens(columns: Mapping[Any, Any], variables: Iterable[Any]) -> list[Any]:
    """Return the variables' columns as arrays of one length."""
    tokens = []
    for variable in variables:
        if variable not in columns:
            raise ValueError(f"X lacks the column {variable!r}. For partial data, use query.")
        if isinstance(columns[variable], str):
            raise TypeError(f"Column {variable!r} is one string; put it in a list.")
        tokens.append(as_column(columns[variable], f"Column {variable!r}"))
    lengths = set(map(len, tokens))
    if len(lengths) != 1 or 0 in lengths:
        raise ValueError(
            f"X needs one or more columns of the same length, not 0; got lengths {sorted(lengths)}."
        )
    return tokens
