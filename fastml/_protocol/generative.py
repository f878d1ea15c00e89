"""The base of models that answer by Bayes' rule from a joint probability of rows and groups."""

from typing import Any

import numpy as np

from fastml._protocol.ecosystem import ClassifierMixin
from fastml._protocol.estimator import Estimator, fitted
from fastml._protocol.inputs import check_features
from fastml._protocol.parameters import RANDOM_STATE, draw_seed, integer
from fastml._protocol.state import require


class BayesClassifier(ClassifierMixin, Estimator):
    """A classifier whose subclass gives the joint probability of rows and classes."""

    classes_: np.ndarray
    n_features_in_: int

    def _joint(self) -> Any:
        """Return the `Joint` that the fitted attributes describe now, or raise ValueError."""
        raise NotImplementedError

    def _rows(self, X: Any) -> Any:
        """Check X, and return it in the form that the joint scores."""
        return check_features(self, X, reset=False)

    @fitted
    def predict(self, X: Any) -> np.ndarray:
        """Return the most probable class of each row."""
        return self.classes_.take(self._joint().likeliest(self._rows(X)))

    @fitted
    def predict_proba(self, X: Any) -> np.ndarray:
        """Return the probability of each class for each row."""
        return self._joint().posteriors(self._rows(X))

    @fitted
    def predict_log_proba(self, X: Any) -> np.ndarray:
        """Return the logarithm of `predict_proba`, finite even where that underflows."""
        return self._joint().log_posteriors(self._rows(X))

    def _require_shapes(self, **shapes: tuple[int, ...]) -> None:
        """Require a vector of labels, and attributes that are numbers of the given shapes."""
        require(isinstance(self.classes_, np.ndarray), "classes_ is an array")
        require(self.classes_.ndim == 1 and self.classes_.size, "classes_ lists the labels")
        for name, shape in shapes.items():
            require_numbers(name, getattr(self, name), shape)


def require_numbers(name: str, values: Any, shape: tuple[int, ...]) -> None:
    """Require numbers of a shape, in any layout that a user may have assigned."""
    values = np.asarray(values)
    require(values.shape == shape and values.dtype.kind in "iuf", f"{name} has the shape {shape}")


def sampling_seed(n_samples: Any, random_state: Any) -> int:
    """Check the arguments of a `sample` method, and return its seed."""
    integer(1).check("n_samples", n_samples)
    RANDOM_STATE.check("random_state", random_state)
    return draw_seed(random_state)
