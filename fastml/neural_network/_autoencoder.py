"""A network that learns a short code from which it can rebuild its input."""

from typing import Any, Self

import numpy as np

from fastml._algorithms.neural.network import Layer, lay_out
from fastml._algorithms.neural.prediction import predict
from fastml._algorithms.neural.scaling import root_mean_square
from fastml._algorithms.neural.trainer import Data
from fastml._algorithms.z_scores import mean_and_deviation
from fastml._protocol.ecosystem import (
    ClassNamePrefixFeaturesOutMixin,
    Tags,
    TransformerMixin,
    available_if,
)
from fastml._protocol.estimator import fitted, fitting
from fastml._protocol.inputs import check_features, check_matrix
from fastml._protocol.state import require
from fastml._protocol.targets import check_weights
from fastml.neural_network._base import dense_layers, rules_of
from fastml.neural_network._training import TrainedNetwork, explained, is_stochastic


class Autoencoder(ClassNamePrefixFeaturesOutMixin, TransformerMixin, TrainedNetwork):
    """Nonlinear dimension reduction by an encoder and a decoder, trained for squared error.

    Like PCA, it centres X and leaves the relative scale of the columns alone.

    Parameters
    ----------
    n_components : int, default=2
        The length of the code.
    hidden_layer_sizes : int or sequence of int, default=(256,)
        The units of the encoder's hidden layers. The decoder has them in reverse.
    noise : float, default=0.0
        The standard deviation, in the units of X, of noise that is added to each input in training.
        The network then learns to remove such noise.
    batch_size : int or "auto", default=64
        The most rows in a mini-batch; "auto" is 200.
    learning_rate : {"constant", "invscaling", "adaptive", "cosine"}, default="cosine"
        The schedule, as in `MLPClassifier`.
    learning_rate_init : float, default=0.005
        The first learning rate.
    max_iter : int, default=200
        The most epochs, or iterations of L-BFGS.
    activation, solver, alpha, l1_ratio, momentum : optional
        As in `MLPClassifier`.
    tol, n_iter_no_change, early_stopping, validation_fraction, warm_start : optional
        As in `MLPClassifier`.
    random_state, verbose, dropout, n_init : optional
        As in `MLPClassifier`.

    Attributes
    ----------
    mean_ : ndarray
        The column means, which are subtracted before the network.
    scale_ : float
        The one number by which the centred data is divided.
    coefs_, intercepts_ : list of ndarray
        The weights and biases of the encoder's layers, then of the decoder's.
    loss_, loss_curve_, validation_scores_, n_iter_
        As in `MLPRegressor`, for the scaled data.

    Examples
    --------
    >>> import numpy as np
    >>> from fastml.neural_network import Autoencoder
    >>> angles = np.linspace(0, np.pi, 500)
    >>> X = np.column_stack([np.cos(angles), np.sin(angles)])
    >>> model = Autoencoder(1, random_state=0).fit(X)
    >>> codes = model.transform(X)
    >>> codes.shape, bool(abs(model.inverse_transform(codes) - X).mean() < 0.05)
    ((500, 1), True)
    """

    n_components: int
    hidden_layer_sizes: Any
    noise: float
    dropout: float

    def __init__(
        self,
        n_components: int = 2,
        hidden_layer_sizes: Any = (256,),
        *,
        noise: float = 0.0,
        batch_size: int | str = 64,
        learning_rate: str = "cosine",
        learning_rate_init: float = 0.005,
        max_iter: int = 200,
        activation: str = "relu",
        solver: str = "adam",
        alpha: float = 0.05,
        l1_ratio: float = 0.0,
        momentum: float = 0.9,
        tol: float = 0.0001,
        n_iter_no_change: float = 30,
        early_stopping: bool = False,
        validation_fraction: float = 0.1,
        warm_start: bool = False,
        random_state: Any = None,
        verbose: int = False,
        dropout: float = 0.0,
        n_init: int = 1,
    ) -> None:
        self._store(locals())

    _rules = rules_of(__init__)

    @fitting
    def fit(self, X: Any, y: Any = None, sample_weight: Any = None) -> Self:
        """Learn to encode and decode X."""
        return self._fit(X, sample_weight, partial=False)

    @available_if(is_stochastic)
    @fitting
    def partial_fit(self, X: Any, y: Any = None, sample_weight: Any = None) -> Self:
        """Train for one epoch on these rows. The first call sets `mean_` and `scale_`."""
        return self._fit(X, sample_weight, partial=True)

    def _fit(self, X: Any, sample_weight: Any, partial: bool) -> Self:
        X = check_features(self, X, reset=self._is_new(), dtypes=self._dtypes())
        weights = check_weights(sample_weight, len(X))
        if self._is_new():
            mean, spreads = mean_and_deviation(X, weights)
            self.mean_, self.scale_ = mean.astype(X.dtype), root_mean_square(spreads) or 1.0
            self._input_shape_ = 1, 1, X.shape[1]
        X = np.subtract(X, self.mean_, dtype=X.dtype)
        X /= self.scale_
        sizes, dropout = np.ravel(self.hidden_layer_sizes), self.dropout
        layers: tuple[Layer, ...] = (
            *[("noise", float(self.noise / self.scale_), "identity")] * bool(self.noise),
            *dense_layers(sizes, self.activation, dropout),
            *dense_layers(self.n_components, "identity"),
            *dense_layers(sizes[::-1], self.activation, dropout),
            *dense_layers(X.shape[1], "identity"),
        )
        self._learn(Data(X, X, np.arange(len(X), dtype=np.int32), weights), layers, partial)
        return self

    def _validation_score(self, outputs: np.ndarray, targets: np.ndarray, weights: Any) -> float:
        error = np.average(((outputs - targets) ** 2).sum(axis=1), weights=weights)
        return float(explained(error, np.square(mean_and_deviation(targets, weights)[1]).sum()))

    def _through(self, X: np.ndarray, half: slice, **units: Any) -> np.ndarray:
        network = lay_out((1, 1, X.shape[1]), self._layers_[half])
        return predict(network, self.coefs_[half], self.intercepts_[half], X, **units)

    @property
    def _n_features_out(self) -> int:
        return len(self.coefs_[len(self.coefs_) // 2])

    @fitted
    def transform(self, X: Any) -> np.ndarray:
        """Return each row's code."""
        X = check_features(self, X, reset=False, dtypes=self._dtypes())
        encoder = slice(len(self._layers_) // 2)
        return self._through(X, encoder, input_units=(self.mean_, self.scale_))

    @fitted
    def inverse_transform(self, X: Any) -> np.ndarray:
        """Return the rows that these codes stand for."""
        X = check_matrix(X, "X", dtypes=self._dtypes())
        if X.shape[1] != self._n_features_out:
            raise ValueError(f"X has {X.shape[1]} columns, but a code has {self._n_features_out}.")
        decoder = slice(len(self._layers_) // 2, None)
        return self._through(X, decoder, output_units=(self.mean_, self.scale_))

    def _check_state(self) -> None:
        super()._check_state()
        shapes = {np.shape(self.mean_), (self._network().n_outputs,), (self.n_features_in_,)}
        require(len(shapes) == 1, "mean_ and the last layer match the features")
        require(len(self._layers_) % 2 == 0 and self.scale_ > 0, "it has two halves and a scale")

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.transformer_tags.preserves_dtype = ["float64", "float32"]
        return tags
