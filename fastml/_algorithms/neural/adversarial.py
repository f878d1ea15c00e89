"""Trains a generator against a discriminator (Goodfellow et al., 2014).

The discriminator sees real and generated rows through noise that fades as training goes on, which
keeps the generator from dropping modes (Sønderby et al., 2017).
"""

import math
from collections.abc import Iterator
from itertools import islice

import numpy as np

from fastml._algorithms.neural.network import Layer, lay_out
from fastml._algorithms.neural.prediction import predictor
from fastml._algorithms.neural.solvers import (
    DIVERGED,
    Settings,
    cosine,
    glorot_start,
    require_finite,
)
from fastml._algorithms.neural.trainer import Data, Trainer
from fastml._kernels.common.rng import new_stream
from fastml._kernels.neural.layers import rescale
from fastml._kernels.neural.normal import PAIRED, fill_normal
from fastml._runtime.pool import run_blocks
from fastml._runtime.progress import Advance

_REAL, _FAKE = 0, 1
_STEPS_DRAWN = 64  # at once, so that a step allocates no array


def train_generator(
    X: np.ndarray,
    units: np.ndarray,
    weights: np.ndarray,
    n_latent: int,
    layers: tuple[Layer, ...],
    noise: float,
    settings: Settings,
    rng: np.random.Generator,
    advance: Advance,
) -> tuple[list[np.ndarray], list[np.ndarray], np.ndarray]:
    """Return the generator's weights and biases, and both networks' losses at each step.

    `units` are the two rows of means and scales that standardise X. The discriminator has the
    generator's hidden layers. `settings.max_iter` counts steps.
    """
    dtype, size, rule = X.dtype, settings.batch_size, settings.rule()
    judging = (("noise", noise, "identity"), *layers[:-1], ("dense", 1, "logistic"))
    generator, judge = lay_out((1, 1, n_latent), layers), lay_out((1, 1, X.shape[1]), judging)
    both = lay_out((1, 1, n_latent), layers + judging)
    parameters = np.concatenate([glorot_start(net, rng, dtype) for net in (generator, judge)])
    generating, discriminating = np.split(parameters, [generator.n_parameters])

    shown, latent = np.empty((2 * size, X.shape[1]), dtype), np.empty((size, n_latent), dtype)
    targets, codes = np.array([[1], [0]], dtype), np.array([_REAL, _FAKE], np.int32).repeat(size)
    order, ones, real = np.arange(2 * size), np.ones(2 * size), shown[:size].ravel()
    moments = [np.zeros((2, part.size), dtype) for part in (discriminating, generating)]
    telling = Data(shown, targets, codes, ones)
    teller = Trainer(judge, discriminating, moments[0], telling, rule, 2 * size)
    # The generator learns through the frozen discriminator, with its rows labelled as real.
    fooling = Data(latent, targets, codes[:size], ones)
    forger = Trainer(both, parameters, moments[1], fooling, rule, size)

    generate = predictor(generator, *generator.split(generating), latent)
    fading = cosine(np.arange(settings.max_iter) / settings.max_iter)
    rates, amounts = settings.learning_rate_init * fading, noise * fading**2
    losses = np.empty((settings.max_iter, 2))
    for step, (rows, seed) in enumerate(islice(_draws(weights, size, rng), settings.max_iter)):
        teller.model.layers["amount"][0] = amounts[step]
        forger.model.layers["amount"][len(layers)] = amounts[step]
        X.take(rows, axis=0, out=shown[:size], mode="clip")
        rescale(real, units, False, real)
        rng.standard_normal(dtype=dtype, out=latent)
        generate(shown[size:])
        told = losses[step, 1] = teller.run(order, rates[step:], seed)[0]
        forged = losses[step, 0] = forger.run(order[:size], rates[step:], seed)[0]
        if not math.isfinite(told + forged):
            raise ValueError(DIVERGED)
        advance(1)
    require_finite(generating)
    return *generator.split(generating.copy()), losses


def normal_rows(seed: int, n_rows: int, width: int, dtype: type) -> np.ndarray:
    """Return rows of standard normal numbers, several times as quickly as NumPy's generators."""
    groups: np.ndarray = np.empty((-(-n_rows * width // PAIRED), PAIRED), dtype)

    def fill(start: int, stop: int) -> None:
        fill_normal(new_stream(seed << 32 | start), groups[start:stop].ravel())

    run_blocks(fill, len(groups), 2 * PAIRED)
    return groups.ravel()[: n_rows * width].reshape(n_rows, width)


def _draws(
    weights: np.ndarray, size: int, rng: np.random.Generator
) -> Iterator[tuple[np.ndarray, int]]:
    """Yield each step's real rows, drawn by their weights, and the seed of its noise."""
    bounds = np.cumsum(weights)
    while True:
        places = rng.random((_STEPS_DRAWN, size)) * bounds[-1]
        seeds = rng.integers(2**32, size=_STEPS_DRAWN).tolist()
        yield from zip(bounds.searchsorted(places, side="right"), seeds, strict=True)
