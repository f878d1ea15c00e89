"""Multi-layer perceptrons."""

from typing import Any, Self

import numpy as np

from fastml._algorithms.neural.network import Layer
from fastml._algorithms.neural.trainer import Data
from fastml._algorithms.z_scores import mean_and_deviation
from fastml._protocol.ecosystem import RegressorMixin, Tags, available_if
from fastml._protocol.estimator import fitted, fitting
from fastml._protocol.targets import check_targets, check_weights
from fastml.neural_network._base import dense_layers, rules_of
from fastml.neural_network._classifier import NetworkClassifier, has_columns
from fastml.neural_network._training import TrainedNetwork, explained, is_stochastic


class _Perceptron(TrainedNetwork):
    hidden_layer_sizes: Any
    dropout: float

    def _hidden_layers(self) -> tuple[Layer, ...]:
        return dense_layers(self.hidden_layer_sizes, self.activation, self.dropout)

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        return tags


class MLPClassifier(_Perceptron, NetworkClassifier):
    """A multi-layer perceptron that minimises cross-entropy.

    Parameters
    ----------
    hidden_layer_sizes : int or sequence of int, default=(100,)
        The units of each hidden layer.
    activation : {"identity", "logistic", "tanh", "relu"}, default="relu"
        The activation of the hidden layers.
    solver : {"adam", "sgd", "lbfgs"}, default="adam"
        Adam and SGD learn from mini-batches. L-BFGS uses all rows at once, and suits small data.
    alpha : float, default=0.0001
        The strength of the penalty on the weights, which is divided by the rows in a batch.
    batch_size : int or "auto", default="auto"
        The most rows in a mini-batch; "auto" is 200.
    learning_rate : {"constant", "invscaling", "adaptive", "cosine"}, default="constant"
        The schedule. "invscaling" divides the rate by a power of the time, "adaptive" by 5 whenever
        progress stalls, and "cosine" lowers it to zero over `max_iter` epochs.
    learning_rate_init : float, default=0.001
        The first learning rate.
    power_t : float, default=0.5
        The power in "invscaling". Its time is the rows seen for SGD, and the epochs for Adam.
    max_iter : int, default=200
        The most epochs, or iterations of L-BFGS.
    shuffle : bool, default=True
        Whether each epoch takes the rows in a new order.
    random_state : int, RandomState, Generator or None, default=None
        Seeds the starting weights and every draw in training.
    tol : float, default=0.0001
        The least gain in loss or validation score that counts as progress. For L-BFGS, the gradient
        at which it stops.
    verbose : bool, default=False
        Whether to show a progress bar.
    warm_start : bool, default=False
        Whether `fit` goes on from the present weights.
    momentum : float, default=0.9
        The momentum of SGD.
    nesterovs_momentum : bool, default=True
        Whether SGD's momentum is Nesterov's.
    early_stopping : bool, default=False
        Whether Adam and SGD judge progress on held-out rows, and keep the best epoch's weights.
    validation_fraction : float, default=0.1
        The share of rows that `early_stopping` holds out.
    beta_1 : float, default=0.9
        The decay of Adam's mean gradient.
    beta_2 : float, default=0.999
        The decay of Adam's mean squared gradient.
    epsilon : float, default=1e-8
        Keeps Adam from dividing by zero.
    n_iter_no_change : int, default=10
        Training stalls after more epochs than this without progress.
    max_fun : int, default=15000
        The most evaluations of the loss by L-BFGS.
    l1_ratio : float, default=0.0
        The share of the penalty that is L1; the rest is L2.
    dropout : float, default=0.0
        The chance that a hidden unit is left out for a training row.
    label_smoothing : float, default=0.0
        The share of each target that is spread evenly over the classes.
    n_init : int, default=1
        How many networks `fit` trains from random weights. It keeps that of the lowest `loss_`.

    Attributes
    ----------
    classes_ : ndarray
        The labels, in the order of the probabilities.
    coefs_, intercepts_ : list of ndarray
        Each layer's weights, shaped (inputs, units), and its biases.
    loss_ : float
        The last epoch's loss, with the penalty. `best_loss_` is the least, and `loss_curve_`
        lists them all.
    validation_scores_ : list of float or None
        Each epoch's accuracy under `early_stopping`. `best_validation_score_` is the highest.
    n_iter_ : int
        The epochs or iterations of the last call. `t_` counts the rows seen in all calls.

    Examples
    --------
    >>> from fastml.neural_network import MLPClassifier
    >>> X, y = [[0, 0], [0, 1], [1, 0], [1, 1]], ["same", "differ", "differ", "same"]
    >>> model = MLPClassifier((16,), solver="lbfgs", random_state=0).fit(X, y)
    >>> model.predict([[1, 0], [1, 1]]).tolist()
    ['differ', 'same']
    """

    loss = "log_loss"

    def __init__(
        self,
        hidden_layer_sizes: Any = (100,),
        activation: str = "relu",
        *,
        solver: str = "adam",
        alpha: float = 0.0001,
        batch_size: int | str = "auto",
        learning_rate: str = "constant",
        learning_rate_init: float = 0.001,
        power_t: float = 0.5,
        max_iter: int = 200,
        shuffle: bool = True,
        random_state: Any = None,
        tol: float = 0.0001,
        verbose: int = False,
        warm_start: bool = False,
        momentum: float = 0.9,
        nesterovs_momentum: bool = True,
        early_stopping: bool = False,
        validation_fraction: float = 0.1,
        beta_1: float = 0.9,
        beta_2: float = 0.999,
        epsilon: float = 1e-8,
        n_iter_no_change: float = 10,
        max_fun: int = 15000,
        l1_ratio: float = 0.0,
        dropout: float = 0.0,
        label_smoothing: float = 0.0,
        n_init: int = 1,
    ) -> None:
        self._store(locals())

    _rules = rules_of(__init__)


class MLPRegressor(RegressorMixin, _Perceptron):
    """A multi-layer perceptron that predicts one number or several.

    Parameters
    ----------
    loss : {"squared_error", "poisson"}, default="squared_error"
        Half the squared error, or half the Poisson deviance of an exponential output.
    hidden_layer_sizes, activation, dropout, alpha, l1_ratio : optional
        The layers and their penalty, as in `MLPClassifier`.
    solver, batch_size, shuffle, momentum, nesterovs_momentum, beta_1, beta_2, epsilon : optional
        The solver, as in `MLPClassifier`.
    learning_rate, learning_rate_init, power_t : optional
        The schedule, as in `MLPClassifier`.
    max_iter, max_fun, tol, n_iter_no_change, early_stopping, validation_fraction : optional
        When to stop, as in `MLPClassifier`.
    n_init, warm_start, random_state, verbose : optional
        The start and the progress bar, as in `MLPClassifier`.

    Attributes
    ----------
    coefs_, intercepts_, loss_, best_loss_, loss_curve_, n_iter_, t_
        As in `MLPClassifier`.
    validation_scores_ : list of float or None
        Each epoch's R² under `early_stopping`. `best_validation_score_` is the highest.

    Examples
    --------
    >>> import numpy as np
    >>> from fastml.neural_network import MLPRegressor
    >>> X = np.linspace(-1, 1, 50)[:, None]
    >>> model = MLPRegressor(solver="lbfgs", tol=1e-3, random_state=0).fit(X, 1 + X[:, 0] ** 2)
    >>> model.predict([[0.0], [0.7]]).round(1)
    array([1. , 1.5])
    """

    loss: str

    def __init__(
        self,
        loss: str = "squared_error",
        hidden_layer_sizes: Any = (100,),
        activation: str = "relu",
        *,
        solver: str = "adam",
        alpha: float = 0.0001,
        batch_size: int | str = "auto",
        learning_rate: str = "constant",
        learning_rate_init: float = 0.001,
        power_t: float = 0.5,
        max_iter: int = 200,
        shuffle: bool = True,
        random_state: Any = None,
        tol: float = 0.0001,
        verbose: int = False,
        warm_start: bool = False,
        momentum: float = 0.9,
        nesterovs_momentum: bool = True,
        early_stopping: bool = False,
        validation_fraction: float = 0.1,
        beta_1: float = 0.9,
        beta_2: float = 0.999,
        epsilon: float = 1e-8,
        n_iter_no_change: float = 10,
        max_fun: int = 15000,
        l1_ratio: float = 0.0,
        dropout: float = 0.0,
        n_init: int = 1,
    ) -> None:
        self._store(locals())

    _rules = rules_of(__init__)

    @fitting
    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Learn the targets y, which may have several columns."""
        return self._fit(X, y, sample_weight, partial=False)

    @available_if(is_stochastic)
    @fitting
    def partial_fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Train for one epoch on these rows."""
        return self._fit(X, y, sample_weight, partial=True)

    def _fit(self, X: Any, y: Any, sample_weight: Any, partial: bool) -> Self:
        X = self._check_rows(X, reset=self._is_new())
        n_rows, is_poisson = X.shape[0], self.loss == "poisson"
        y = check_targets(y, n_rows, multi_output=has_columns(y)).reshape(n_rows, -1)
        if is_poisson and y.min() < 0:
            raise ValueError("y has negative values, so use loss='squared_error', not 'poisson'.")
        codes, weights = np.arange(n_rows, dtype=np.int32), check_weights(sample_weight, n_rows)
        layers = *self._hidden_layers(), ("dense", y.shape[1], "exp" if is_poisson else "identity")
        self._learn(Data(X, y.astype(X.dtype, copy=False), codes, weights), layers, partial)
        return self

    def _validation_score(self, outputs: np.ndarray, targets: np.ndarray, weights: Any) -> float:
        errors = np.average((outputs - targets) ** 2, axis=0, weights=weights)
        return explained(errors, mean_and_deviation(targets, weights)[1] ** 2).mean()

    @fitted
    def predict(self, X: Any) -> np.ndarray:
        """Return each row's prediction, or a row of them if y had several columns."""
        outputs = self._outputs(self._check_rows(X, reset=False))
        return outputs.ravel() if outputs.shape[1] == 1 else outputs
