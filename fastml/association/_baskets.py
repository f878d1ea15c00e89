"""Reads baskets in each form that users hold them."""

from typing import Any

import numpy as np
from scipy import sparse

from fastml._protocol.inputs import check_matrix
from fastml._protocol.sparse import canonical_csr
from fastml._protocol.tokens import as_sequences, encode
from fastml._runtime.memory import require_int32

_FEW_ITEMS = 32  # so narrow a table is read sooner by its columns
_ADVICE = (
    "For quantities, pass `baskets > 0`. For names or ids of items, pass one list for each basket."
)


def check_baskets(baskets: Any) -> tuple[Any, np.ndarray]:
    """Return a CSR or CSC matrix with one entry for each item of each basket, and the items."""
    is_numeric = isinstance(baskets, np.ndarray) and baskets.dtype.kind in "biuf"
    if is_numeric or sparse.issparse(baskets) or hasattr(baskets, "columns"):
        matrix = _from_table(baskets)
        names = getattr(baskets, "columns", range(matrix.shape[1]))
        items = np.arange(len(names)) if isinstance(names, range) else np.fromiter(names, object)
        if items.dtype == object and len(set(items)) < len(items):
            raise ValueError("baskets has two columns of the same name. Merge or rename them.")
        return matrix, items

    tokens, offsets = as_sequences(baskets, "baskets", ordered=False)
    if len(offsets) == 1:
        raise ValueError("baskets is empty; at least one basket is needed.")
    require_int32(len(offsets) - 1, "baskets")
    items, codes = encode(tokens, "baskets")
    if len(items) and all(isinstance(item, bool | np.bool_) for item in items):
        raise ValueError("baskets holds True and False as items. Pass np.array(baskets) instead.")
    sizes = np.diff(offsets)
    if len(items) == 2 and set(items) == {0, 1} and sizes.min() == sizes.max() > 2:
        raise ValueError("baskets looks like a table of 1 and 0. Pass np.array(baskets) instead.")
    shape = len(sizes), len(items)
    matrix = sparse.csr_array((np.ones(len(codes), bool), codes, offsets), shape)
    return canonical_csr(matrix), items


def _from_table(table: Any) -> Any:
    try:
        dtypes = np.float32, np.float64, np.bool_, np.uint8
        values = check_matrix(table, "baskets", dtypes=dtypes, order=None, accept_sparse=True)
    except ValueError as error:
        error.add_note(f"A table of baskets holds True or False for each item. {_ADVICE}")
        raise
    if sparse.issparse(values):
        if (values.data < 0).any():
            raise ValueError("baskets has negative entries. To ignore them, pass `baskets > 0`.")
        return values if values.dtype == bool and values.data.all() else values > 0
    is_held = values.astype(bool, copy=False)
    if is_held is not values and (is_held != values).any():
        raise ValueError(f"baskets must hold only True and False, or 1 and 0. {_ADVICE}")
    if is_held.flags.f_contiguous or is_held.shape[1] <= _FEW_ITEMS:
        return _true_entries(is_held.T).T
    return _true_entries(is_held)


def _true_entries(table: np.ndarray) -> Any:
    """Return `sparse.csr_array(table)`, several times sooner."""
    places, width = np.flatnonzero(table), table.shape[1]
    starts = np.arange(len(table) + 1) * width
    offsets = places.searchsorted(starts)
    places -= starts[:-1].repeat(np.diff(offsets))
    return canonical_csr(
        sparse.csr_array((np.ones(len(places), bool), places, offsets), table.shape)
    )
