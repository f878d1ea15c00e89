"""What single trees and forests share: reading X and y, and predicting from stored trees."""

import math
from collections.abc import Iterator
from itertools import accumulate
from numbers import Integral
from typing import Any

import numpy as np

from fastml._algorithms.tree.predict import likeliest_classes, summed_values
from fastml._algorithms.tree.problem import Problem, Settings
from fastml._algorithms.tree.store import Trees
from fastml._protocol.categories import check_table, require_categories
from fastml._protocol.ecosystem import (
    ClassifierMixin,
    MultiOutputMixin,
    RegressorMixin,
    Tags,
    is_classifier,
)
from fastml._protocol.estimator import Estimator, fitted
from fastml._protocol.state import require
from fastml._protocol.targets import (
    Labels,
    check_label_columns,
    check_targets,
    check_weights,
    class_weights,
)
from fastml.tree._state import require_trees

_MOST_CLASSES = 2**16
_MOST_FEATURES = 2**29
_BLOCK_SHARES = 1 << 22


class TreeModel(MultiOutputMixin, Estimator):
    """An estimator that predicts the mean of one or more trees."""

    _is_oblique = False

    @property
    def _trees(self) -> Trees:
        raise NotImplementedError

    @property
    def _widths(self) -> tuple[int, ...]:
        """Each output's number of classes; 1 in regression."""
        raise NotImplementedError

    def _read_y(self, y: Any, n_rows: int, *, reset: bool) -> np.ndarray:
        """Return y with a column for each output. A label is its place in `classes_`, or -1."""
        raise NotImplementedError

    def _weigh(self, y: np.ndarray, sample_weight: Any) -> np.ndarray | None:
        """Return the rows' weights, or None if all are 1."""
        return None if sample_weight is None else check_weights(sample_weight, len(y))

    def _read_rows(self, X: Any, *, reset: bool = False, order: str | None = "C") -> Any:
        wanted, accept_sparse = self.categorical_features, not self._is_oblique
        return check_table(self, X, wanted, reset=reset, order=order, accept_sparse=accept_sparse)

    def _count_outputs(self, n_outputs: int, *, reset: bool) -> None:
        if not reset and n_outputs != self.n_outputs_:
            raise ValueError(f"y has {n_outputs} outputs, but had {self.n_outputs_} in fit.")
        self.n_outputs_: int = n_outputs

    def _pose(self, X: Any, y: np.ndarray) -> Problem:
        """Return the problem of learning the checked y from the checked X."""
        n_rows, n_features = X.shape
        if n_features > _MOST_FEATURES:
            raise ValueError(
                f"X has {n_features:,} columns; trees take {_MOST_FEATURES:,} at most."
            )
        min_leaf = _rows_in(self.min_samples_leaf, n_rows)
        settings = Settings(
            criterion="entropy" if self.criterion == "log_loss" else self.criterion,
            is_random=self.splitter == "random",
            max_depth=int(self.max_depth or n_rows),
            min_split=max(_rows_in(self.min_samples_split, n_rows), 2 * min_leaf),
            min_leaf=min_leaf,
            min_weight_fraction=float(self.min_weight_fraction_leaf),
            max_features=_features_in(self.max_features, n_features),
            max_leaves=self.max_leaf_nodes,
            min_decrease=float(self.min_impurity_decrease),
            ccp_alpha=float(self.ccp_alpha),
            signs=self._signs(),
            is_categorical=self.is_categorical_,
            is_oblique=self._is_oblique,
        )
        return Problem(X, y, self._widths, settings)

    def _signs(self) -> np.ndarray | None:
        if self.monotonic_cst is None:
            return None
        signs = np.asarray(self.monotonic_cst)
        if signs.shape != (self.n_features_in_,) or not np.isin(signs, (-1, 0, 1)).all():
            raise ValueError(
                f"monotonic_cst must hold -1, 0 or 1 for each of X's {self.n_features_in_} "
                f"features; got {self.monotonic_cst!r}."
            )
        if len(self._widths) > 1 or self._widths[0] > 2:
            raise ValueError(
                "Monotonicity constraints are not supported with multiple outputs or multiclass "
                "classification. Set monotonic_cst=None."
            )
        if self.is_categorical_ is not None and signs[self.is_categorical_].any():
            raise ValueError(
                "monotonic_cst must be 0 for a categorical feature whose levels have no order."
            )
        has_one_class = is_classifier(self) and self._widths[0] == 1
        return None if has_one_class or not signs.any() else signs.astype(np.int8)

    def _means(self, rows: Any) -> np.ndarray:
        trees = self._trees
        sums = summed_values(trees, rows)
        return sums if len(trees) == 1 else np.divide(sums, len(trees), out=sums)

    def _check_state(self) -> None:
        require_trees(self._trees, self.n_features_in_, self._widths, is_classifier(self))
        require(self.n_outputs_ == len(self._widths), "n_outputs_ counts the outputs")
        require_categories(self)

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan, tags.input_tags.sparse = True, not self._is_oblique
        return tags


def _rows_in(amount: Any, n_rows: int) -> int:
    """Resolve a count or a fraction of the rows."""
    return (
        min(int(amount), n_rows + 1) if isinstance(amount, Integral) else math.ceil(amount * n_rows)
    )


def _features_in(amount: Any, n_features: int) -> int:
    if isinstance(amount, str):
        amount = int(math.sqrt(n_features) if amount == "sqrt" else math.log2(n_features))
    elif not isinstance(amount, Integral):
        amount = n_features if amount is None else int(amount * n_features)
    return min(max(int(amount), 1), n_features)


class TreeClassifierModel(ClassifierMixin, TreeModel):
    """Trees whose leaves hold shares of classes."""

    @property
    def _classes(self) -> list[np.ndarray]:
        return self.classes_ if self.n_outputs_ > 1 else [self.classes_]

    @property
    def _widths(self) -> tuple[int, ...]:
        return tuple(map(len, self._classes))

    def _read_y(self, y: Any, n_rows: int, *, reset: bool) -> np.ndarray:
        outputs = check_label_columns(y, n_rows)[0]
        self._count_outputs(len(outputs), reset=reset)
        if not reset:
            pairs = zip(outputs, self._classes, strict=True)
            return np.column_stack([_places(new, known)[codes] for (new, codes), known in pairs])
        classes = [output.classes for output in outputs]
        if (n_classes := sum(map(len, classes))) > _MOST_CLASSES:
            raise ValueError(
                f"y has {n_classes:,} classes; trees take {_MOST_CLASSES:,} at most. For a numeric "
                "target use a regressor."
            )
        self.classes_: Any = classes if len(classes) > 1 else classes[0]
        self.n_classes_ = np.array(self._widths) if len(classes) > 1 else len(classes[0])
        return np.column_stack([output.codes for output in outputs])

    def _weigh(self, y: np.ndarray, sample_weight: Any) -> np.ndarray | None:
        weights = super()._weigh(y, sample_weight)
        if self.class_weight is None:
            return weights
        weights = np.ones(len(y)) if weights is None else weights
        if isinstance(self.class_weight, str):
            return self._balanced(y, weights)
        given = self.class_weight
        given = given[0] if isinstance(given, list) and len(given) == y.shape[1] == 1 else given
        if isinstance(given, dict) != (y.shape[1] == 1) or (y.shape[1] not in (1, len(given))):
            raise ValueError(
                f"class_weight must have one dict for each of y's {y.shape[1]} outputs."
            )
        weights = self._by_class(np.atleast_1d(given), y, weights)
        if not weights.any():
            raise ValueError("class_weight gives every row the weight 0.")
        return weights

    def _balanced(self, y: np.ndarray, weights: np.ndarray) -> np.ndarray:
        """Return the weights, scaled so that each class that has any has the same in all."""
        return self._by_class(["balanced"] * y.shape[1], y, weights)

    def _by_class(self, choices: Any, y: np.ndarray, weights: np.ndarray) -> np.ndarray:
        """Return the weights times those that each output's `class_weight` gives."""
        scaled = weights
        for classes, codes, chosen in zip(self._classes, y.T, choices, strict=True):
            scaled = scaled * class_weights(chosen, Labels(classes, codes), weights)[codes]
        return scaled

    def _by_output(self, shares: np.ndarray) -> list[np.ndarray]:
        if self.n_outputs_ == 1:
            return [shares]
        return np.split(shares, list(accumulate(self._widths))[:-1], axis=1)

    def _labels(self, rows: Any) -> np.ndarray:
        if self.n_outputs_ == 1:
            return self.classes_.take(likeliest_classes(self._trees, rows))
        pairs = zip(self.classes_, self._by_output(self._means(rows)), strict=True)
        return np.column_stack([classes.take(own.argmax(axis=1)) for classes, own in pairs])

    def _blocks(self, rows: Any) -> Iterator[Any]:
        """Cut rows into blocks whose shares of every class take little memory."""
        size = _BLOCK_SHARES // sum(self._trees.widths)
        for start in range(0, rows.shape[0], size):
            yield rows if rows.shape[0] <= size else rows[start : start + size]

    @fitted
    def predict(self, X: Any) -> np.ndarray:
        """Return the most probable class of each row of X; the first, if several are."""
        blocks = self._blocks(self._read_rows(X))
        return np.concatenate([self._labels(block) for block in blocks])

    @fitted
    def predict_proba(self, X: Any) -> Any:
        """Return the classes' shares of each row's leaves; a list of them for several outputs."""
        shares = self._by_output(self._means(self._read_rows(X)))
        return shares[0] if len(shares) == 1 else shares

    def predict_log_proba(self, X: Any) -> Any:
        """Return the logarithm of `predict_proba`."""
        shares = self.predict_proba(X)
        with np.errstate(divide="ignore"):
            return list(map(np.log, shares)) if isinstance(shares, list) else np.log(shares)

    def _check_state(self) -> None:
        require(all(np.ndim(c) == 1 and c.size for c in self._classes), "classes_ lists classes")
        super()._check_state()

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.classifier_tags.multi_label = not self._is_oblique
        return tags


def _places(labels: np.ndarray, known: np.ndarray) -> np.ndarray:
    places = {label: place for place, label in enumerate(known.tolist())}
    return np.array([places.get(label, -1) for label in labels.tolist()], np.int32)


class TreeRegressorModel(RegressorMixin, TreeModel):
    """Trees whose leaves hold numbers."""

    @property
    def _widths(self) -> tuple[int, ...]:
        return (1,) * self.n_outputs_

    def _read_y(self, y: Any, n_rows: int, *, reset: bool) -> np.ndarray:
        y = check_targets(y, n_rows, multi_output=True).reshape(n_rows, -1)
        self._count_outputs(y.shape[1], reset=reset)
        if self.criterion == "poisson" and (y.min() < 0 or (reset and not y.any(axis=0).all())):
            raise ValueError(
                "criterion='poisson' needs a y that is never negative and whose sum is positive. "
                "Use 'squared_error' for other targets."
            )
        return y

    @fitted
    def predict(self, X: Any) -> np.ndarray:
        """Return the value of the leaf that each row of X reaches, averaged over the trees."""
        means = self._means(self._read_rows(X))
        return means[:, 0] if self.n_outputs_ == 1 else means
