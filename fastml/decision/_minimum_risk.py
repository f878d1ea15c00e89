"""The Bayes decision rule under a loss matrix, with Chow's option to abstain."""

from collections.abc import Iterable, Mapping
from dataclasses import replace
from numbers import Real
from typing import Any, ClassVar, Self

import numpy as np

from fastml._protocol.batches import labels_among
from fastml._protocol.ecosystem import ClassifierMixin, MetaEstimatorMixin, Tags, clone, get_tags
from fastml._protocol.estimator import Estimator, fitted, fitting
from fastml._protocol.generative import require_numbers
from fastml._protocol.inputs import FLOAT64, check_matrix
from fastml._protocol.parameters import ARRAY, NONE, Rule, instance, real
from fastml._protocol.probabilities import check_distributions
from fastml._protocol.state import require
from fastml._protocol.targets import check_weights
from fastml._runtime.blas import single_threaded_blas

_PRIORS = ARRAY | instance("a dict", Mapping) | NONE


class MinimumRiskClassifier(ClassifierMixin, MetaEstimatorMixin, Estimator):
    """Choose the action of least expected loss under another classifier's probabilities.

    Parameters
    ----------
    estimator : classifier
        Any that has `predict_proba`. A clone is fitted; wrap a fitted one in `FrozenEstimator`.
    loss : array of shape (n_classes, n_actions), default=None
        loss[i, j] is the cost of action j when the truth is `classes_[i]`. None costs 1 an error.
    actions : array of shape (n_actions,), default=None
        What `predict` returns for each column of `loss`. None means the classes.
    abstain_cost : float, default=None
        If given, abstain wherever every action is expected to cost more than this.
    abstain_label : number or str, default=None
        What `predict` returns on abstaining. None means -1, or "abstain" among text labels.
    priors : array of shape (n_classes,) or dict, default=None
        The classes' probabilities where the model is used, if not as in training.
    training_priors : array of shape (n_classes,) or dict, default=None
        The probabilities that `priors` replace. None takes the weighted shares of y, so give them
        if `estimator` reweights its classes or has priors of its own.

    Attributes
    ----------
    estimator_ : classifier
        The fitted clone.
    classes_ : ndarray of shape (n_classes,)
    actions_ : ndarray of shape (n_actions,)
        All that `predict` can return, with abstention last.
    loss_ : ndarray of shape (n_classes, n_actions)
        The losses, with a column for each of `actions_`.

    Examples
    --------
    >>> from fastml.decision import MinimumRiskClassifier
    >>> from fastml.naive_bayes import GaussianNB
    >>> model = MinimumRiskClassifier(GaussianNB(), abstain_cost=0.2)
    >>> model.fit([[0], [2], [4], [6]], ["a", "a", "b", "b"]).predict([[1], [3], [5]]).tolist()
    ['a', 'abstain', 'b']
    """

    _rules: ClassVar = {
        "estimator": Rule(
            "a classifier with predict_proba",
            lambda value: hasattr(value, "fit") and hasattr(value, "predict_proba"),
        ),
        "loss": ARRAY | NONE,
        "actions": ARRAY | NONE,
        "abstain_cost": real() | NONE,
        "abstain_label": instance("a number or a string", Real, str) | NONE,
        "priors": _PRIORS,
        "training_priors": _PRIORS,
    }

    def __init__(
        self,
        estimator: Any,
        loss: Any = None,
        *,
        actions: Any = None,
        abstain_cost: float | None = None,
        abstain_label: Any = None,
        priors: Any = None,
        training_priors: Any = None,
    ) -> None:
        self.estimator = estimator
        self.loss = loss
        self.actions = actions
        self.abstain_cost = abstain_cost
        self.abstain_label = abstain_label
        self.priors = priors
        self.training_priors = training_priors

    @fitting
    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Fit the classifier, to which X goes as it is."""
        model = clone(self.estimator)
        model.fit(X, y, **({} if sample_weight is None else {"sample_weight": sample_weight}))
        if np.ndim(model.classes_[0]):
            raise ValueError("y must have one column. Fit a MinimumRiskClassifier to each.")
        self.estimator_, self.classes_ = model, np.asarray(model.classes_)
        self.loss_, self.actions_ = self._choices()
        self._priors_, self._prior_ratios_ = self._shift(y, sample_weight)
        for name in "n_features_in_", "feature_names_in_":
            if hasattr(model, name):
                setattr(self, name, getattr(model, name))
        return self

    def _choices(self) -> tuple[np.ndarray, np.ndarray]:
        n_classes = len(self.classes_)
        actions = self.classes_ if self.actions is None else np.array(self.actions)
        if actions.ndim != 1 or not 0 < len(set(actions.tolist())) == len(actions):
            raise ValueError(f"actions must be a list of distinct labels; got {self.actions!r}.")
        loss = 1 - np.eye(n_classes) if self.loss is None else np.array(self.loss, object)
        if loss.shape != (n_classes, len(actions)):
            raise ValueError(
                f"loss must have the shape {(n_classes, len(actions))}: a row for each class in "
                f"{self.classes_.tolist()} and a column for each action; got {loss.shape}. "
                "If the actions are not the classes, list them in actions."
            )
        _require_order(getattr(self.loss, "index", None), self.classes_, "The rows of loss")
        _require_order(getattr(self.loss, "columns", None), actions, "The columns of loss")
        loss = check_matrix(loss, "loss", dtypes=FLOAT64)
        if self.abstain_cost is None:
            return loss, actions
        costs = np.full(n_classes, self.abstain_cost)
        return np.column_stack([loss, costs]), self._with_abstention(actions)

    def _with_abstention(self, actions: np.ndarray) -> np.ndarray:
        labels, label = actions.tolist(), self.abstain_label
        is_text = isinstance(labels[0], str)
        if label is None:
            label = "abstain" if is_text else -1
        if label in labels:
            raise ValueError(
                f"{label!r} is already a class or an action. Set another abstain_label."
            )
        # NumPy would turn numbers beside text into text.
        return np.array([*labels, label], None if isinstance(label, str) == is_text else object)

    def _shift(self, y: Any, sample_weight: Any) -> tuple[Any, Any]:
        """Return the priors, and their ratios to those of training; None without priors."""
        if self.priors is None:
            if self.training_priors is not None:
                raise ValueError("training_priors are only what priors replace: give priors too.")
            return None, None
        wanted = self._distribution(self.priors, "priors")
        if self.training_priors is None:
            n_rows = len(np.asarray(y))
            codes = labels_among(y, n_rows, self.classes_).codes
            trained = np.bincount(codes, check_weights(sample_weight, n_rows), len(wanted))
        else:
            trained = self._distribution(self.training_priors, "training_priors")
        if (is_unseen := (trained == 0) & (wanted > 0)).any():
            raise ValueError(
                f"priors must be 0 for {self.classes_[is_unseen].tolist()}, which had no weight "
                "in training."
            )
        return wanted, wanted / np.where(trained > 0, trained / trained.sum(), 1)

    def _distribution(self, priors: Any, name: str) -> np.ndarray:
        if isinstance(priors, Mapping):
            labels = self.classes_.tolist()
            if set(priors) != set(labels):
                raise ValueError(f"{name} must have the keys {labels}; got {list(priors)}.")
            priors = [priors[label] for label in labels]
        _require_order(getattr(priors, "index", None), self.classes_, name)
        return check_distributions(priors, name, self.classes_.shape)

    @fitted
    def predict_proba(self, X: Any) -> np.ndarray:
        """Return the probability of each class for each row, corrected for `priors`."""
        probabilities = np.asarray(self.estimator_.predict_proba(X), np.float64)
        if not np.isfinite(probabilities).all():
            raise ValueError("The estimator's predict_proba gave NaN, so no risk can be computed.")
        if self._prior_ratios_ is None:
            return probabilities
        weights = probabilities * self._prior_ratios_
        # If the classifier is sure of a class that the priors rule out, only the priors are left.
        weights[~weights.any(axis=1)] = self._priors_
        return weights / weights.sum(axis=1, keepdims=True)

    @fitted
    def expected_loss(self, X: Any) -> np.ndarray:
        """Return the expected loss of each of `actions_` for each row."""
        probabilities, loss = self.predict_proba(X), np.asarray(self.loss_)
        with single_threaded_blas():
            risks = probabilities @ loss
        # A fixed cost stays exact, so that rounding does not break a tie with abstention.
        is_fixed = (loss == loss[0]).all(axis=0)
        risks[:, is_fixed] = loss[0, is_fixed]
        return risks

    @fitted
    def predict(self, X: Any) -> np.ndarray:
        """Return the action of least expected loss for each row; the first, in a tie."""
        return self.actions_.take(self.expected_loss(X).argmin(axis=1))

    @fitted
    def average_loss(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """Return the mean loss that the chosen actions incur when the truth is y."""
        chosen = self.expected_loss(X).argmin(axis=1)
        truth = labels_among(y, len(chosen), self.classes_).codes
        weights = check_weights(sample_weight, len(chosen))
        return float(np.average(np.asarray(self.loss_)[truth, chosen], weights=weights))

    def _check_state(self) -> None:
        require(hasattr(self.estimator_, "predict_proba"), "estimator_ gives probabilities")
        for labels in self.classes_, self.actions_:
            require(isinstance(labels, np.ndarray) and labels.ndim == 1, "labels are vectors")
        require_numbers("loss_", self.loss_, (len(self.classes_), len(self.actions_)))
        if self._priors_ is not None:
            for name in "_priors_", "_prior_ratios_":
                require_numbers(name, getattr(self, name), self.classes_.shape)

    def __sklearn_tags__(self) -> Tags:
        tags, inner = super().__sklearn_tags__(), get_tags(self.estimator)
        tags.input_tags = replace(inner.input_tags)
        if inner.classifier_tags is not None:
            tags.classifier_tags = replace(inner.classifier_tags, multi_label=False)
        return tags


def _require_order(names: Any, labels: np.ndarray, what: str) -> None:
    """Refuse a frame or series that has these labels in another order: it is read by position."""
    found, wanted = list(names) if isinstance(names, Iterable) else [], labels.tolist()
    if found != wanted and set(found) == set(wanted):
        raise ValueError(f"{what} must be in the order {wanted}; got {found}.")
