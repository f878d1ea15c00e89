"""What all networks share: the rules of their parameters, and their stored form."""

import math
from numbers import Integral
from typing import Any

import numpy as np

from fastml._algorithms.neural.network import Layer, Network, Shape, lay_out
from fastml._algorithms.neural.prediction import predict
from fastml._protocol.estimator import Estimator
from fastml._protocol.inputs import FLOAT64, FLOATS
from fastml._protocol.parameters import (
    ARRAY,
    BOOLEAN,
    POSITIVE,
    RANDOM_STATE,
    VERBOSE,
    Rule,
    integer,
    one_of,
    real,
)
from fastml._protocol.state import require

COUNT = integer(1)
FRACTION = real(0, 1, "[)")
_SIZES = Rule(
    "a sequence of such integers",
    lambda sizes: ARRAY.accepts(sizes) and np.iterable(sizes) and all(map(COUNT.accepts, sizes)),
)
_RULES = {
    "hidden_layer_sizes": COUNT | _SIZES,
    "activation": one_of("identity", "logistic", "tanh", "relu"),
    "solver": one_of("lbfgs", "sgd", "adam"),
    "alpha": real(0),
    "l1_ratio": real(0, 1),
    "batch_size": COUNT | one_of("auto"),
    "learning_rate": one_of("constant", "invscaling", "adaptive", "cosine"),
    "learning_rate_init": POSITIVE,
    "power_t": real(0),
    "max_iter": COUNT,
    "shuffle": BOOLEAN,
    "random_state": RANDOM_STATE,
    "tol": real(0),
    "verbose": VERBOSE,
    "warm_start": BOOLEAN,
    "momentum": real(0, 1),
    "nesterovs_momentum": BOOLEAN,
    "early_stopping": BOOLEAN,
    "validation_fraction": FRACTION,
    "beta_1": FRACTION,
    "beta_2": FRACTION,
    "epsilon": POSITIVE,
    "n_iter_no_change": COUNT | one_of(math.inf),
    "max_fun": COUNT,
    "dropout": FRACTION,
    "label_smoothing": FRACTION,
    "n_init": COUNT,
    "loss": one_of("squared_error", "poisson"),
    "n_components": COUNT,
    "n_latent": COUNT,
    "n_steps": COUNT,
    "noise": real(0),
}


def rules_of(constructor: Any, **own: Rule) -> dict[str, Rule]:
    """Return the rule for each parameter of a constructor: the usual one, unless in `own`."""
    code = constructor.__code__
    names = code.co_varnames[1 : code.co_argcount + code.co_kwonlyargcount]
    return {name: own.get(name) or _RULES[name] for name in names}


def dense_layers(sizes: Any, activation: str, dropout: float = 0.0) -> tuple[Layer, ...]:
    """Return a dense layer of each size, each followed by dropout if there is any."""
    after = [("dropout", float(dropout), "identity")] if dropout else []
    sizes = [sizes] if isinstance(sizes, Integral) else sizes
    return tuple(layer for size in sizes for layer in (("dense", int(size), activation), *after))


class NetworkEstimator(Estimator):
    """An estimator whose state is a list of layers, with `coefs_` and `intercepts_` for them."""

    coefs_: list[np.ndarray]
    intercepts_: list[np.ndarray]
    n_features_in_: int
    _input_shape_: Shape
    _layers_: tuple[Layer, ...]  # without dropout and noise, which act only in training

    def _store(self, arguments: dict[str, Any]) -> None:
        """Keep a constructor's `locals()` as attributes."""
        self.__dict__.update({name: arguments[name] for name in self._rules if name in arguments})

    def _network(self) -> Network:
        return lay_out(self._input_shape_, self._layers_)

    def _outputs(self, X: Any) -> np.ndarray:
        return predict(self._network(), self.coefs_, self.intercepts_, X)

    def _dtypes(self) -> tuple[type, ...]:
        """Return the dtypes in which X may be used: float32 needs weights that are no wider."""
        is_wide = hasattr(self, "coefs_") and np.asarray(self.coefs_[0]).dtype != np.float32
        return FLOAT64 if is_wide else FLOATS

    def _check_state(self) -> None:
        sizes = [*self._input_shape_]
        for kind, argument, _ in self._layers_:
            require(kind in ("dense", "conv", "max_pool", "average_pool"), "layers are known")
            sizes += argument if kind == "conv" else [argument]
        require(all(map(COUNT.accepts, sizes)), "the sizes of layers are positive integers")
        require(self._layers_[-1][0] == "dense", "the last layer is dense")
        self._network().check(self.coefs_, self.intercepts_)
        arrays = map(np.asarray, (*self.coefs_, *self.intercepts_))
        require(all(array.dtype.kind in "biuf" for array in arrays), "the weights are numbers")
