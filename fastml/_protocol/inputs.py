"""Checks of X: whatever users hold becomes a contiguous array or canonical CSR matrix of floats.

scikit-learn's checks take longer than a small fit, so plain numbers are checked here.
Everything else, and all that fails, goes to scikit-learn, which words the error.
"""

import copy
from collections.abc import Callable
from dataclasses import dataclass
from itertools import product
from typing import Any, Literal, TypeVar

import numpy as np
from numpy.typing import DTypeLike
from scipy import sparse
from sklearn.utils.validation import assert_all_finite, check_array, validate_data

from fastml._protocol.frames import column_names, frame_numbers, unwrapped
from fastml._protocol.sparse import canonical_csr, check_sparse_structure
from fastml._runtime.memory import require_int32
from fastml._runtime.pool import run_blocks

FLOATS = (np.float64, np.float32)
FLOAT64 = (np.float64,)

T = TypeVar("T")
Order = Literal["C", "F"] | None
_CHUNK = 1 << 17  # its mask stays in the cache
_TILE_SIDE = 200
_FEW_STREAMS = 16  # columns that the cache can follow side by side


def check_features(
    estimator: Any,
    X: Any,
    *,
    reset: bool,
    dtypes: tuple[type, ...] = FLOATS,
    order: Order = "C",
    accept_sparse: bool = False,
    allow_nan: bool = False,
    min_rows: int = 1,
    sort: bool = True,
    scan: bool = True,
) -> Any:
    """Check an estimator's X, and record (`reset=True`) or verify its width and column names.

    X keeps its dtype if that is in `dtypes`, and otherwise takes the first. `order=None` keeps a C
    or Fortran layout. The result may share memory with the user's data: never write to it.
    With `sort=False` a sparse row's columns may be unsorted and repeated, which a product allows.
    `scan=False` is for `in_one_pass`.
    """
    wanted = _Wanted("X", dtypes, order, accept_sparse, allow_nan, min_rows, sort, scan)
    if (plain := wanted.quickly(X)) is None:
        X = validate_data(estimator, _screened(X, "X"), reset=reset, **wanted.options())
        return wanted.normalised(X)
    if not has_usual_columns(estimator, plain.shape[1], column_names(X), reset):
        validate_data(estimator, X, reset=reset, skip_check_array=True)
    return plain


def in_one_pass(compute: Callable[[Any], T], estimator: Any, X: Any, **options: Any) -> T:
    """Return `compute(check_features(...))`, without first scanning X for NaN and infinity.

    That scan takes as long as a product. `compute` must be safe on such values, and raise
    ValueError when they show in its result.
    """
    X = check_features(estimator, X, scan=False, **options)
    try:
        return compute(X)
    except ValueError as error:
        failure = error
    assert_all_finite(X, estimator_name=type(estimator).__name__, input_name="X")
    raise failure


def check_matrix(
    matrix: Any,
    name: str,
    *,
    dtypes: tuple[type, ...] = FLOATS,
    order: Order = "C",
    accept_sparse: bool = False,
    allow_nan: bool = False,
    min_rows: int = 1,
    scan: bool = True,
) -> Any:
    """Check a matrix that is not an estimator's X, in the way of `check_features`."""
    wanted = _Wanted(name, dtypes, order, accept_sparse, allow_nan, min_rows, scan=scan)
    if (plain := wanted.quickly(matrix)) is not None:
        return plain
    matrix = check_array(_screened(matrix, name), input_name=name, **wanted.options())
    return wanted.normalised(matrix)


def check_vector(values: Any, name: str, length: int) -> np.ndarray:
    """Return `length` finite numbers as a contiguous float64 array."""
    if not is_plain(values := unwrapped(values), 1, "biuf") or not np.isfinite(values).all():
        options = {"ensure_2d": False, "ensure_min_samples": 0, "allow_nd": True}
        values = check_array(values, dtype=np.float64, input_name=name, **options)
    if values.shape != (length,):
        raise ValueError(f"{name} must have the shape ({length},); got {values.shape}.")
    return laid_out(values, np.float64)


def is_plain(values: Any, ndim: int, kinds: str) -> bool:
    """Return whether `values` is a bare NumPy array of this rank and one of these dtype kinds."""
    return type(values) is np.ndarray and values.ndim == ndim and values.dtype.kind in kinds


def has_usual_columns(estimator: Any, width: int, names: list[Any] | None, reset: bool) -> bool:
    """Record or verify the columns, unless they give scikit-learn anything to say or undo."""
    known = vars(estimator).get("feature_names_in_")
    if not reset:
        has_same_names = names is None if known is None else known.tolist() == names
        return has_same_names and vars(estimator).get("n_features_in_") == width
    if names is None:
        if known is not None:
            return False
    elif set(map(type, names)) == {str} and len(set(names)) == width:
        estimator.feature_names_in_ = np.array(names, object)
    else:
        return False
    estimator.n_features_in_ = width
    return True


@dataclass(slots=True)
class _Wanted:
    """The form that a caller wants a matrix in."""

    name: str
    dtypes: tuple[type, ...]
    order: Order
    accept_sparse: bool
    allow_nan: bool
    min_rows: int
    sort: bool = True
    scan: bool = True

    def quickly(self, X: Any) -> Any:
        """Return X converted, if it holds plain numbers with nothing to complain of."""
        if type(X) is np.ndarray:
            return self._array(X, self.dtypes)
        if type(X) is list:
            return self._array(_listed(X), self.dtypes[:1])
        if sparse.issparse(X):
            return self._csr(X) if self.accept_sparse else None
        return self._array(frame_numbers(X), self.dtypes)

    def options(self) -> dict[str, Any]:
        """Return the arguments that ask the same of scikit-learn."""
        return {
            "dtype": list(self.dtypes),
            "order": self.order,
            "accept_sparse": self.accept_sparse and "csr",
            "ensure_all_finite": "allow-nan" if self.allow_nan else True,
            "ensure_min_samples": self.min_rows,
        }

    def normalised(self, X: Any) -> Any:
        require_int32(max(X.shape), f"rows or columns in {self.name}")
        if sparse.issparse(X):
            return canonical_csr(X, self.sort)
        return laid_out(X, X.dtype, self.order)

    def _array(self, X: Any, dtypes: tuple[type, ...]) -> np.ndarray | None:
        if not is_plain(X, 2, "biuf") or X.shape[0] < self.min_rows or X.shape[1] == 0:
            return None
        require_int32(max(X.shape), "rows or columns")
        dtype = X.dtype if X.dtype in dtypes else np.dtype(dtypes[0])
        if X.dtype.kind != "f":
            return laid_out(X, dtype, self.order)
        if X.itemsize > dtype.itemsize:
            with np.errstate(over="ignore"):
                X = laid_out(X, dtype, self.order)
        X = laid_out(X, dtype, self.order)
        return X if not self.scan or _is_finite(X.ravel("K"), self.allow_nan) else None

    def _csr(self, X: Any) -> Any:
        is_whole = X.dtype.kind in "biu"
        if X.format != "csr" or X.ndim != 2 or not (X.dtype in self.dtypes or is_whole):
            return None
        if X.shape[0] < self.min_rows or X.shape[1] == 0:
            return None
        X = _screened(X, self.name)
        if X.dtype not in self.dtypes:  # such as word counts, which SciPy's astype would also sort
            X = copy.copy(X)
            X.data = X.data.astype(self.dtypes[0])
        X = self.normalised(X)
        return X if not self.scan or _is_finite(X.data, self.allow_nan) else None


def _listed(rows: list[Any]) -> np.ndarray | None:
    try:
        return np.asarray(rows)
    except (TypeError, ValueError):  # such as rows of unequal length
        return None


def laid_out(X: np.ndarray, dtype: DTypeLike, order: Order = "C") -> np.ndarray:
    """Return X as a bare, contiguous and aligned array, copying only if it is not one."""
    order = order or ("F" if X.flags.fnc else "C")
    if X.size > _CHUNK and X.ndim == 2 and not (X.dtype == dtype and X.flags[order]):
        return _copied(np.asarray(X), np.empty(X.shape, dtype, order))
    X = np.asarray(X, dtype, order=order)
    return X if X.flags.aligned else X.copy("K")


def _copied(X: np.ndarray, copy: np.ndarray) -> np.ndarray:
    """Fill `copy` with X on all threads, in tiles that stay in the cache if the layouts differ."""
    width = min(X.shape[1], _TILE_SIDE)
    if width <= _FEW_STREAMS and copy.flags.c_contiguous:  # tiles would only pass the GIL around
        run_blocks(lambda a, b: np.copyto(copy[a:b], X[a:b], "unsafe"), len(X), width / 2)
        return copy
    height = _TILE_SIDE**2 // width

    def fill(start: int, stop: int) -> None:
        for i, j in product(range(start, stop, height), range(0, X.shape[1], width)):
            tile = np.s_[i : min(i + height, stop), j : j + width]
            copy[tile] = X[tile]

    run_blocks(fill, len(X), X.shape[1], multiple_of=height)
    return copy


def _is_finite(values: np.ndarray, allow_nan: bool) -> bool:
    if values.size <= _CHUNK:  # a call of count_nonzero costs less than one of any or all
        if allow_nan:
            return not np.count_nonzero(np.isinf(values))
        return bool(np.count_nonzero(np.isfinite(values)) == values.size)

    def is_clean(start: int, stop: int) -> bool:
        firsts = range(start, stop, _CHUNK)
        return all(_is_finite(values[i : min(i + _CHUNK, stop)], allow_nan) for i in firsts)

    return all(run_blocks(is_clean, values.size, item_ns=0.1))


def _screened(X: Any, name: str) -> Any:
    """Deal with what scikit-learn's checks would crash on or silently misread."""
    if sparse.issparse(X):
        check_sparse_structure(X, name)
    elif np.ma.is_masked(X):
        return X.astype(np.float64).filled(np.nan)
    return X
