"""The split of expected loss into bias and variance (Domingos, 2000)."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np

from fastml._protocol.ecosystem import is_classifier
from fastml._protocol.parameters import one_of
from fastml._protocol.resampling import Refits
from fastml._protocol.targets import check_labels, check_targets


@dataclass(frozen=True, eq=False)
class BiasVariance:
    """What `bias_variance` found, averaged over the test rows: loss = bias + net_variance.

    Attributes
    ----------
    loss : float
        The mean loss of the refits.
    bias : float
        The loss of the main prediction: the squared bias, for squared error. It includes the
        noise in `y_test`.
    variance : float
        The mean loss of the refits against the main prediction.
    net_variance : float
        What variance adds to the loss. For squared error it equals `variance`. For 0-1 loss it is
        less, since straying from a wrong main prediction costs nothing and may help.
    main_prediction : ndarray
        For each test row, the refits' mean prediction, or their most frequent one.

    Examples
    --------
    >>> from fastml.evaluation import bias_variance
    >>> from fastml.naive_bayes import GaussianNB
    >>> bias_variance(GaussianNB(), [[0], [9]], [0, 1], [[1], [8]], [0, 0], n_resamples=5)
    BiasVariance(loss=0.5, bias=0.5, variance=0.0, net_variance=0.0)
    """

    loss: float
    bias: float
    variance: float
    net_variance: float
    main_prediction: np.ndarray = field(repr=False)


def bias_variance(
    estimator: Any,
    X: Any,
    y: Any,
    X_test: Any,
    y_test: Any,
    *,
    loss: str | None = None,
    n_resamples: int = 200,
    random_state: Any = None,
    n_jobs: int | None = None,
    verbose: int = 0,
) -> BiasVariance:
    """Split an estimator's loss on test rows into bias and variance, over bootstrap refits.

    The refits are those that `bootstrap` makes for the same `random_state`.

    Parameters
    ----------
    X_test, y_test : as `estimator.score` takes them
        The rows on which the refits are compared.
    loss : {"squared_error", "zero_one"}, default=None
        None takes 0-1 loss for a classifier, and otherwise squared error.
    estimator, X, y, n_resamples, random_state, n_jobs, verbose : as for `bootstrap`

    Returns
    -------
    BiasVariance
        The `loss`, `bias`, `variance` and `net_variance`, and each row's `main_prediction`.

    Examples
    --------
    >>> from sklearn.datasets import load_iris
    >>> from fastml.evaluation import bias_variance
    >>> from fastml.naive_bayes import GaussianNB
    >>> X, y = load_iris(return_X_y=True)
    >>> bias_variance(GaussianNB(), X[::2], y[::2], X[1::2], y[1::2], random_state=0).bias
    0.04
    """
    one_of("squared_error", "zero_one", None).check("loss", loss)
    refits = Refits(estimator, X, y, random_state)
    n_test = X_test.shape[0] if hasattr(X_test, "shape") else len(X_test)
    is_zero_one = loss == "zero_one" or (loss is None and is_classifier(estimator))
    if is_zero_one:
        truth = np.take(*check_labels(y_test, n_test))
    else:
        truth = check_targets(y_test, n_test, multi_output=True)

    def predict(model: Any, rows: np.ndarray) -> np.ndarray:
        predicted = np.asarray(model.predict(refits.seen_from(X_test, rows)))
        if predicted.size != truth.size:
            raise ValueError(f"y_test has the shape {truth.shape}, predictions {predicted.shape}.")
        return predicted.reshape(truth.shape)

    predictions = np.array(refits.each(predict, n_resamples, n_jobs, verbose, "bias_variance"))
    main = _most_frequent(predictions) if is_zero_one else predictions.mean(axis=0, dtype=float)

    def mean_loss(a: np.ndarray, b: np.ndarray) -> float:
        return float(np.mean(a != b if is_zero_one else (a - b) ** 2))

    total, bias = mean_loss(predictions, truth), mean_loss(main, truth)
    variance = mean_loss(predictions, main)
    return BiasVariance(total, bias, variance, total - bias if is_zero_one else variance, main)


def _most_frequent(predictions: np.ndarray) -> np.ndarray:
    """Return the most frequent label in each column; the lowest, in a tie."""
    labels, n_rows = np.unique(predictions), predictions.shape[1]
    votes = np.zeros((n_rows, len(labels)), np.int32)
    for predicted in predictions:
        votes[np.arange(n_rows), labels.searchsorted(predicted)] += 1
    return labels[votes.argmax(axis=1)]
