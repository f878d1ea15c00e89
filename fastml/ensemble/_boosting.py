"""What both kinds of AdaBoost share: the rounds, and the fitting of one weak learner."""

from collections.abc import Iterator
from typing import Any, ClassVar, Self

import numpy as np

from fastml._algorithms.tree.problem import Bootstrap
from fastml._protocol.categories import check_names, check_table, is_frame, require_categories
from fastml._protocol.ecosystem import (
    MetaEstimatorMixin,
    Tags,
    clone,
    get_tags,
    has_fit_parameter,
    is_classifier,
)
from fastml._protocol.estimator import Estimator, fitted, fitting
from fastml._protocol.parameters import ESTIMATOR, NONE, POSITIVE, RANDOM_STATE, draw_seed, integer
from fastml._protocol.state import require, require_array
from fastml._protocol.stored import is_ours
from fastml._protocol.targets import check_weights
from fastml._protocol.trees import take_rows
from fastml._runtime.memory import require_memory
from fastml.tree import BaseDecisionTree

BOOSTING_RULES = {
    "estimator": ESTIMATOR | NONE,
    "n_estimators": integer(1),
    "learning_rate": POSITIVE,
    "random_state": RANDOM_STATE,
}
EPSILON = float(np.finfo(np.float64).eps)


def is_tree(estimator: Any) -> bool:
    """Return whether an estimator is one of our trees, whose fit no subclass has changed."""
    return isinstance(estimator, BaseDecisionTree) and is_ours(type(estimator))


class _Learners:
    """Fits copies of one estimator. Our trees share one encoding of the columns."""

    def __init__(self, owner: "Boosting", X: Any, y: np.ndarray) -> None:
        self.template, self.X, self.y = clone(owner.estimator_), X, y
        self.resamples = not (
            is_classifier(owner) and has_fit_parameter(self.template, "sample_weight")
        )
        if is_tree(self.template):
            self.template._check_parameters()
            for name in "n_features_in_", "categories_", "is_categorical_":
                setattr(self.template, name, getattr(owner, name))
            self.grower, self.codes = self.template._prepare(X, y)

    def fit(self, weights: np.ndarray, seed: int) -> Any:
        rows = np.arange(len(weights))
        if self.resamples:
            weights = Bootstrap(len(rows), weights).counts(np.array([seed]), rows)[0]
        if is_tree(self.template):
            return self.template._regrown(
                self.grower, self.template._weigh(self.codes, weights), seed
            )
        learner = clone(self.template)
        names = [name for name in learner.get_params() if name.split("__")[-1] == "random_state"]
        learner.set_params(**dict.fromkeys(names, seed))
        if self.resamples:
            rows = rows.repeat(weights)
            learner.fit(take_rows(self.X, rows), self.y[rows])
        else:
            learner.fit(self.X, self.y, sample_weight=weights)
        return learner


class Boosting(MetaEstimatorMixin, Estimator):
    """Learners fitted in turn, each giving more weight to the rows that the last got wrong."""

    _default_tree: ClassVar[tuple[Any, int]]  # its class and depth

    def _base(self) -> Any:
        kind, depth = self._default_tree
        return kind(max_depth=depth) if self.estimator is None else self.estimator

    def _read_rows(self, X: Any, *, reset: bool = False) -> Any:
        """Check X. A frame stays one, unless it is for our trees."""
        base = self.estimator_
        if is_tree(base) or not is_frame(X):
            wanted = base.categorical_features if is_tree(base) else None
            accept_sparse = not (is_tree(base) and base._is_oblique)
            return check_table(self, X, wanted, reset=reset, order="C", accept_sparse=accept_sparse)
        if reset:
            self.categories_ = self.is_categorical_ = None
        check_names(self, X, reset=reset)
        return X

    def _read_y(self, y: Any, n_rows: int) -> tuple[np.ndarray, np.ndarray]:
        """Return y as the learners take it, and as `_answer` gives it."""
        raise NotImplementedError

    def _answer(self, learner: Any, rows: Any) -> np.ndarray:
        """Return one learner's predictions for checked rows."""
        raise NotImplementedError

    def _judge(
        self, said: np.ndarray, y: np.ndarray, weights: np.ndarray
    ) -> tuple[float, float, Any]:
        """Return a learner's error, its say, and the factors of the rows' next weights.

        The say is 0 if it is no better than chance.
        """
        raise NotImplementedError

    @fitting
    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Fit up to `n_estimators` learners; fewer if one is perfect or no better than chance."""
        require_memory(self.n_estimators * 16, "This ensemble", "Lower n_estimators.")
        self.estimator_ = clone(self._base())
        if is_tree(self.estimator_) and is_classifier(self.estimator_) != is_classifier(self):
            raise ValueError(f"{type(self).__name__}'s estimator cannot be {self.estimator_!r}.")
        X = self._read_rows(X, reset=True)
        y, wanted = self._read_y(y, X.shape[0])
        weights = check_weights(sample_weight, len(y))
        weights, floors = weights / weights.max(), EPSILON * (weights > 0)
        learners = _Learners(self, X, y)
        kept: list[Any] = []
        says, errors = np.zeros(self.n_estimators), np.ones(self.n_estimators)
        random = np.random.default_rng(draw_seed(self.random_state))
        for turn in range(self.n_estimators):
            weights = np.maximum(weights / weights.sum(), floors)
            learner = learners.fit(weights, int(random.integers(2**31)))
            error, say, factors = self._judge(self._answer(learner, X), wanted, weights)
            if say <= 0 and (kept or is_classifier(self)):
                break
            kept.append(learner)
            errors[turn], says[turn] = error, say
            weights = weights * factors
            if error == 0 or say <= 0 or not weights.any():
                break
        if not kept:
            raise ValueError(
                f"{type(self).__name__}'s estimator is no better than chance on this data, so "
                "there is nothing to boost. Use a stronger one, such as a deeper tree."
            )
        self.estimators_, self.estimator_weights_, self.estimator_errors_ = kept, says, errors
        return self

    @fitted
    def _answers(self, X: Any) -> Iterator[tuple[np.ndarray, float]]:
        """Check X, and return an iterator over each learner's predictions and say."""
        rows = self._read_rows(X)
        pairs = zip(self.estimators_, self.estimator_weights_, strict=False)
        return ((self._answer(learner, rows), say) for learner, say in pairs)

    @property
    @fitted
    def feature_importances_(self) -> np.ndarray:
        """The learners' importances, averaged by their say."""
        each = [learner.feature_importances_ for learner in self.estimators_]
        says = self.estimator_weights_[: len(each)]
        return np.average(each, axis=0, weights=says if says.any() else None)

    def __len__(self) -> int:
        return len(self.estimators_)

    def __getitem__(self, index: Any) -> Any:
        return self.estimators_[index]

    def __bool__(self) -> bool:
        return True

    def _check_state(self) -> None:
        require_categories(self)
        require_array("estimator_weights_", self.estimator_weights_, np.float64, None)
        require(0 < len(self.estimators_) <= len(self.estimator_weights_), "each learner has a say")
        for tree in filter(is_tree, self.estimators_):
            tree._check_state()
            require(tree.n_features_in_ == self.n_features_in_, "the trees read these features")

    def __sklearn_tags__(self) -> Tags:
        tags, base = super().__sklearn_tags__(), self._base()
        if hasattr(base, "__sklearn_tags__"):
            inputs = get_tags(base).input_tags
            tags.input_tags.sparse, tags.input_tags.allow_nan = inputs.sparse, inputs.allow_nan
        return tags
