"""scikit-learn's outlier interface, given a score for each row."""

from typing import Any

import numpy as np

from fastml._protocol.ecosystem import OutlierMixin
from fastml._protocol.estimator import Estimator
from fastml._protocol.parameters import real
from fastml._protocol.state import require

SHARE = real(0, 0.5, "(]")


class Detector(OutlierMixin, Estimator):
    """Flags the rows whose score is below `offset_`."""

    offset_: float

    def score_samples(self, X: Any) -> np.ndarray:
        """Return each row's score. The lower, the more unusual."""
        raise NotImplementedError

    def decision_function(self, X: Any) -> np.ndarray:
        """Return `score_samples` less `offset_`, which is negative for outliers."""
        return self.score_samples(X) - self.offset_

    def predict(self, X: Any) -> np.ndarray:
        """Return -1 for each outlier among the rows of X, and 1 for the others."""
        return self._verdicts(self.score_samples(X))

    def _verdicts(self, scores: np.ndarray) -> np.ndarray:
        return np.where(scores < self.offset_, -1, 1)

    def _check_state(self) -> None:
        require(np.isfinite(float(self.offset_)), "offset_ is a finite number")
