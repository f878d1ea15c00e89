"""A generative adversarial network for rows of numbers."""

from typing import Any, Self

import numpy as np

from fastml._algorithms.neural.adversarial import normal_rows, train_generator
from fastml._algorithms.neural.prediction import predict
from fastml._algorithms.neural.solvers import Settings
from fastml._algorithms.z_scores import mean_and_deviation
from fastml._protocol.estimator import fitted, fitting
from fastml._protocol.inputs import check_features
from fastml._protocol.parameters import RANDOM_STATE, draw_seed
from fastml._protocol.state import require
from fastml._protocol.targets import check_weights
from fastml._runtime.memory import require_memory
from fastml._runtime.progress import progress_bar
from fastml.neural_network._base import COUNT, NetworkEstimator, dense_layers, rules_of


class GAN(NetworkEstimator):
    """Learns to draw rows like those of X, by fooling a network that tells the two apart.

    Parameters
    ----------
    n_latent : int, default=16
        How many normal numbers the generator turns into a row.
    hidden_layer_sizes : int or sequence of int, default=(128, 128)
        The units of the hidden layers, in the generator and in the discriminator.
    activation : {"identity", "logistic", "tanh", "relu"}, default="relu"
        The activation of the hidden layers.
    noise : float, default=0.5
        The noise through which the discriminator sees rows at first, in standard deviations of each
        column. It fades to nothing, and keeps modes from being dropped.
    n_steps : int, default=5000
        How many mini-batches each network learns from.
    batch_size : int, default=128
        The real rows, and the generated rows, in a mini-batch.
    learning_rate_init : float, default=0.002
        Adam's first learning rate, which falls to zero along a cosine.
    random_state : int, RandomState, Generator or None, default=None
        Seeds the starting weights and every draw in training.
    verbose : bool, default=False
        Whether to show a progress bar.

    Attributes
    ----------
    coefs_, intercepts_ : list of ndarray
        The generator's weights and biases.
    mean_, scale_ : ndarray
        Each column's mean and standard deviation. The networks see standardised columns.
    loss_curve_ : ndarray of shape (n_steps, 2)
        The generator's and the discriminator's cross-entropy. Both are near log 2 in balance.

    Examples
    --------
    >>> import numpy as np
    >>> from fastml.neural_network import GAN
    >>> X = np.random.default_rng(0).normal([10, -5], 1, size=(1000, 2))
    >>> model = GAN(4, (32,), n_steps=1000, random_state=0).fit(X)
    >>> model.sample(1000, random_state=0).mean(axis=0).round()
    array([10., -5.])
    """

    n_latent: int
    hidden_layer_sizes: Any
    activation: str
    noise: float
    n_steps: int
    batch_size: int
    learning_rate_init: float
    random_state: Any
    verbose: int

    def __init__(
        self,
        n_latent: int = 16,
        hidden_layer_sizes: Any = (128, 128),
        *,
        activation: str = "relu",
        noise: float = 0.5,
        n_steps: int = 5000,
        batch_size: int = 128,
        learning_rate_init: float = 0.002,
        random_state: Any = None,
        verbose: int = False,
    ) -> None:
        self._store(locals())

    _rules = rules_of(__init__, batch_size=COUNT)

    @fitting
    def fit(self, X: Any, y: Any = None, sample_weight: Any = None) -> Self:
        """Learn the distribution of the rows of X."""
        X = check_features(self, X, reset=True)
        weights = check_weights(sample_weight, len(X))
        self.mean_, self.scale_ = (part.astype(X.dtype) for part in mean_and_deviation(X, weights))
        units = np.stack([self.mean_, np.where(self.scale_ > 0, self.scale_, 1)])
        self._input_shape_ = 1, 1, int(self.n_latent)
        hidden = dense_layers(self.hidden_layer_sizes, self.activation)
        self._layers_ = hidden + dense_layers(X.shape[1], "identity")
        settings = Settings(
            batch_size=int(self.batch_size),
            learning_rate_init=self.learning_rate_init,
            max_iter=self.n_steps,
            beta_1=0.5,  # a long memory chases an opponent that has moved on
        )
        rng, noise = np.random.default_rng(draw_seed(self.random_state)), float(self.noise)
        with progress_bar(self.verbose, "GAN", self.n_steps, "step") as advance:
            self.coefs_, self.intercepts_, self.loss_curve_ = train_generator(
                X, units, weights, int(self.n_latent), self._layers_, noise, settings, rng, advance
            )
        return self

    @fitted
    def sample(self, n_samples: int = 1, random_state: Any = None) -> np.ndarray:
        """Return `n_samples` new rows. The same `random_state` draws the same rows."""
        COUNT.check("n_samples", n_samples)
        RANDOM_STATE.check("random_state", random_state)
        n_latent, dtype = self._input_shape_[2], self._dtypes()[-1]
        n_bytes = 8.0 * n_samples * (n_latent + self.n_features_in_)
        require_memory(n_bytes, f"Drawing {n_samples:,} rows", "Draw fewer at a time.")
        latent = normal_rows(draw_seed(random_state), int(n_samples), n_latent, dtype)
        units = self.mean_, self.scale_
        return predict(self._network(), self.coefs_, self.intercepts_, latent, output_units=units)

    def _check_state(self) -> None:
        super()._check_state()
        widths = (self._network().n_outputs,), (self.n_features_in_,)
        shapes = {np.shape(self.mean_), np.shape(self.scale_), *widths}
        require(len(shapes) == 1, "mean_, scale_ and the last layer match the features")
