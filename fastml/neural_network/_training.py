"""The fit that perceptrons, convolutional networks and autoencoders share."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from fastml._algorithms.neural.network import Layer, Network, joined, lay_out
from fastml._algorithms.neural.prediction import predict
from fastml._algorithms.neural.solvers import Problem, Random, Run, Settings, glorot_start, hold_out
from fastml._algorithms.neural.trainer import Data
from fastml._protocol.estimator import warn_not_converged
from fastml._protocol.inputs import check_features
from fastml._protocol.parameters import draw_seed, integer
from fastml._protocol.state import require, require_array
from fastml._runtime.progress import progress_bar
from fastml.neural_network._base import NetworkEstimator

_COUNTERS = "n_steps", "n_epochs", "n_stalled", "slowdown"  # what partial_fit resumes of a Run


def is_stochastic(network: "TrainedNetwork") -> bool:
    """Return whether `partial_fit` is available; if not, say why."""
    if network.solver == "lbfgs":
        raise AttributeError("partial_fit needs solver='adam' or 'sgd', not 'lbfgs'.")
    return True


class TrainedNetwork(NetworkEstimator):
    """A network that minimises one loss."""

    activation: str
    solver: str
    early_stopping: bool
    validation_fraction: float
    random_state: Any
    verbose: int
    t_: int
    loss_curve_: list[float]
    validation_scores_: list[float] | None
    best_loss_: float | None
    _optimiser_: dict[str, Any]

    def _check_parameters(self) -> None:
        super()._check_parameters()
        for name in "dropout", "noise", "l1_ratio":
            if self.solver == "lbfgs" and getattr(self, name, None):
                raise ValueError(
                    f"{name} needs solver='adam' or 'sgd': L-BFGS needs a smooth loss."
                )

    def _is_new(self) -> bool:
        return not hasattr(self, "coefs_")

    def _check_rows(self, X: Any, reset: bool) -> Any:
        """Return X checked. With `reset`, record its shape."""
        X = check_features(self, X, reset=reset, dtypes=self._dtypes(), accept_sparse=True)
        if reset:
            self._input_shape_ = 1, 1, X.shape[1]
        return X

    def _start(self, network: Network, rng: Random, dtype: np.dtype) -> np.ndarray:
        return glorot_start(network, rng, dtype, 2 if self.activation == "logistic" else 6)

    def _validation_score(self, outputs: np.ndarray, targets: np.ndarray, weights: Any) -> float:
        raise NotImplementedError

    def _learn(
        self, data: Data, layers: tuple[Layer, ...], partial: bool, stratify: bool = False
    ) -> None:
        """Train these layers, from the present weights if there are any, and store the result."""
        settings = Settings(**{k: v for k, v in vars(self).items() if k in Settings._fields})
        if partial and self.early_stopping:
            raise ValueError("partial_fit does not support early_stopping=True. Use fit.")
        network, dtype = lay_out(self._input_shape_, layers), data.X.dtype
        # A new model draws as scikit-learn's does. One that goes on must not repeat its draws.
        seed, is_new = draw_seed(self.random_state), self._is_new()
        rng = np.random.RandomState(seed) if is_new else np.random.default_rng([seed, self.t_])

        rows, validate = np.flatnonzero(data.weights), None
        if self.early_stopping and self.solver != "lbfgs":
            rows, validate = self._validation(network, data, rows, stratify, rng)
        problem, best = Problem(network, data, rows, settings), None
        n_runs = getattr(self, "n_init", 1) if is_new and not partial else 1
        n_epochs = 1 if partial else settings.max_iter
        with progress_bar(self.verbose, type(self).__name__, n_runs * n_epochs, "epoch") as advance:
            for _ in range(n_runs):
                if is_new:
                    run = Run.starting_at(self._start(network, rng, dtype))
                else:
                    run = self._resumed(network, dtype, partial)
                if self.solver == "lbfgs":
                    problem.minimise(run, advance)
                else:
                    problem.descend(run, n_epochs, rng, validate, advance)
                best = run if best is None or run.losses[-1] < best.losses[-1] else best
        assert best is not None
        self._keep(network, layers, best)
        if not partial and not best.converged:
            advice = f"the loss was {self.loss_:.4g} after {self.n_iter_} iterations."
            warn_not_converged(self, f"{advice} Raise max_iter or tol, or scale the features.")

    def _validation(
        self, network: Network, data: Data, rows: np.ndarray, stratify: bool, rng: Random
    ) -> tuple[np.ndarray, Callable[[np.ndarray], float]]:
        """Return the rows left to train on, and a function that scores parameters on the others."""
        n_held = math.ceil(self.validation_fraction * len(rows))
        if not 2 <= n_held < len(rows):
            raise ValueError(
                f"The validation set is too small or too large: {n_held} of {len(rows)} samples. "
                "Change validation_fraction, or set early_stopping=False."
            )
        rows, held = hold_out(rows, data.codes * stratify, n_held, rng)
        X, targets, weights = data.X[held], data.targets[data.codes[held]], data.weights[held]

        def validate(parameters: np.ndarray) -> float:
            outputs = predict(network, *network.split(parameters), X)
            with np.errstate(over="ignore", invalid="ignore"):  # divergence has its own error
                return float(self._validation_score(outputs, targets, weights))

        return rows, validate

    def _resumed(self, network: Network, dtype: np.dtype, partial: bool) -> Run:
        """Return a run from the present weights. `partial_fit` also resumes the optimiser."""
        network.check(self.coefs_, self.intercepts_)
        run = Run.starting_at(joined(self.coefs_, self.intercepts_, dtype))
        run.n_seen = self.t_
        if partial and self._optimiser_["solver"] == self.solver:
            vars(run).update({name: self._optimiser_[name] for name in _COUNTERS})
            run.moments[:] = self._optimiser_["moments"]
            run.best = math.inf if self.best_loss_ is None else self.best_loss_
        return run

    def _keep(self, network: Network, layers: tuple[Layer, ...], run: Run) -> None:
        self._layers_ = tuple(layer for layer in layers if layer[0] not in ("dropout", "noise"))
        self.coefs_, self.intercepts_ = network.split(run.parameters)
        self.n_layers_, self.n_outputs_ = len(self.coefs_) + 1, network.n_outputs
        self.out_activation_ = layers[-1][2]
        self.loss_, self.t_ = run.losses[-1], run.n_seen
        self.n_iter_ = run.n_epochs if self.solver == "lbfgs" else len(run.losses)
        self.loss_curve_ = getattr(self, "loss_curve_", []) + run.losses
        earlier_scores = getattr(self, "validation_scores_", None) or []
        self.validation_scores_ = earlier_scores + run.scores if run.scores else None
        self.best_loss_ = None if run.scores else run.best
        self.best_validation_score_ = -run.best if run.scores else None
        counters = {name: getattr(run, name) for name in _COUNTERS}
        self._optimiser_ = {"solver": self.solver, "moments": run.moments, **counters}

    def _check_state(self) -> None:
        super()._check_state()
        network, optimiser = self._network(), self._optimiser_
        require(math.prod(self._input_shape_) == self.n_features_in_, "the layers fit the features")
        require_array("moments", optimiser["moments"], (np.float32, np.float64), 2, None)
        require(optimiser["moments"].shape[1] == network.n_parameters, "moments match the weights")
        counts = self.t_, optimiser["n_steps"], optimiser["n_epochs"], optimiser["n_stalled"]
        require(all(map(integer(0).accepts, counts)), "the counts of steps are whole numbers")


def explained(errors: np.ndarray, variances: np.ndarray) -> np.ndarray:
    """Return R² from mean squared errors. Where the target is constant, it is 1 or 0."""
    return 1 - np.divide(errors, variances, out=np.asarray(errors != 0, float), where=variances > 0)
