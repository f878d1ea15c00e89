"""Ridge regression that chooses its own penalty."""

from typing import Any, ClassVar, Self

import numpy as np

from fastml._algorithms.linear.leave_one_out import leave_one_out
from fastml._protocol.cross_validation import (
    SCORING,
    SPLITTER,
    fold_weights,
    score_model,
    score_predictions,
)
from fastml._protocol.ecosystem import MultiOutputMixin
from fastml._protocol.estimator import fitting
from fastml._protocol.inputs import check_vector
from fastml._protocol.parameters import ARRAY, BOOLEAN, POSITIVE, one_of
from fastml.linear_model._base import LinearRegressor, warn_of_lost_columns
from fastml.linear_model._least_squares import Ridge


class RidgeCV(MultiOutputMixin, LinearRegressor):
    """Ridge regression with the penalty chosen by cross-validation.

    By default every row is left out in turn, which costs about as much as a few fits.

    Parameters
    ----------
    alphas : array-like, default=(0.1, 1.0, 10.0)
        The penalties to try. Of equally good ones the first wins.
    fit_intercept : bool, default=True
        Whether to fit an intercept.
    scoring : str or callable, default=None
        What to maximise. None is minus the mean squared error, or R squared if `cv` is given.
    cv : int, splitter or iterable of splits, default=None
        The folds. None leaves out one row, with all its weight, at a time.
    gcv_mode : {"auto", "svd", "eigen"}, default=None
        Accepted for compatibility: the answer is the same, and the fastest method is used.
    store_cv_results : bool, default=False
        Whether to keep `cv_results_`. Needs cv=None.
    alpha_per_target : bool, default=False
        Whether each target chooses its own penalty. Needs cv=None.

    Attributes
    ----------
    coef_ : ndarray of shape (n_features,) or (n_targets, n_features)
    intercept_ : float or ndarray of shape (n_targets,)
    alpha_, best_score_ : float or ndarray of shape (n_targets,)
    cv_results_ : ndarray of shape (n_samples, n_alphas) or (n_samples, n_targets, n_alphas)
        Each left-out row's weighted squared error, or with `scoring` its prediction.

    Examples
    --------
    >>> from fastml.linear_model import RidgeCV
    >>> RidgeCV([0.01, 1, 100]).fit([[0], [1], [2], [3]], [0, 1, 2, 3]).alpha_
    0.01
    """

    _rules: ClassVar = {
        "alphas": ARRAY | POSITIVE,
        "fit_intercept": BOOLEAN,
        "scoring": SCORING,
        "cv": SPLITTER,
        "gcv_mode": one_of("auto", "svd", "eigen", None),
        "store_cv_results": BOOLEAN,
        "alpha_per_target": BOOLEAN,
    }

    def __init__(
        self,
        alphas: Any = (0.1, 1.0, 10.0),
        *,
        fit_intercept: bool = True,
        scoring: Any = None,
        cv: Any = None,
        gcv_mode: str | None = None,
        store_cv_results: bool = False,
        alpha_per_target: bool = False,
    ) -> None:
        self.alphas = alphas
        self.fit_intercept = fit_intercept
        self.scoring = scoring
        self.cv = cv
        self.gcv_mode = gcv_mode
        self.store_cv_results = store_cv_results
        self.alpha_per_target = alpha_per_target

    @fitting
    def fit(self, X: Any, y: Any, sample_weight: Any = None, groups: Any = None) -> Self:
        """Choose the penalty, and fit all the rows with it. `groups` goes to the splitter."""
        X, y, weights = self._check_data(X, y, sample_weight, multi_output=True)
        alphas = np.atleast_1d(self.alphas)
        alphas = check_vector(alphas, "alphas", len(alphas))
        if not alphas.size or alphas.min() < 0 or (self.cv is None and alphas.min() == 0):
            raise ValueError(f"alphas must be positive (or zero, if cv is given); got {alphas}.")
        if self.cv is not None:
            if self.store_cv_results or self.alpha_per_target:
                raise ValueError("store_cv_results and alpha_per_target need cv=None.")
            folds = fold_weights(self.cv, X, y, weights, groups)
            self._choose(alphas, np.mean([self._fold_scores(X, y, *f, alphas) for f in folds], 0))
            model = Ridge(self.alpha_, fit_intercept=self.fit_intercept).fit(X, y, weights)
            self.coef_, self.intercept_ = model.coef_, model.intercept_
            return self
        if np.count_nonzero(weights) < 2:
            raise ValueError("Leaving a row out needs more than 1 sample of non-zero weight.")
        Y = y.reshape(len(y), -1)
        errors, fit, is_lost = leave_one_out(X, Y, weights, alphas, bool(self.fit_intercept))
        if is_lost:
            warn_of_lost_columns(self)
        scores = self._left_out_scores(errors, y, None if sample_weight is None else weights)
        coef, intercept = fit(np.broadcast_to(self._choose(alphas, scores), Y.shape[1]))
        self.coef_ = coef[0] if len(coef) == 1 else coef
        self.intercept_ = intercept[0] if y.ndim == 1 else intercept
        return self

    def _choose(self, alphas: np.ndarray, scores: np.ndarray) -> Any:
        """Keep the best penalty and its score, and return its position."""
        scores = np.where(np.isnan(scores), -np.inf, scores)
        best = scores.argmax(axis=-1)
        kept = alphas[best], scores.max(axis=-1)
        self.alpha_, self.best_score_ = (x if x.ndim else float(x) for x in kept)
        return best

    def _left_out_scores(self, errors: np.ndarray, y: np.ndarray, weights: Any) -> np.ndarray:
        """Return each penalty's score, in a row for each target if each chooses its own."""
        Y = y.reshape(len(y), -1)
        is_apart = self.alpha_per_target and Y.shape[1] > 1
        if self.scoring is None:
            results = np.square(errors, out=errors)
            results *= 1 if weights is None else weights[:, None, None]
            scores = -results.mean(axis=0 if is_apart else (0, 1))
        else:
            results = Y[:, :, None] - errors

            def score(predicted: np.ndarray, truth: np.ndarray) -> list[float]:
                each = (part.reshape(truth.shape) for part in np.moveaxis(predicted, -1, 0))
                return [score_predictions(self.scoring, part, truth, weights) for part in each]

            scores = np.array(
                list(map(score, results.swapaxes(0, 1), Y.T)) if is_apart else score(results, y)
            )
        if self.store_cv_results:
            self.cv_results_ = results.reshape(*y.shape, -1)
        return scores

    def _fold_scores(self, X: Any, y: Any, train: Any, test: Any, alphas: Any) -> list[float]:
        rows = np.flatnonzero(test)
        held_out = X[rows], y[rows], None if (test[rows] == 1).all() else test[rows]
        models = (Ridge(alpha, fit_intercept=self.fit_intercept) for alpha in alphas)
        return [score_model(self.scoring, model.fit(X, y, train), *held_out) for model in models]
