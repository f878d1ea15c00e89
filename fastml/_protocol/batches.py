"""The labels of a classifier that learns from one batch at a time."""

from typing import Any

import numpy as np

from fastml._protocol.targets import Labels, check_labels


def check_batch_labels(y: Any, n_rows: int, classes: Any, known: np.ndarray | None) -> Labels:
    """Encode y among all the classes: those `known` from earlier calls, or passed as `classes`."""
    if classes is not None:
        classes = np.unique(classes)
        if known is not None and not np.array_equal(known, classes):
            raise ValueError(f"classes={classes} is not the same as on the last call: {known}.")
        known = classes
    if known is None:
        raise ValueError("classes must be passed on the first call to partial_fit.")
    return labels_among(y, n_rows, known)


def labels_among(y: Any, n_rows: int, classes: np.ndarray) -> Labels:
    """Encode y by position in `classes`, which must hold every label."""
    seen, places = check_labels(y, n_rows), {label: i for i, label in enumerate(classes.tolist())}
    if unknown := [label for label in seen.classes.tolist() if label not in places]:
        raise ValueError(f"y has labels that are not in classes: {unknown}.")
    codes = np.array([places[label] for label in seen.classes.tolist()], np.int32)
    return Labels(classes, codes[seen.codes])
