"""Naive Bayes for measurements."""

from itertools import pairwise
from typing import Any, ClassVar

import numpy as np

from fastml._algorithms.bayes.gaussians import Gaussians, SingularError, whitening_factors
from fastml._algorithms.bayes.moments import (
    GroupMoments,
    class_moments,
    merge_class_moments,
    pooled,
    underflowed,
)
from fastml._algorithms.linear.design import LEAST_VARIANCE, refuse_underflow
from fastml._protocol.generative import check_priors
from fastml._protocol.parameters import ARRAY, NONE, real
from fastml.naive_bayes._base import NaiveBayes

# A column's variance over the widest's, where the default smoothing is a hundredth of the former,
# where it equals the former, and where it is a hundred times the former.
_BLURRED, _DOUBLED, _DROWNED = 1e-7, 1e-9, 1e-11


class GaussianNB(NaiveBayes):
    """Classify by a Gaussian for each feature in each class.

    Parameters
    ----------
    priors : array of shape (n_classes,), default=None
        The probability of each class. None takes its share of the training weight.
    var_smoothing : float, default=1e-9
        The share of the largest feature variance that is added to every variance. Columns so wide
        that they would drown those that tell the classes apart, such as timestamps, do not count.

    Attributes
    ----------
    theta_, var_ : ndarray of shape (n_classes, n_features)
        The mean and variance of each feature in each class.
    class_count_, class_prior_, classes_ : ndarray of shape (n_classes,)
        The training weight, probability and label of each class.
    epsilon_ : float
        What was added to the variances.

    Examples
    --------
    >>> from fastml.naive_bayes import GaussianNB
    >>> GaussianNB().fit([[0], [1], [8], [9]], ["low", "low", "high", "high"]).predict([[2]])
    array(['low'], dtype='<U4')
    """

    _rules: ClassVar = {"priors": ARRAY | NONE, "var_smoothing": real(0)}
    _remainders_: Any = 0.0  # what adding `epsilon_` rounded off the variances; format 1 lacks it

    def __init__(self, *, priors: Any = None, var_smoothing: float = 1e-9) -> None:
        self.priors = priors
        self.var_smoothing = var_smoothing

    def _learn(self, X: np.ndarray, codes: np.ndarray, weights: np.ndarray) -> None:
        if not weights.all() and not np.isfinite(X[weights == 0]).all():  # no sum would show it
            raise ValueError("X has values that are not finite.")
        moments = class_moments(X, codes, weights, len(self.classes_))
        if "class_count_" in vars(self):
            counts = np.asarray(self.class_count_)
            variances = np.subtract(self.var_, self.epsilon_) + self._remainders_
            scatters = np.maximum(variances, 0) * counts[:, None]
            moments = merge_class_moments([GroupMoments(counts, self.theta_, scatters), moments])
        self._adopt(moments)

    def _adopt(self, moments: GroupMoments) -> None:
        """Set the fitted attributes from the moments of all the rows. Needs `classes_`."""
        priors = moments.weights / moments.weights.sum()
        if self.priors is not None:
            priors = check_priors(self.priors, "priors", len(priors))
            if not np.isclose(priors.sum(), 1):
                raise ValueError(f"The sum of the priors should be 1; got {priors.sum()}.")
        unit = _smoothing_unit(moments)
        if self.var_smoothing * unit < LEAST_VARIANCE:  # else smoothing drowns tiny columns
            refuse_underflow(underflowed(moments))
        # If every column is constant, any variance gives the same answer: the priors.
        self.epsilon_: float = self.var_smoothing * (unit or 1)
        self.class_count_, self.class_prior_ = moments.weights, priors
        self.theta_: np.ndarray = moments.means
        variances = moments.covariances()
        self.var_: np.ndarray = variances + self.epsilon_
        # A column that is drowned now may tell the classes apart after the next batch.
        self._remainders_ = variances - (self.var_ - self.epsilon_)

    def _joint(self) -> Gaussians:
        is_seen, variances = np.asarray(self.class_count_) > 0, np.asarray(self.var_, np.float64)
        if not is_seen.all():
            variances = np.where(is_seen[:, None], variances, 1.0)
        try:
            factors = whitening_factors(variances)
        except SingularError as error:
            raise ValueError(
                f"Column {error.column} is constant in class {self.classes_[error.group]}, so its "
                "variance is zero. Set var_smoothing above 0."
            ) from None
        return Gaussians(is_seen * self.class_prior_, self.theta_, factors)

    def _check_usable(self) -> None:
        self._joint()

    def _check_state(self) -> None:
        k, d = len(self.classes_), self.n_features_in_
        self._require_shapes(theta_=(k, d), var_=(k, d), class_count_=(k,), class_prior_=(k,))
        if "_remainders_" in vars(self):
            self._require_shapes(_remainders_=(k, d))


def _smoothing_unit(moments: GroupMoments) -> float:
    """Return the largest variance, passing over those, as of timestamps, that drown a signal."""
    whole = pooled(moments)
    variances = whole.covariances()[0]
    unit = variances.max()
    if variances.min() < _BLURRED * unit:
        # The classes must explain much more of a column than they would of noise. Fractional
        # weights, such as boosting's, which sum to one, do not say how many rows there are.
        n_rows = np.inf if (moments.weights % 1).any() else whole.weights[0]
        chance = (np.count_nonzero(moments.weights) - 1) / n_rows
        unexplained = 1 - max(0.01, min(20 * chance, 0.5))
        tells = moments.scatters.sum(axis=0) < unexplained * whole.scatters[0]
        telling = np.sort(variances[tells & (variances > LEAST_VARIANCE / _DROWNED)])[::-1]
        if len(telling) and telling[-1] < _BLURRED * unit:
            unit = telling[0]
        # A column far wider than the next, as a timestamp is, gives way even though it tells.
        for wider, variance in pairwise(telling):
            if variance < max(_DOUBLED * wider, _DROWNED * unit):
                unit = variance
    return float(unit)
