"""What trees and their ensembles need of scikit-learn, and their parameters' rules."""

from numbers import Integral
from typing import Any

import numpy as np
from sklearn.metrics import accuracy_score, r2_score
from sklearn.utils import _safe_indexing as take_rows
from sklearn.utils.metadata_routing import UNUSED

from fastml._protocol.categories import CATEGORICAL_FEATURES
from fastml._protocol.parameters import (
    ARRAY,
    CLASS_WEIGHT,
    NONE,
    RANDOM_STATE,
    Rule,
    instance,
    integer,
    one_of,
    real,
)

__all__ = ["UNUSED", "accuracy_score", "r2_score", "take_rows"]

COUNTS = np.uint8, np.uint16, np.uint32  # a stored count takes the smallest type that holds it


def fraction(high: float, ends: str) -> Rule:
    """Accept a float above 0. A whole number means a count, and is another rule's to accept."""
    interval = real(0, high, ends)

    def accepts(value: Any) -> bool:
        return not isinstance(value, Integral) and interval.accepts(value)

    return Rule(interval.description.replace("number", "float"), accepts)


GROWTH_RULES = {
    "max_depth": integer(1) | NONE,
    "min_samples_split": integer(2) | fraction(1, "(]"),
    "min_samples_leaf": integer(1) | fraction(1, "()"),
    "min_weight_fraction_leaf": real(0, 0.5),
    "max_features": integer(1) | fraction(1, "(]") | one_of("sqrt", "log2", None),
    "max_leaf_nodes": integer(2) | NONE,
    "min_impurity_decrease": real(0),
    "ccp_alpha": real(0),
    "random_state": RANDOM_STATE,
    "categorical_features": CATEGORICAL_FEATURES,
}
UNCONSTRAINED_RULES = GROWTH_RULES | {
    "criterion": one_of("gini", "entropy", "log_loss"),
    "class_weight": CLASS_WEIGHT | instance("a list of dicts", list),
}
CLASSIFIER_RULES = UNCONSTRAINED_RULES | {"monotonic_cst": ARRAY | NONE}
REGRESSOR_RULES = GROWTH_RULES | {
    "criterion": one_of("squared_error", "absolute_error", "poisson").advising(
        {"friedman_mse": "Use 'squared_error', which grows the same tree."}
    ),
    "monotonic_cst": ARRAY | NONE,
}
