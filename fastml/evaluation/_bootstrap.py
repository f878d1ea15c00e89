"""The bootstrap distribution of a score or a fitted statistic (Efron, 1979)."""

from collections.abc import Callable
from dataclasses import dataclass, field
from operator import attrgetter
from typing import Any

import numpy as np

from fastml._protocol.cross_validation import SCORING, score_model
from fastml._protocol.estimator import with_jobs
from fastml._protocol.parameters import CALLABLE, NONE, instance, real
from fastml._protocol.resampling import Refits


@dataclass(frozen=True, eq=False)
class BootstrapResult:
    """What `bootstrap` found. Each field but `values` has the shape of the statistic.

    Attributes
    ----------
    estimate : float or ndarray
        The value for a fit to all rows; for out-of-bag scores, their mean.
    std : float or ndarray
        The standard deviation over the refits, which estimates the standard error.
    low, high : float or ndarray
        The ends of the percentile interval.
    values : ndarray
        The value from each refit, along the first axis.

    Examples
    --------
    >>> from fastml.evaluation import bootstrap
    >>> from fastml.mixture import GaussianMixture
    >>> result = bootstrap(GaussianMixture(), [[1], [2], [6]], statistic="means_", n_resamples=9)
    >>> result.estimate, result.values.shape
    (array([[3.]]), (9, 1, 1))
    """

    estimate: Any
    std: Any
    low: Any
    high: Any
    values: np.ndarray = field(repr=False)


def bootstrap(
    estimator: Any,
    X: Any,
    y: Any = None,
    *,
    statistic: str | Callable[[Any], Any] | None = None,
    scoring: Any = None,
    X_test: Any = None,
    y_test: Any = None,
    n_resamples: int = 200,
    confidence: float = 0.95,
    random_state: Any = None,
    n_jobs: int | None = None,
    verbose: int = 0,
) -> BootstrapResult:
    """Refit on rows drawn with replacement, and return the spread of a score or a statistic.

    Parameters
    ----------
    estimator : estimator
        Any that follows scikit-learn's conventions, pipelines included. Clones are fitted.
    X, y : as `estimator.fit` takes them
        The rows to resample. For a classifier, every resample holds every class.
    statistic : str or callable, default=None
        A fitted attribute such as "coef_", or a function from a fitted model to numbers.
        None measures a score.
    scoring : str or callable, default=None
        A scikit-learn scorer. None uses the estimator's `score`.
    X_test, y_test : as `estimator.score` takes them, default=None
        The rows to score on. None scores each refit on the rows that it did not draw.
    n_resamples : int, default=200
        The number of refits.
    confidence : float, default=0.95
        The share of the refits that the interval holds.
    random_state : int, random generator or None, default=None
        Seeds the resamples, and each `random_state` in the estimator that is not an integer.
    n_jobs : int, default=None
        The number of refits run at once, on threads. None uses every core.
    verbose : int or bool, default=0
        Whether to show a progress bar.

    Returns
    -------
    BootstrapResult
        The `estimate`, its `std`, the interval from `low` to `high`, and all the `values`.

    Examples
    --------
    >>> from sklearn.datasets import load_iris
    >>> from fastml.evaluation import bootstrap
    >>> from fastml.naive_bayes import GaussianNB
    >>> accuracy = bootstrap(GaussianNB(), *load_iris(return_X_y=True), random_state=0)
    >>> print(f"{accuracy.estimate:.2f} +- {accuracy.std:.2f}")
    0.95 +- 0.02
    """
    (instance("an attribute's name", str) | CALLABLE | NONE).check("statistic", statistic)
    SCORING.check("scoring", scoring)
    real(0, 1, "()").check("confidence", confidence)
    if statistic is not None and any(given is not None for given in (scoring, X_test, y_test)):
        raise ValueError("Give either a statistic, or scoring and test rows for a score; not both.")
    if (y_test is not None) != (X_test is not None and y is not None):
        raise ValueError("y_test must be given exactly when X_test and y both are.")
    refits = Refits(estimator, X, y, random_state)
    all_rows, is_out_of_bag = np.arange(refits.n_rows), statistic is None and X_test is None

    def measure(model: Any, rows: np.ndarray) -> Any:
        if statistic is not None:
            return _read(statistic, model)
        if not is_out_of_bag:
            return score_model(scoring, model, refits.seen_from(X_test, rows), y_test, None)
        left_out = np.delete(all_rows, rows)
        if not len(left_out):
            return None
        return score_model(scoring, model, *refits.take(left_out, rows), None)

    # The whole fit comes first, so that a mistake shows before the long part.
    whole = None if is_out_of_bag else with_jobs(n_jobs, lambda: measure(refits.whole(), all_rows))
    values = _stacked(refits.each(measure, n_resamples, n_jobs, verbose, "bootstrap"))
    low, high = np.quantile(values, [(1 - confidence) / 2, (1 + confidence) / 2], axis=0)
    estimate = values.mean(axis=0) if is_out_of_bag else whole
    return BootstrapResult(estimate, values.std(axis=0, ddof=1), low, high, values)


def _read(statistic: str | Callable[[Any], Any], model: Any) -> Any:
    try:
        value = statistic(model) if callable(statistic) else attrgetter(statistic)(model)
    except AttributeError as error:
        raise ValueError(
            f"statistic could not be read from the fitted model: {error}. In a pipeline, use a "
            "function such as lambda model: model[-1].coef_."
        ) from error
    if np.asarray(value).dtype.kind not in "biuf":
        raise ValueError(f"statistic must give a number or an array of numbers; got {value!r:.80}.")
    return np.array(value, np.float64)[()]


def _stacked(results: list[Any]) -> np.ndarray:
    results = [result for result in results if result is not None]
    if len(results) < 2:
        raise ValueError("Too few resamples left out any row to score on. Give X_test and y_test.")
    if len(shapes := set(map(np.shape, results))) > 1:
        raise ValueError(f"statistic must have one shape in every refit; got {sorted(shapes)[:3]}.")
    values = np.array(results, np.float64)
    if n_bad := sum(not np.isfinite(value).all() for value in values):
        raise ValueError(
            f"The score or statistic is NaN or infinite in {n_bad} of {len(values)} refits. If the "
            "rows left out are too few to score on, give X_test and y_test."
        )
    return values
