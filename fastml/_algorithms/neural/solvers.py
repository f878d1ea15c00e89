"""Starting weights, the loop over epochs, and L-BFGS."""

import math
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np

from fastml._algorithms.neural.network import Network
from fastml._algorithms.neural.trainer import Data, Trainer
from fastml._kernels.neural.training import ADAM, GRADIENT_ONLY, MOMENTUM, NESTEROV, Rule
from fastml._runtime.blas import single_threaded_blas
from fastml._runtime.progress import Advance

Random = np.random.RandomState | np.random.Generator

DIVERGED = (
    "Training diverged: the loss is NaN or the weights are non-finite. Scale the features and "
    "targets, as with StandardScaler, or lower learning_rate_init."
)
_AUTO_BATCH = 200
_SLOWDOWN, _LEAST_RATE = 5, 1e-6  # of the adaptive schedule
# A cosine schedule is meant to end at max_iter, but a shorter one leaves a network half trained.
_LEAST_COSINE_STEPS = 100


class Settings(NamedTuple):
    """How to train, under the names of the estimators' parameters."""

    solver: str = "adam"
    alpha: float = 0.0
    l1_ratio: float = 0.0
    batch_size: Any = "auto"
    learning_rate: str = "constant"
    learning_rate_init: float = 0.001
    power_t: float = 0.5
    max_iter: int = 1
    shuffle: bool = True
    tol: float = 0.0
    momentum: float = 0.9
    nesterovs_momentum: bool = True
    beta_1: float = 0.9
    beta_2: float = 0.999
    epsilon: float = 1e-8
    n_iter_no_change: float = 10
    max_fun: int = 15000

    def rule(self, mean_weight: float = 1.0) -> Rule:
        """Return the kernels' update rule, for sample weights that were divided by their mean."""
        sgd = NESTEROV if self.nesterovs_momentum else MOMENTUM
        solver = {"adam": ADAM, "sgd": sgd, "lbfgs": GRADIENT_ONLY}[self.solver]
        l1, l2 = (self.alpha * share / mean_weight for share in (self.l1_ratio, 1 - self.l1_ratio))
        decay = self.beta_1 if solver == ADAM else self.momentum
        return Rule(solver, *map(float, (l1, l2, decay, self.beta_2, self.epsilon)))


@dataclass
class Run:
    """The state of one training, which the solvers change in place."""

    parameters: np.ndarray
    moments: np.ndarray
    n_steps: int = 0
    n_epochs: int = 0
    n_seen: int = 0
    n_stalled: int = 0  # epochs in a row that did not improve
    slowdown: float = 1.0
    best: float = math.inf  # the least loss, or minus the best validation score
    losses: list[float] = field(default_factory=list)
    scores: list[float] = field(default_factory=list)
    converged: bool = False

    @classmethod
    def starting_at(cls, parameters: np.ndarray) -> "Run":
        """Return a run that has taken no step."""
        return cls(parameters, np.zeros((2, parameters.size), parameters.dtype))


def lecun_start(network: Network, rng: Random, dtype: np.dtype) -> np.ndarray:
    """Draw weights of variance 1 / fan-in (LeCun et al., 1998), and leave the biases zero."""
    parameters = np.zeros(network.n_parameters, dtype)
    for weights in network.split(parameters)[0]:
        bound = math.sqrt(3 / weights[..., 0].size)
        weights[...] = rng.uniform(-bound, bound, weights.shape)
    return parameters


def glorot_start(network: Network, rng: Random, dtype: np.dtype, gain: float = 6) -> np.ndarray:
    """Draw dense layers within sqrt(gain / (fan-in + fan-out)) (Glorot and Bengio, 2010)."""
    bounds = [(math.sqrt(gain / (m + n)), (m + 1) * n) for m, n in network.weight_shapes]
    return np.concatenate([rng.uniform(-bound, bound, n) for bound, n in bounds], dtype=dtype)


def cosine(progress: Any) -> Any:
    """Return a factor that falls from one to zero as `progress` rises from zero to one."""
    return (1 + np.cos(np.pi * progress)) / 2


def require_finite(values: Any) -> None:
    """Stop a training whose loss or weights have overflowed."""
    if not np.isfinite(values).all():
        raise ValueError(DIVERGED)


class Problem:
    """Some rows of the data, a network to fit to them, and how to do it."""

    def __init__(self, network: Network, data: Data, rows: np.ndarray, settings: Settings) -> None:
        mean_weight = float(data.weights[rows].mean())
        self.network, self.rows, self.settings = network, rows, settings
        self.data = data._replace(weights=data.weights / mean_weight)
        self.rule = settings.rule(mean_weight)
        # The gradient is of the sum over outputs, but squared error is reported as their mean.
        self.reported_share = 1 if network.layers[-1]["activation"] else 1 / network.n_outputs

    def _trainer(self, run: Run, batch_size: int) -> Trainer:
        state = self.network, run.parameters, run.moments
        return Trainer(*state, self.data, self.rule, min(batch_size, len(self.rows)), run.n_steps)

    def _rate(self, run: Run, n_steps: int) -> Any:
        settings = self.settings
        rate = float(settings.learning_rate_init) / run.slowdown
        if settings.learning_rate == "invscaling":
            time = run.n_seen if settings.solver == "sgd" else run.n_epochs
            return rate / (time + 1) ** settings.power_t
        if settings.learning_rate == "cosine":
            time = run.n_epochs % settings.max_iter  # partial_fit may go on, and starts it anew
            return rate * cosine((time + np.arange(n_steps) / n_steps) / settings.max_iter)
        return rate

    def descend(
        self,
        run: Run,
        n_epochs: int,
        rng: Random,
        validate: Callable[[np.ndarray], float] | None,
        advance: Advance,
    ) -> None:
        """Train by mini-batches. With `validate`, end on the parameters that it scores highest."""
        settings, order, kept = self.settings, self.rows.copy(), run.parameters
        size = settings.batch_size
        trainer = self._trainer(run, _AUTO_BATCH if size == "auto" else int(size))
        n_steps = -(-len(order) // trainer.batch_size)
        for _ in range(n_epochs):
            if settings.shuffle:
                rng.shuffle(order)
            seed = int(rng.uniform(0, 2**32)) if self.network.is_random else 0
            loss, penalty = trainer.run(order, np.full(n_steps, self._rate(run, n_steps)), seed)
            run.losses.append(badness := loss * self.reported_share + penalty)
            require_finite(badness)
            run.n_steps, run.n_epochs = trainer.n_steps, run.n_epochs + 1
            run.n_seen += len(order)
            if validate is not None:
                run.scores.append(validate(run.parameters))
                badness = -run.scores[-1]
                kept = run.parameters.copy() if badness < run.best else kept
            advance(1)
            if self._has_stalled(run, badness):
                run.converged = True
                break
        run.converged |= settings.learning_rate == "cosine" and run.n_steps >= _LEAST_COSINE_STEPS
        run.parameters = kept
        require_finite(kept)

    def _has_stalled(self, run: Run, badness: float) -> bool:
        """Count an epoch's progress. Where the schedule is adaptive, slow down before stopping."""
        settings = self.settings
        run.n_stalled = run.n_stalled + 1 if badness > run.best - settings.tol else 0
        run.best = min(run.best, badness)
        if run.n_stalled <= settings.n_iter_no_change:
            return False
        if settings.learning_rate != "adaptive" or self._rate(run, 1) <= _LEAST_RATE:
            return True
        run.slowdown, run.n_stalled = run.slowdown * _SLOWDOWN, 0
        return False

    def minimise(self, run: Run, advance: Advance) -> None:
        """Train by L-BFGS on all rows at once."""
        from scipy.optimize import minimize  # slow to import

        trainer, settings = self._trainer(run, len(self.rows)), self.settings

        def evaluate(parameters: np.ndarray) -> tuple[float, float]:
            run.parameters[:], run.moments[0] = parameters, 0
            return trainer.run(self.rows, np.zeros(1), 0)

        with single_threaded_blas(), np.errstate(over="ignore"):
            result = minimize(
                lambda x: (sum(evaluate(x)), run.moments[0].astype(np.float64)),
                run.parameters.astype(np.float64),
                method="L-BFGS-B",
                jac=True,
                callback=lambda _: advance(1),
                options={"maxiter": settings.max_iter, "maxfun": settings.max_fun}
                | {"gtol": settings.tol},
            )
            loss, penalty = evaluate(result.x)
        run.best = loss * self.reported_share + penalty
        require_finite(run.best)
        run.losses, run.n_epochs, run.converged = [run.best], result.nit, result.success


def hold_out(rows: np.ndarray, strata: np.ndarray, n: int, rng: Random) -> tuple[Any, Any]:
    """Split `rows` at random into the rest and n others, which have each stratum in proportion."""
    rows = rng.permutation(rows)
    rows = rows[np.argsort(strata[rows], kind="stable")]
    picks = (2 * np.arange(n) + 1) * len(rows) // (2 * n)
    return np.sort(np.delete(rows, picks)), rows[picks]
