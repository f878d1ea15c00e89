"""Checks of y and sample_weight, with the same quick path for plain arrays as X has."""

from numbers import Real
from typing import Any, NamedTuple

import numpy as np
from sklearn.utils.class_weight import compute_class_weight
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import check_array, column_or_1d

from fastml._protocol.frames import unwrapped
from fastml._protocol.inputs import check_vector, is_plain, laid_out

_MOST_WEIGHT = 1e290  # leaves room for a sum over 2**31 rows
_FEW_CLASSES = 10  # scikit-learn never suspects so few of being a regression target


class Labels(NamedTuple):
    """The sorted distinct labels, and each row's position among them as int32."""

    classes: np.ndarray
    codes: np.ndarray


def check_labels(y: Any, n_rows: int) -> Labels:
    """Check and encode a classifier's y."""
    if not is_plain(y := unwrapped(y), 1, "biuU") or len(y) != n_rows:
        y = _checked(y, n_rows, dtype=None, multi_output=False)
    return _encoded(y)


def check_label_columns(y: Any, n_rows: int) -> tuple[list[Labels], int]:
    """Check and encode each column of a y that may have several; also return y's rank."""
    if not is_plain(y := unwrapped(y), 1, "biuU") or len(y) != n_rows:
        y = _checked(y, n_rows, dtype=None, multi_output=True)
    return [_encoded(column) for column in ([y] if y.ndim == 1 else y.T)], y.ndim


def check_targets(y: Any, n_rows: int, *, multi_output: bool = False) -> np.ndarray:
    """Return a regressor's y as contiguous float64; with `multi_output` it keeps its rank."""
    if not is_plain(y := unwrapped(y), 1, "biuf") or len(y) != n_rows or not np.isfinite(y).all():
        y = _checked(y, n_rows, dtype=np.float64, multi_output=multi_output)
    return laid_out(y, np.float64)


def check_weights(sample_weight: Any, n_rows: int) -> np.ndarray:
    """Return non-negative float64 weights, not all zero; ones for None. Never write to them."""
    if sample_weight is None:
        return np.ones(n_rows)
    if isinstance(sample_weight, Real):
        sample_weight = np.full(n_rows, sample_weight)
    weights = check_vector(sample_weight, "sample_weight", n_rows)
    if weights.min() < 0:
        raise ValueError("Negative values in sample_weight are not allowed; zero drops a row.")
    if (greatest := weights.max()) > _MOST_WEIGHT:
        raise ValueError(f"sample_weight reaches {greatest:g}, so sums would overflow. Rescale it.")
    if greatest == 0:
        raise ValueError("sample_weight is zero for every row; at least one must be non-zero.")
    return weights


def class_weights(class_weight: Any, labels: Labels, weights: np.ndarray) -> np.ndarray:
    """Return the factor on each class's rows that `class_weight` asks for."""
    if class_weight is None:
        return np.ones(len(labels.classes))
    if isinstance(class_weight, str):  # "balanced"
        totals = np.bincount(labels.codes, weights, len(labels.classes))
        share = totals.sum() / np.count_nonzero(totals)
        return np.divide(share, totals, out=np.zeros_like(totals), where=totals > 0)
    factors = compute_class_weight(class_weight, classes=labels.classes, y=labels.classes)
    if not (np.isfinite(factors).all() and factors.min() >= 0):
        raise ValueError(f"class_weight must be finite and not negative; got {class_weight}.")
    return factors


def _checked(y: Any, n_rows: int, dtype: type | None, multi_output: bool) -> np.ndarray:
    if y is None:
        raise ValueError("This estimator requires y to be passed, but the target y is None.")
    if np.ma.is_masked(y):
        raise ValueError("y has masked values. Drop those rows or fill them in.")
    if dtype is None and hasattr(y, "to_numpy"):
        y = y.to_numpy()  # check_array would turn nullable integer and boolean labels into floats
    if dtype is None and (y := _as_array(y)).dtype == object and any(map(is_missing, y.flat)):
        raise ValueError("Input y contains NaN or missing labels. Drop those rows or fill them in.")
    y = check_array(y, dtype=dtype, ensure_2d=False, input_name="y")
    if len(y) != n_rows:
        raise ValueError(
            f"X and y have inconsistent numbers of samples: {n_rows} rows and {len(y)} targets."
        )
    return y if multi_output else column_or_1d(y, warn=True)


def _as_array(y: Any) -> Any:
    """Make an array, in which NaN among text labels does not become the label "nan"."""
    if hasattr(y, "dtype"):
        return y
    array = np.asarray(y)
    if array.dtype.kind == "U" and any(map(is_missing, (held := np.asarray(y, object)).flat)):
        return held
    return array


def is_missing(label: Any) -> bool:
    """Return whether a label is None, NaN, NaT or NA."""
    # pandas' NA compares to itself as NA, and NaN as False.
    return not isinstance(label, str) and (label is None or str(label == label) != "True")


def _encoded(y: np.ndarray) -> Labels:
    if y.dtype.kind not in "biuU":
        check_classification_targets(y)
        classes = np.array(sorted(set(y)), object) if y.dtype == object else np.unique(y)
        return Labels(classes, np.searchsorted(classes, y).astype(np.int32))
    # Counting beats sorting. On few labels, argmin is five times as quick as min.
    if y.dtype.kind != "U" and y.item(y.argmin()) >= 0 and y.item(y.argmax()) <= len(y):
        numbers = y.astype(np.intp, copy=False)
        (present,) = np.bincount(numbers).nonzero()
        places = np.empty(present[-1] + 1, np.int32)
        places[present] = np.arange(len(present))
        classes, codes = present.astype(y.dtype), places[numbers]
    else:
        classes, positions = np.unique(y, return_inverse=True)
        codes = positions.astype(np.int32)
    if len(classes) > max(_FEW_CLASSES, len(y) // 2):
        check_classification_targets(y)  # may warn
    return Labels(classes, codes)
