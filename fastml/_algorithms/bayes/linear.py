"""Models whose joint log-probability is linear in the row."""

from typing import Any

import numpy as np

from fastml._algorithms.linear.scores import best_classes, class_chances, linear_scores

_CERTAIN = 1e300  # stands for the infinite intercept that a prior of zero gives


class LinearJoint:
    """The scores X @ coef.T + intercept: one for each class, or the log-odds of the second of two.

    X is dense in either order, or CSR. The methods are those of `Gaussians`.
    """

    def __init__(self, coef: Any, intercept: Any, n_classes: int, n_features: int) -> None:
        self.intercept, self.n_classes = np.asarray(intercept, np.float64), n_classes
        coef, n_scores = np.asarray(coef), self.intercept.size
        is_matched = coef.shape == (*self.intercept.shape, n_features) and coef.ndim == 2
        if not is_matched or (n_scores != n_classes and (n_scores, n_classes) != (1, 2)):
            raise ValueError("The shapes of the model's fitted attributes disagree. Fit again.")
        self._is_certain = np.isinf(self.intercept)
        self._has_certain = np.count_nonzero(self._is_certain)
        finite = self.intercept.clip(-_CERTAIN, _CERTAIN) if self._has_certain else self.intercept
        self._model = coef, finite

    def scores(self, X: Any) -> np.ndarray:
        """Return the scores."""
        scores = linear_scores(X, *self._model)
        if self._has_certain:
            scores[:, self._is_certain] = self.intercept[self._is_certain]
        return scores

    def likeliest(self, X: Any) -> np.ndarray:
        """Return the most probable class of each row."""
        best = best_classes(X, *self._contest(X))
        return best if self.n_classes > 1 else np.zeros_like(best)

    def posteriors(self, X: Any) -> np.ndarray:
        """Return p(class | row)."""
        chances = class_chances(X, *self._contest(X), is_log=False)
        return chances if self.n_classes > 1 else np.ones((len(chances), 1))

    def log_posteriors(self, X: Any) -> np.ndarray:
        """Return log p(class | row)."""
        logs = class_chances(X, *self._contest(X), is_log=True)
        if self._has_certain:
            logs[logs < -_CERTAIN / 2] = -np.inf
        return logs if self.n_classes > 1 else np.zeros((len(logs), 1))

    def _contest(self, X: Any) -> tuple[np.ndarray, np.ndarray]:
        """Return the model; for two classes their log-odds, if X repays the subtraction."""
        coef, intercept = self._model
        if len(coef) == 2 and X.size > 8 * coef.size:
            return coef[1:] - coef[:1], intercept[1:] - intercept[:1]
        return self._model
