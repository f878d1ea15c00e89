"""Networks and their losses, written straight from the definitions."""

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from scipy import special

ACTIVATIONS = {
    "identity": lambda x: x,
    "relu": lambda x: np.maximum(x, 0),
    "logistic": special.expit,
    "tanh": np.tanh,
    "softmax": lambda x: special.softmax(x, axis=-1),
    "exp": np.exp,
}
LOSSES = {
    "identity": lambda y, t: (y - t) ** 2 / 2,
    "logistic": lambda y, t: -t * np.log(y) - (1 - t) * np.log(1 - y),
    "softmax": lambda y, t: -t * np.log(y),
    "exp": lambda y, t: special.xlogy(t, t / y) - t + y,
}


def forward(images, layers, weights, biases):
    """Return the outputs for images shaped (n, height, width, channels)."""
    x, parameters = images, zip(weights, biases, strict=True)
    for kind, argument, activation in layers:
        if kind == "dense":
            matrix, bias = next(parameters)
            x = x.reshape(len(x), 1, 1, -1) @ matrix + bias
        elif kind == "conv":
            (filters, bias), side = next(parameters), argument[1]
            margin = (side - 1) // 2, side // 2
            padded = np.pad(x, [(0, 0), margin, margin, (0, 0)])
            windows = sliding_window_view(padded, (side, side), axis=(1, 2))
            x = np.einsum("nyxcij,ijcf->nyxf", windows, filters) + bias
        elif kind.endswith("pool"):
            windows = sliding_window_view(x, (argument, argument), axis=(1, 2))
            reduce = np.max if kind == "max_pool" else np.mean
            x = reduce(windows[:, ::argument, ::argument], axis=(4, 5))
        x = ACTIVATIONS[activation](x)
    return x.reshape(len(x), -1)
