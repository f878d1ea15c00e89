"""Checks of the parameters that choose a distance, for every estimator that has a `metric`."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from scipy import sparse

from fastml._protocol.inputs import check_vector
from fastml._protocol.parameters import ARRAY, NONE, POSITIVE, Rule, instance, one_of, real

# Each name's kind of distance, and its power unless the user gives that.
_METRICS: dict[str, tuple[str, float | None]] = {
    **dict.fromkeys(["euclidean", "l2"], ("minkowski", 2.0)),
    **dict.fromkeys(["minkowski", "p"], ("minkowski", None)),
    **dict.fromkeys(["manhattan", "cityblock", "l1"], ("minkowski", 1.0)),
    **dict.fromkeys(["chebyshev", "infinity"], ("minkowski", np.inf)),
    **{name: (name, 2.0) for name in ["sqeuclidean", "cosine", "haversine", "precomputed"]},
}
METRIC_NAMES = tuple(_METRICS)

METRIC = Rule(
    f"one of {', '.join(map(repr, METRIC_NAMES))} (for any other, pass its distances as X with "
    "'precomputed')",
    lambda name: isinstance(name, str) and name in _METRICS,
).advising(
    {
        "seuclidean": "Standardise the columns and use 'euclidean'.",
        "mahalanobis": "Whiten the rows with PCA(whiten=True) and use 'euclidean'.",
        "correlation": "Subtract each row's mean and use 'cosine'.",
        "hamming": "For binary columns, 'manhattan' finds the same neighbours.",
        "nan_euclidean": "Impute the missing values and use 'euclidean'.",
    }
)
POWER = real(0, np.inf, "(]") | NONE
METRIC_PARAMS = instance("a dict", dict) | NONE
BOXSIZE = POSITIVE | ARRAY | NONE
ALGORITHM = one_of("auto", "ball_tree", "kd_tree", "brute")


def check_metric(
    X: Any,
    metric: str,
    p: float | None = 2,
    metric_params: Mapping[str, Any] | None = None,
    boxsize: Any = None,
) -> tuple[str, float, np.ndarray | None, np.ndarray | None]:
    """Return the fields of the neighbour search's `Metric` for checked rows X.

    The parameters have passed the rules above.
    """
    kind, power = _METRICS[metric]
    n_rows, n_features = X.shape
    params = metric_params or {}
    if unknown := params.keys() - ({"p", "w"} if power is None else set()):
        raise ValueError(
            f"metric={metric!r} takes no parameter {', '.join(sorted(map(repr, unknown)))}. "
            "Only 'minkowski' has any: 'p' and the weights 'w'."
        )
    if kind == "haversine" and n_features != 2:
        raise ValueError(
            f"The haversine metric takes latitude and longitude; got {n_features} columns."
        )
    if kind == "precomputed" and n_rows != n_features:
        raise ValueError(f"A precomputed matrix must be square; got {n_rows} x {n_features}.")
    if power is None:
        POWER.check("p", given := params.get("p", p))
        power = 2.0 if given is None else float(given)

    scales = None
    if params.get("w") is not None:
        weights = check_vector(params["w"], "w", n_features)
        if weights.min() < 0:
            raise ValueError("The metric's weights w cannot be negative.")
        scales = np.where(weights > 0, weights ** (1 / power), 0)
    if boxsize is None:
        return kind, power, None, scales
    if kind not in ("minkowski", "sqeuclidean") or sparse.issparse(X):
        raise ValueError("boxsize needs dense rows and a Minkowski metric, such as 'euclidean'.")
    return kind, power, _periods(boxsize, n_features, scales), scales


def _periods(boxsize: Any, n_features: int, scales: np.ndarray | None) -> np.ndarray:
    periods = np.array(boxsize, np.float64)
    if periods.shape not in ((), (n_features,)) or not (periods > 0).all():
        raise ValueError(
            f"boxsize must be one positive length, or one for each of the {n_features} features "
            f"(inf for a feature that does not wrap); got {boxsize!r}."
        )
    return np.full(n_features, periods) * (1 if scales is None else np.where(scales > 0, scales, 1))
