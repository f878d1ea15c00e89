"""Gradient descent on the mean loss plus a penalty, in batches from one row to all of them."""

from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import numpy as np

from fastml._algorithms.linear.design import Design, aligned_zeros
from fastml._algorithms.linear.losses import Loss, Penalty, penalty_on
from fastml._algorithms.linear.objectives import RowLoss
from fastml._kernels.common.rng import new_stream
from fastml._kernels.linear import sgd as kernels
from fastml._kernels.linear.order import shuffle
from fastml._runtime.pool import checkpoint, run_tasks
from fastml._runtime.progress import Advance

DEFAULT_RATE = 0.01
_CALL_NS = 50_000_000


class Plan(NamedTuple):
    """The settings of a descent. `patience` epochs that gain less than `tol` end it."""

    loss: Loss
    l1: float
    l2: float
    intercept_rate: float
    learning_rate: str
    alpha: float
    eta0: float
    power_t: float
    batch_size: int
    backtracks: bool
    shuffle: bool
    average_from: float
    max_epochs: int
    tol: float | None
    patience: int
    is_classifier: bool
    seed: int


class Learner(NamedTuple):
    """Coefficients then the intercept, the sum of their averaged iterates, and the next update."""

    coef: np.ndarray
    total: np.ndarray | None
    t: float
    n_epochs: int = 0
    converged: bool = False


def averaged(learner: Learner, average_from: float) -> np.ndarray:
    """Return the mean of the iterates from update `average_from` on, or the last if none."""
    if learner.total is None or learner.t <= average_from:
        return learner.coef
    return learner.total / (learner.t - average_from)


def descend(
    X: Any,
    problem: Callable[[int], tuple[np.ndarray, np.ndarray]],
    learners: list[Learner],
    plan: Plan,
    held_out: np.ndarray | None,
    advance: Advance,
) -> list[Learner]:
    """Continue each learner on its targets and weights.

    Progress is judged on the rows in the mask `held_out` if there is one, else by the objective.
    """
    design = Design(X).compressed() if plan.max_epochs > 1 else Design(X)
    schedule = _schedule(plan)
    lengths = np.empty(0) if schedule.rule == kernels.FOLLOW else design.squared_lengths()
    penalty = penalty_on(design.n_columns, schedule.l1, schedule.l2)
    validation = None if held_out is None else Design(X[held_out])

    def train(number: int) -> Learner:
        targets, weights = problem(number)
        examples = kernels.Examples(
            targets, weights if held_out is None else weights * ~held_out, lengths
        )
        run = _Run(design, examples, plan, schedule, penalty, learners[number])
        epochs = run.backtracking_epochs() if plan.backtracks else run.stochastic_epochs(number)
        best, stalled, tol = np.inf, 0, -np.inf if plan.tol is None else plan.tol
        for epoch, value in zip(range(1, plan.max_epochs + 1), epochs, strict=False):
            advance(1)
            if validation is not None:
                coef = averaged(run.learner, plan.average_from)
                scores = validation.times(coef[:-1]) + coef[-1]
                value = _error(scores, targets[held_out], weights[held_out], plan.is_classifier)
            best, stalled = min(best, value), stalled + 1 if value > best - tol else 0
            if stalled >= plan.patience:
                if plan.learning_rate != "adaptive" or plan.backtracks or run.schedule.eta <= 1e-6:
                    return run.learner._replace(n_epochs=epoch, converged=True)
                run.schedule, stalled = run.schedule._replace(eta=run.schedule.eta / 5), 0
        return run.learner._replace(n_epochs=plan.max_epochs, converged=plan.tol is None)

    total_ns = len(learners) * min(plan.max_epochs, 5) * design.n_rows * design.row_ns
    return run_tasks(train, len(learners), total_ns=total_ns)


def _schedule(plan: Plan) -> kernels.Schedule:
    eta, delay, power, rule = plan.eta0, 0.0, 0.0, kernels.FOLLOW
    if plan.learning_rate == "invscaling":
        power = plan.power_t
    elif plan.learning_rate == "optimal":  # Bottou's 1 / (alpha t), which starts at alpha**-0.25
        eta, delay, power = 1 / plan.alpha, plan.alpha**-0.75 - 1, 1.0
    elif plan.learning_rate in ("pa1", "pa2"):
        is_first = plan.learning_rate == "pa1"
        rule = kernels.PASSIVE_AGGRESSIVE_1 if is_first else kernels.PASSIVE_AGGRESSIVE_2
    is_default = plan.learning_rate == "optimal" or (power > 0 and eta <= DEFAULT_RATE)
    if is_default and plan.loss.high == np.inf:
        rule = kernels.CAPPED
    return kernels.Schedule(
        eta, delay, power, rule, plan.l1, plan.l2, plan.intercept_rate, plan.batch_size
    )


def _error(scores: np.ndarray, targets: Any, weights: Any, is_classifier: bool) -> float:
    """Return the share of mistakes, or one minus R squared."""
    if is_classifier:
        return (weights * (scores * targets <= 0)).sum() / (weights.sum() or 1)
    spread = (weights * (targets - np.average(targets, weights=weights)) ** 2).sum()
    return (weights * (targets - scores) ** 2).sum() / (spread or 1)


class _Run:
    """One learner's descent. Its epochs yield the objective."""

    def __init__(
        self,
        design: Design,
        examples: kernels.Examples,
        plan: Plan,
        schedule: kernels.Schedule,
        penalty: Penalty,
        learner: Learner,
    ) -> None:
        self.design, self.examples, self.plan = design, examples, plan
        self.schedule, self.penalty = schedule, penalty
        # Threads that wrote to one cache line at every step would take turns.
        coef, total = aligned_zeros(2, learner.coef.size)
        coef += learner.coef
        if learner.total is not None:
            total += learner.total
        self.learner = Learner(coef, None if learner.total is None else total, learner.t)

    def stochastic_epochs(self, number: int) -> Iterator[float]:
        design, examples, plan, size = self.design, self.examples, self.plan, self.plan.batch_size
        coef, total, t = self.learner[:3]
        order = np.flatnonzero(examples.weights)
        stream, steps = new_stream(hash((plan.seed, number, t)) % 2**64), aligned_zeros(size)
        l1_paid = aligned_zeros(coef.size) if self.schedule.l1 else None
        per_call = max(int(_CALL_NS / (design.row_ns + 20) / size), 1)
        weight, limit = examples.weights.sum() or 1.0, self._divergence_limit()
        while True:
            if plan.shuffle:
                shuffle(order, len(order), stream)
            met, done = 0.0, 0
            while done < len(order):
                checkpoint()
                is_averaging = t >= plan.average_from
                n_updates = per_call if is_averaging else int(min(per_call, plan.average_from - t))
                rows = order[done : done + n_updates * size]
                state = steps, coef, l1_paid, total if is_averaging else None
                met += kernels.descend_rows(
                    design.rows, examples, plan.loss, self.schedule, rows, t, *state
                )
                done, t = done + len(rows), t - (-len(rows) // size)
            if not (met / weight < limit and abs(coef).max() < 1e150):
                raise ValueError(
                    "Gradient descent diverged: the step size is too large for this data. Lower "
                    "eta0, or scale the columns with StandardScaler."
                )
            self.learner = self.learner._replace(t=t)
            yield met / weight + self._penalty(coef)

    def _penalty(self, coef: np.ndarray) -> float:
        l1, l2 = self.schedule.l1, self.schedule.l2
        return (l1 and l1 * abs(coef[:-1]).sum()) + l2 * np.einsum("i,i", coef[:-1], coef[:-1]) / 2

    def _divergence_limit(self) -> float:
        """Return a mean loss that only an exploding descent reaches. Bounded slopes cannot."""
        if self.plan.loss.high < np.inf or self.schedule.rule != kernels.FOLLOW:
            return np.inf
        coef = self.learner.coef
        scores = self.design.times(coef[:-1]) + coef[-1] if coef.any() else 0.0
        return 1e4 * np.square(abs(self.examples.targets) + abs(scores)).max() + 1e-300

    def backtracking_epochs(self) -> Iterator[float]:
        """Take proximal gradient steps, as long as a quadratic bound allows (Beck and Teboulle)."""
        (targets, weights, _), (l1, l2, _) = self.examples, self.penalty
        shares, fit_intercept = weights / (weights.sum() or 1), self.plan.intercept_rate > 0
        objective = RowLoss(self.design, self.plan.loss, targets, shares, fit_intercept)
        coef, total, t = self.learner[:3]
        point, rate = objective.evaluate(coef), 1.0
        while True:
            for _ in range(200):
                checkpoint()
                aim = coef - rate * point.gradient
                trial = (aim - np.clip(aim, -rate * l1, rate * l1)) / (1 + rate * l2)
                found, step = objective.evaluate(trial), trial - coef
                bound = point.value + (step * (point.gradient + step / (2 * rate))).sum()
                if found.value <= bound + 1e-14 * point.value:
                    coef[:], point, rate = trial, found, min(2 * rate, 1e100)
                    break
                rate /= 2
            if total is not None and t >= self.plan.average_from:
                total += coef
            t += 1
            self.learner = self.learner._replace(t=t)
            yield point.value + self._penalty(coef)


def badly_scaled_columns(X: Any) -> np.ndarray:
    """Return the columns that, in a sample of rows, are too large or small for one step size."""
    sample = X[:: max(X.shape[0] // 200, 1)]
    if isinstance(sample, np.ndarray):
        squares = np.einsum("ij,ij->j", sample, sample, dtype=float)
        counts = (sample != 0).sum(axis=0)
    else:
        squares = np.bincount(sample.indices, np.square(sample.data, dtype=float))
        counts = np.bincount(sample.indices, sample.data != 0)
    sizes = np.sqrt(squares / sample.shape[0])
    # A column that is mostly zero is small because it is rare, which scaling should not undo.
    is_small = (counts > max(sample.shape[0] / 2, 10)) & (sizes < 2e-3)
    return np.flatnonzero((sizes > 50) | is_small)


def hold_out(weights: np.ndarray, strata: np.ndarray | None, share: float, seed: int) -> np.ndarray:
    """Return the mask of a random share of the rows that have weight, alike in every stratum."""
    rows = np.random.default_rng(seed).permutation(np.flatnonzero(weights))
    if strata is not None:
        rows = rows[np.argsort(strata[rows], kind="stable")]
    if (count := int(np.ceil(share * len(rows)))) >= len(rows):
        raise ValueError(
            f"validation_fraction={share} leaves none of {len(rows)} rows to train on. Lower it, "
            "or turn off early_stopping."
        )
    mask = np.zeros(len(weights), bool)
    mask[rows[(2 * np.arange(count) + 1) * len(rows) // (2 * count)]] = True
    return mask
