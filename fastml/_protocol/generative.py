"""The base of models that answer by Bayes' rule from a joint probability of rows and groups."""

from collections.abc import Callable
from typing import Any, ClassVar

import numpy as np

from fastml._protocol.ecosystem import ClassifierMixin
from fastml._protocol.estimator import Estimator, fitted
from fastml._protocol.inputs import check_vector, in_one_pass
from fastml._protocol.parameters import RANDOM_STATE, draw_seed, integer
from fastml._protocol.state import require


class BayesClassifier(ClassifierMixin, Estimator):
    """A classifier whose subclass gives the joint probability of rows and classes."""

    classes_: np.ndarray
    n_features_in_: int

    _query_options: ClassVar[dict[str, Any]] = {}  # of `check_features`

    def _joint(self) -> Any:
        """Return the `Gaussians` or `LinearJoint` that the fitted attributes describe now."""
        raise NotImplementedError

    def _coded(self, X: Any) -> Any:
        """Return checked rows in the form that the joint scores."""
        return X

    def _answer(self, method: Callable[[Any], np.ndarray], X: Any) -> np.ndarray:
        """Check X, and return what a method of the joint makes of it."""
        options = self._query_options
        return in_one_pass(lambda X: method(self._coded(X)), self, X, reset=False, **options)

    @fitted
    def predict(self, X: Any) -> np.ndarray:
        """Return the most probable class of each row."""
        return self.classes_.take(self._answer(self._joint().likeliest, X))

    @fitted
    def predict_proba(self, X: Any) -> np.ndarray:
        """Return the probability of each class for each row."""
        return self._answer(self._joint().posteriors, X)

    @fitted
    def predict_log_proba(self, X: Any) -> np.ndarray:
        """Return the logarithm of `predict_proba`, finite even where that underflows."""
        return self._answer(self._joint().log_posteriors, X)

    def _require_shapes(self, **shapes: tuple[int, ...]) -> None:
        """Require a vector of labels, and attributes that are numbers of the given shapes."""
        require(isinstance(self.classes_, np.ndarray), "classes_ is an array")
        require(self.classes_.ndim == 1 and self.classes_.size, "classes_ lists the labels")
        for name, shape in shapes.items():
            require_numbers(name, getattr(self, name), shape)


def check_priors(priors: Any, name: str, n_classes: int) -> np.ndarray:
    """Return a copy of the classes' weights, which need not sum to one."""
    if np.shape(priors) != (n_classes,):
        raise ValueError(
            f"Number of priors must match number of classes: {name} has the shape "
            f"{np.shape(priors)}, for {n_classes} classes."
        )
    priors = check_vector(priors, name, n_classes)
    if priors.min() < 0 or not priors.any():
        raise ValueError(f"Priors must be non-negative, and not all zero; {name} is {priors}.")
    return priors.copy()


def require_numbers(name: str, values: Any, shape: tuple[int, ...]) -> None:
    """Require numbers of a shape, in any layout that a user may have assigned."""
    values = np.asarray(values)
    require(values.shape == shape and values.dtype.kind in "iuf", f"{name} has the shape {shape}")


def sampling_seed(n_samples: Any, random_state: Any) -> int:
    """Check the arguments of a `sample` method, and return its seed."""
    integer(1).check("n_samples", n_samples)
    RANDOM_STATE.check("random_state", random_state)
    return draw_seed(random_state)
