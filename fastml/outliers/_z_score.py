"""Outliers in single columns."""

from typing import Any, ClassVar, Self

import numpy as np

from fastml._algorithms.z_scores import largest_z_scores, mean_and_deviation, median_and_deviation
from fastml._protocol.estimator import fitted, fitting
from fastml._protocol.inputs import check_features, check_vector
from fastml._protocol.parameters import BOOLEAN, POSITIVE, one_of
from fastml.outliers._detector import SHARE, Detector


class ZScoreDetector(Detector):
    """Flag rows in which some value lies many standard deviations from its column's centre.

    Parameters
    ----------
    threshold : float, default=3.0
        The number of deviations beyond which a value is an outlier.
    robust : bool, default=False
        Whether to use the median and the median absolute deviation, which outliers cannot inflate,
        in place of the mean and the standard deviation. The two agree on normal data.
    contamination : "auto" or float, default="auto"
        The share of training rows that are outliers, in place of `threshold`.

    Attributes
    ----------
    location_ : ndarray of shape (n_features,)
        The centre of each column.
    scale_ : ndarray of shape (n_features,)
        Its deviation. That of a constant column is zero, so any other value there is an outlier.
    offset_ : float
        The score below which a row is an outlier.

    Examples
    --------
    >>> from fastml.outliers import ZScoreDetector
    >>> ZScoreDetector(robust=True).fit_predict([[1.0], [2.0], [3.0], [2.0], [40.0]])
    array([ 1,  1,  1,  1, -1])
    """

    _rules: ClassVar = {
        "threshold": POSITIVE,
        "robust": BOOLEAN,
        "contamination": one_of("auto") | SHARE,
    }

    def __init__(
        self, threshold: float = 3.0, *, robust: bool = False, contamination: float | str = "auto"
    ) -> None:
        self.threshold = threshold
        self.robust = robust
        self.contamination = contamination

    @fitting
    def fit(self, X: Any, y: Any = None) -> Self:
        """Learn the centre and deviation of each column of X."""
        X = check_features(self, X, reset=True, order=None)
        describe = median_and_deviation if self.robust else mean_and_deviation
        self.location_, self.scale_ = describe(X)
        if not np.isfinite(self.scale_).all():
            raise ValueError("X holds values so large that their spread overflows. Rescale it.")
        self.offset_ = -float(self.threshold)
        if not isinstance(self.contamination, str):
            scores = -largest_z_scores(X, *self._columns())
            self.offset_ = float(np.quantile(scores, self.contamination))
        return self

    @fitted
    def score_samples(self, X: Any) -> np.ndarray:
        """Return minus the greatest absolute z-score in each row."""
        return -largest_z_scores(check_features(self, X, reset=False, order=None), *self._columns())

    def _columns(self) -> list[np.ndarray]:
        names = "location_", "scale_"
        return [check_vector(getattr(self, name), name, self.n_features_in_) for name in names]

    def _check_state(self) -> None:
        super()._check_state()
        self._columns()
