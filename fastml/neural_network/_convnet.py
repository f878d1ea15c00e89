"""A convolutional network for images."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from fastml._algorithms.neural.network import Layer, Network, Shape
from fastml._algorithms.neural.scaling import overall_center_and_spread
from fastml._algorithms.neural.solvers import Random, lecun_start
from fastml._protocol.ecosystem import Tags
from fastml._protocol.inputs import FLOATS, check_features
from fastml._protocol.parameters import NONE, POSITIVE, Rule, one_of, real
from fastml._protocol.state import require
from fastml._runtime.pool import run_blocks
from fastml.neural_network._base import COUNT, FRACTION, rules_of
from fastml.neural_network._classifier import NetworkClassifier

_ARGUMENTS = {
    "conv": (COUNT, COUNT),
    "max_pool": (COUNT,),
    "average_pool": (COUNT,),
    "dense": (COUNT,),
    "dropout": (FRACTION,),
}
_DEFAULT_LAYERS = (
    ("conv", 32, 3),
    ("max_pool", 2),
    ("conv", 64, 3),
    ("max_pool", 2),
    ("dropout", 0.25),
    ("dense", 128),
)


def _is_layer(layer: Any) -> bool:
    if not (isinstance(layer, Sequence) and layer and one_of(*_ARGUMENTS).accepts(layer[0])):
        return False
    rules, values = _ARGUMENTS[layer[0]], layer[1:]
    return len(rules) == len(values) and all(map(lambda r, v: r.accepts(v), rules, values))


_LAYERS = Rule(
    "a list of ('conv', filters, side), ('max_pool', side), ('average_pool', side), "
    "('dense', units) and ('dropout', rate below 1)",
    lambda layers: isinstance(layers, list | tuple) and all(map(_is_layer, layers)),
)
_IMAGE_SHAPE = Rule(
    "(height, width) or (height, width, channels), of which one may be -1,",
    lambda shape: (
        isinstance(shape, list | tuple)
        and len(shape) in (2, 3)
        and all(map((COUNT | one_of(-1)).accepts, shape))
        and shape.count(-1) < 2
    ),
)


def _image_shape(found: tuple[int, ...], wanted: Any) -> Shape:
    """Return the shape of an image that is held as `found`, and should be `wanted` if given."""
    size = math.prod(found)
    if wanted is None:
        if len(found) == 1 and math.isqrt(size) ** 2 != size:
            raise ValueError(
                f"X has rows of {size} values, which are not square images. Pass image_shape, or "
                "an array shaped (n_images, height, width) or (n_images, height, width, channels)."
            )
        wanted = found if len(found) > 1 else (math.isqrt(size),) * 2
    wanted = tuple(map(int, wanted))
    free = size // abs(math.prod(wanted))
    height, width, channels = (free if n == -1 else n for n in (*wanted, 1)[:3])
    shape = height, width, channels
    if math.prod(shape) != size or (len(found) > 1 and (*found, 1)[:3] != shape):
        raise ValueError(
            f"X has images of the shape {found}, but this network takes {wanted}. Images "
            "are (height, width) or (height, width, channels), or are flattened in that order."
        )
    return shape


class ConvNetClassifier(NetworkClassifier):
    """A convolutional network that classifies images.

    X is shaped (n_images, height, width) or (n_images, height, width, channels), or has a flat
    image in each row. Pixels may have any range. The network computes in float32.

    Parameters
    ----------
    layers : sequence of tuples or None, default=None
        The hidden layers, in order: `("conv", filters, side)`, `("max_pool", side)`,
        `("average_pool", side)`, `("dense", units)` and `("dropout", rate)`. A convolution pads
        with zeros to keep the size; pooling windows do not overlap. None is two 3 x 3 convolutions
        of 32 and 64 filters, each with 2 x 2 max pooling, then dropout of 0.25 and 128 dense units.
    image_shape : tuple of int or None, default=None
        The (height, width) or (height, width, channels) of an image; one may be -1. None takes it
        from X, where flat rows are taken as square images of one channel.
    batch_size : int or "auto", default=64
        The most rows in a mini-batch; "auto" is 200.
    learning_rate : {"constant", "invscaling", "adaptive", "cosine"}, default="cosine"
        The schedule, as in `MLPClassifier`.
    learning_rate_init : float, default=0.002
        The first learning rate.
    max_iter : int, default=10
        The most epochs, or iterations of L-BFGS.
    activation, solver, alpha, l1_ratio, momentum : optional
        As in `MLPClassifier`.
    tol, n_iter_no_change, early_stopping, validation_fraction, warm_start : optional
        As in `MLPClassifier`.
    random_state, verbose, label_smoothing : optional
        As in `MLPClassifier`.

    Attributes
    ----------
    classes_ : ndarray
        The labels, in the order of the probabilities.
    coefs_, intercepts_ : list of ndarray
        Each layer's weights and biases. Filters are shaped (side, side, channels, filters).
    mean_, scale_ : float
        The mean and standard deviation of all pixels, by which images are standardised.
    loss_, loss_curve_, validation_scores_, n_iter_
        As in `MLPClassifier`.

    Examples
    --------
    >>> from sklearn.datasets import load_digits
    >>> from fastml.neural_network import ConvNetClassifier
    >>> digits = load_digits()
    >>> images, y = digits.images, digits.target
    >>> layers = [("conv", 16, 3), ("max_pool", 2), ("dense", 64)]
    >>> model = ConvNetClassifier(layers, max_iter=20, random_state=0).fit(images[::2], y[::2])
    >>> model.score(images[1::2], y[1::2]) > 0.9
    True
    """

    layers: Any
    image_shape: Any

    def __init__(
        self,
        layers: Any = None,
        *,
        image_shape: Any = None,
        batch_size: int | str = 64,
        learning_rate: str = "cosine",
        learning_rate_init: float = 0.002,
        max_iter: int = 10,
        activation: str = "relu",
        solver: str = "adam",
        alpha: float = 0.0001,
        l1_ratio: float = 0.0,
        momentum: float = 0.9,
        tol: float = 0.0001,
        n_iter_no_change: float = 10,
        early_stopping: bool = False,
        validation_fraction: float = 0.1,
        warm_start: bool = False,
        random_state: Any = None,
        verbose: int = False,
        label_smoothing: float = 0.0,
    ) -> None:
        self._store(locals())

    _rules = rules_of(__init__, layers=_LAYERS | NONE, image_shape=_IMAGE_SHAPE | NONE)

    def _check_rows(self, X: Any, reset: bool) -> Any:
        if not hasattr(X, "shape"):
            try:
                X = np.asarray(X)
            except ValueError as error:
                raise ValueError("The images in X must all have one shape. Resize them.") from error
        found = tuple(X.shape[1:])
        if len(found) > 3:
            raise ValueError(f"X has the shape {X.shape}, but an image has at most three axes.")
        if len(found) > 1:
            if not reset:
                _image_shape(found, self._input_shape_)
            X = np.asanyarray(X).reshape(len(X), math.prod(found))
        X = check_features(self, X, reset=reset, dtypes=(*FLOATS, np.uint8))
        if reset:
            self._input_shape_ = _image_shape(found, self.image_shape)
        return X

    def _inputs(self, X: Any, weights: np.ndarray | None = None) -> Any:
        """Standardise the pixels in float64, and only then round them to float32."""
        if weights is not None and self._is_new():
            self.mean_, spread = overall_center_and_spread(X, weights)
            self.scale_ = spread or 1.0
        pixels = np.empty(X.shape, np.float32)

        def standardise(start: int, stop: int) -> None:
            centred = np.subtract(X[start:stop], self.mean_, dtype=np.float64)
            np.divide(centred, self.scale_, out=pixels[start:stop])

        run_blocks(standardise, len(X), X.shape[1])
        return pixels

    def _hidden_layers(self) -> tuple[Layer, ...]:
        return tuple(map(self._layer, _DEFAULT_LAYERS if self.layers is None else self.layers))

    def _layer(self, description: Sequence[Any]) -> Layer:
        kind, *numbers = description
        if kind == "conv":
            return kind, tuple(map(int, numbers)), self.activation
        argument = float(numbers[0]) if kind == "dropout" else int(numbers[0])
        return kind, argument, self.activation if kind == "dense" else "identity"

    def _start(self, network: Network, rng: Random, dtype: np.dtype) -> np.ndarray:
        return lecun_start(network, rng, dtype)

    def _check_state(self) -> None:
        super()._check_state()
        require(real().accepts(self.mean_) and POSITIVE.accepts(self.scale_), "pixels have a scale")

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.three_d_array = True
        return tags
