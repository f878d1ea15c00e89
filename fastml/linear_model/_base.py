"""What linear estimators share: their checks, and prediction from `coef_` and `intercept_`."""

from collections.abc import Callable
from typing import Any, Self

import numpy as np
from scipy import sparse

from fastml._algorithms.linear.scores import best_classes, linear_scores
from fastml._protocol.ecosystem import ClassifierMixin, RegressorMixin, Tags
from fastml._protocol.estimator import Estimator, fitted, warn_not_converged
from fastml._protocol.inputs import check_features, in_one_pass
from fastml._protocol.state import require, require_csr
from fastml._protocol.targets import (
    Labels,
    check_labels,
    check_targets,
    check_weights,
    class_weights,
)

SPIKE_ADVICE = "If X has vast values that stand for missing ones, such as 999999999, impute those."


class LinearModel(Estimator):
    """A model whose scores are X @ coef_.T + intercept_."""

    coef_: Any
    intercept_: Any
    n_features_in_: int

    def _apply(self, use: Callable[..., np.ndarray], X: Any, **options: Any) -> np.ndarray:
        """Return what a function of `scores.py` makes of X and this model."""

        def compute(X: Any) -> np.ndarray:
            return use(X, self._dense_coef(X.shape[1]), self.intercept_, **options)

        form = {"order": None, "accept_sparse": True, "sort": False}
        return in_one_pass(compute, self, X, reset=False, **form)

    def _scores(self, X: Any) -> np.ndarray:
        return self._apply(linear_scores, X)

    def _dense_coef(self, n_features: int) -> np.ndarray:
        coef = np.asarray(
            self.coef_.toarray() if sparse.issparse(self.coef_) else self.coef_, float
        )
        if coef.ndim not in (1, 2) or coef.shape[-1] != n_features or not coef.size:
            raise ValueError(
                f"coef_ has the shape {coef.shape}, but X has {n_features} features. "
                "Fit again, without warm_start."
            )
        return coef

    def _warm_start(self, n_outputs: int) -> tuple[np.ndarray, Any] | None:
        """Return the coefficients, a row for each output, and intercepts that `fit` has kept."""
        if "coef_" not in vars(self):
            return None
        coef = np.atleast_2d(self._dense_coef(self.n_features_in_))
        if len(coef) != n_outputs:
            raise ValueError(
                f"warm_start needs the same classes or targets as before: coef_ has {len(coef)} "
                f"rows, but y calls for {n_outputs}."
            )
        return coef, np.asarray(vars(self).get("intercept_", 0.0), float)

    def _check_state(self) -> None:
        if sparse.issparse(self.coef_):
            require_csr("coef_", self.coef_, *[None] * (self.coef_.ndim - 1), self.n_features_in_)
        else:
            require(isinstance(self.coef_, np.ndarray), "coef_ is an array")
        outputs = self._dense_coef(self.n_features_in_).shape[:-1]
        intercept = np.asarray(self.intercept_)
        is_matched = intercept.shape in ((), (1,), outputs) and intercept.dtype.kind in "iuf"
        require(is_matched, "intercept_ has a number for each row of coef_")

    def __sklearn_is_fitted__(self) -> bool:
        return "coef_" in vars(self)

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        return tags


class LinearRegressor(RegressorMixin, LinearModel):
    """A linear model of numeric targets."""

    def _check_data(
        self, X: Any, y: Any, sample_weight: Any, multi_output: bool = False, reset: bool = True
    ) -> tuple[Any, np.ndarray, np.ndarray]:
        X = check_features(self, X, reset=reset, accept_sparse=True)
        y = check_targets(y, X.shape[0], multi_output=multi_output)
        return X, y, check_weights(sample_weight, X.shape[0])

    @fitted
    def predict(self, X: Any) -> np.ndarray:
        """Return the predicted target of each row."""
        return self._scores(X)


class LinearClassifier(ClassifierMixin, LinearModel):
    """A linear model with a score for each class, or one score for two classes."""

    classes_: np.ndarray
    class_weight: Any

    def _check_data(self, X: Any, y: Any, sample_weight: Any) -> tuple[Any, Labels, np.ndarray]:
        X = check_features(self, X, reset=True, accept_sparse=True)
        labels = check_labels(y, X.shape[0])
        weights = check_weights(sample_weight, X.shape[0])
        require_two_classes(self, labels, weights)
        self.classes_ = labels.classes
        return X, labels, weights

    def _one_against_rest(self, labels: Labels, weights: np.ndarray) -> tuple[int, Any]:
        """Return the number of binary problems, and a function from each to its signs and weights.

        Among several classes, a class's weight applies only in its own problem.
        """
        class_weight = self.class_weight
        factors, codes = class_weights(class_weight, labels, weights), labels.codes
        is_binary = len(labels.classes) == 2

        def problem(number: int) -> tuple[np.ndarray, np.ndarray]:
            own, rest = (1, factors[0]) if is_binary else (number, 1.0)
            is_own = codes == own
            signs = 2.0 * is_own - 1.0
            if class_weight is None:
                return signs, weights
            return signs, weights * np.where(is_own, factors[own], rest)

        return 1 if is_binary else len(labels.classes), problem

    @fitted
    def decision_function(self, X: Any) -> np.ndarray:
        """Return each row's score for each class; with two classes, that of the second."""
        scores = self._scores(X)
        return scores[:, 0] if scores.ndim == 2 and scores.shape[1] == 1 else scores

    @fitted
    def predict(self, X: Any) -> np.ndarray:
        """Return the class of the highest score for each row."""
        return self.classes_.take(self._apply(best_classes, X))

    def _check_state(self) -> None:
        super()._check_state()
        classes, n_scores = self.classes_, self.coef_.shape[0] if self.coef_.ndim == 2 else 1
        is_matched = isinstance(classes, np.ndarray) and classes.shape == (max(n_scores, 2),)
        require(is_matched, "classes_ has a label for each row of coef_")


class SparseCoefMixin:
    """Lets a model with few non-zero coefficients store only those."""

    coef_: Any

    @fitted
    def sparsify(self) -> Self:
        """Turn `coef_` into a sparse matrix."""
        self.coef_ = sparse.csr_array(self.coef_)
        return self

    @fitted
    def densify(self) -> Self:
        """Turn `coef_` back into an array."""
        if sparse.issparse(self.coef_):
            self.coef_ = self.coef_.toarray()
        return self


def warn_if_short(estimator: Any, converged: Any) -> None:
    """Warn unless a batch solver reached its tolerance."""
    if not converged:
        warn_not_converged(
            estimator,
            f"it stopped short of tol={estimator.tol:g}. Raise max_iter (now {estimator.max_iter}) "
            f"or tol, or strengthen the penalty. {SPIKE_ADVICE}",
        )


def warn_of_lost_columns(estimator: Any) -> None:
    """Warn that a direct solver could not see past spikes."""
    warn_not_converged(
        estimator, f"rounding hides the differences between some columns. {SPIKE_ADVICE}"
    )


def require_two_classes(estimator: object, labels: Labels, weights: np.ndarray) -> None:
    """Raise ValueError if all the rows that have weight are of one class."""
    present = np.flatnonzero(np.bincount(labels.codes, weights))
    if len(present) < 2:
        raise ValueError(
            f"{type(estimator).__name__} needs at least 2 classes, but the rows of non-zero weight "
            f"hold only one class or none: {labels.classes[present].tolist()}."
        )
