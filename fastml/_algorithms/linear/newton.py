"""The solver for smooth objectives: Newton's method where curvature is cheap, L-BFGS where not.

An iteration takes the objective's curvature, then as many quasi-Newton steps from it as that
cost. With few columns this is plain Newton (IRLS); with very many it is L-BFGS on scaled columns.
"""

import math
from collections import deque
from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple, Protocol

import numpy as np
from scipy.linalg.blas import daxpy, ddot
from scipy.linalg.lapack import dpotrf, dpotrs

from fastml._algorithms.linear.line_search import GREATEST_SPIKE, line_search
from fastml._runtime.pool import checkpoint
from fastml._runtime.progress import Advance, silent

Solve = Callable[[np.ndarray], np.ndarray]

_FINEST_TOL = 1e-11
_NEEDS_HESSIAN = 1e7  # a spike that hides more from a diagonal than steps can learn
_UNSEEN = 1e-11  # of a column's curvature, in its difference from the others
_STIFF_SPIKE = 1e8
_PATIENCE = 12  # steps
_MEMORY = 5
_RESCALE = 4
_FREE_STEPS = 12  # curvature that costs no more than this is always taken


class Point(NamedTuple):
    """An objective's value and gradient, and what it needs to give its curvature there."""

    value: float
    gradient: np.ndarray
    state: Any


class Curvature(NamedTuple):
    """Multiplies by an inverse Hessian, or a stand-in, which should serve for so many steps.

    It `is_stiff` if rounding may have added much to the curvature of some direction.
    """

    solve: Solve
    steps: int
    is_exact: bool
    is_stiff: bool = False


class Smooth(Protocol):
    """A convex function, never negative, of a flat vector of parameters."""

    design: Any

    def evaluate(self, coef: np.ndarray) -> Point:
        """Return the value, infinite outside the domain, and a gradient that may be overwritten."""

    def curvature(self, point: Point, l2: np.ndarray, budget: int) -> Curvature:
        """Return the best curvature, with l2 on its diagonal, to be had for `budget` steps."""


class Solution(NamedTuple):
    """The parameters found, the objective there, the iterations used, and if they sufficed."""

    coef: np.ndarray
    point: Point
    n_iter: int
    converged: bool


class _Promises:
    """Small promises fall while a spike's curvature fades, then rise as its column comes free.

    Without a spike they scatter by rounding, and it is enough that they stay small.
    """

    def __init__(self, has_spike: bool) -> None:
        self.has_spike = has_spike
        self.low, self.high, self.n_level = np.inf, np.inf, 0

    def are_level(self, promise: float, is_small: bool) -> bool:
        """Note one more, and return whether they have long done neither."""
        self.n_level += 1
        if not is_small or (self.has_spike and promise < self.low / 2):
            self.low, self.high, self.n_level = promise, promise, 0
        elif self.has_spike and promise > 2 * self.high:
            self.high, self.n_level = promise, 0
        return self.n_level >= _PATIENCE


def minimise_smooth(
    objective: Smooth,
    l2: np.ndarray,
    coef: np.ndarray,
    tol: float,
    max_iter: int,
    advance: Advance = silent,
) -> Solution:
    """Minimise objective + sum(l2 coef**2) / 2 from `coef`. Hold BLAS to one thread.

    It stops after a step that promises less than tol**2 of the value, a test that no scaling of the
    columns changes, or when the value all but vanishes. The point returned includes the penalty.
    Beside a spike small promises prove little, so it goes on until they are rounding. The same
    holds for columns that are equal to many digits, such as the times of a start and an end.
    """

    def evaluate(coef: np.ndarray) -> Point:
        value, gradient, state = objective.evaluate(coef)
        pull = l2 * coef
        gradient += pull
        return Point(value + float(pull @ coef) / 2, gradient, state)

    point, n_steps, spike = evaluate(coef), 0, objective.design.spike
    is_provable, is_too_stiff, promises = spike <= GREATEST_SPIKE, False, _Promises(spike > 1)
    free_steps = _FREE_STEPS if spike < _NEEDS_HESSIAN else 10**9
    vanished = 0.0 if l2.any() else point.value * 1e-13
    pairs: deque[tuple[np.ndarray, np.ndarray, float]] = deque(maxlen=_MEMORY)
    for iteration in range(1, max_iter + 1):
        curvature = objective.curvature(point, l2, free_steps + n_steps)
        spike = max(spike, _STIFF_SPIKE * curvature.is_stiff)
        if curvature.is_exact and not is_too_stiff:
            pairs.clear()
        advance(1)
        scale = 1.0
        for number in range(curvature.steps):
            checkpoint()
            if pairs and not curvature.is_exact and (number % _RESCALE == 0 or len(pairs) < 3):
                _, change, bend = pairs[-1]  # Oren's scaling, which costs a solve
                scale = bend / max(change @ curvature.solve(change), 1e-300)
            descent = _quasi_newton(point.gradient, pairs, curvature.solve, scale)
            promise = float(point.gradient @ descent)
            if promise <= _FINEST_TOL**2 * point.value or point.value <= vanished:
                return Solution(coef, point, iteration, is_provable)
            probe = partial(_probe, evaluate, coef, descent)
            found = line_search(probe, point.value, promise, spike)
            is_small = promise <= tol**2 * point.value
            are_level = 1 < spike <= GREATEST_SPIKE and promises.are_level(promise, is_small)
            if is_small and (spike == 1 or not is_provable or are_level):
                return Solution(*(found or (coef, point)), iteration, is_provable)
            if found is None:
                if not pairs:
                    is_done = is_provable and promise <= 1e-10 * point.value
                    return Solution(coef, point, iteration, is_done)
                pairs.clear()
                break
            step, change = found[0] - coef, found[1].gradient - point.gradient
            if (bend := float(step @ change)) > 0:
                pairs.append((step, change, bend))
            # Rounding can hide a direction from the Hessian that these pairs still see.
            is_too_stiff = spike > 1 and bend < promise / 4
            (coef, point), n_steps = found, n_steps + 1
    return Solution(coef, point, max_iter, False)


def _quasi_newton(gradient: np.ndarray, pairs: Any, solve: Solve, scale: float) -> np.ndarray:
    """Return the gradient times the inverse Hessian, by the two-loop recursion (Nocedal, 1980)."""
    if not pairs:
        return solve(gradient)
    vector, shares = gradient.copy(), []
    for step, change, bend in reversed(pairs):
        shares.append(step @ vector / bend)
        daxpy(change, vector, a=-shares[-1])
    vector = solve(vector)
    vector *= scale
    for step, change, bend in pairs:
        daxpy(step, vector, a=shares.pop() - change @ vector / bend)
    return vector


def _probe(
    evaluate: Callable[[np.ndarray], Point], coef: np.ndarray, descent: np.ndarray, length: float
) -> tuple[float, float, tuple[np.ndarray, Point]]:
    trial = daxpy(descent, coef.copy(), a=-length)
    point = evaluate(trial)
    return point.value, -ddot(point.gradient, descent), (trial, point)


def cholesky_solver(hessian: np.ndarray, l2: np.ndarray | float) -> Solve:
    """Return the solver for the matrix that `cholesky_factor` factorises.

    It also takes a flattened matrix, with a right-hand side in each column.
    """
    return partial(_solve, cholesky_factor(hessian, l2))


def exact_curvature(
    hessian: np.ndarray, l2: np.ndarray, steps: float, n_outputs: int = 1
) -> Curvature:
    """Return the curvature of a Hessian. Overwrites its diagonal.

    Without a penalty a flat direction is taken to be null, as is that of all outputs together.
    """
    factor = cholesky_factor(hessian, l2)
    is_unseen = (factor.diagonal() ** 2 < _UNSEEN * hessian.diagonal()) & (l2 > 0)
    return Curvature(partial(_solve, factor), int(steps), True, True in is_unseen[::n_outputs])


def _solve(factor: np.ndarray, sides: np.ndarray) -> Any:
    return dpotrs(factor, sides.reshape(len(factor), -1), lower=True)[0].ravel()


def cholesky_factor(hessian: np.ndarray, l2: np.ndarray | float) -> np.ndarray:
    """Return the lower factor of hessian + diag(l2), made definite. Overwrites the diagonal."""
    diagonal = hessian.diagonal() + l2
    diagonal[diagonal <= 0] = 1  # the objective does not depend on these parameters
    for jitter in 1e-13, 1e-10, 1e-7, 1e-4, 1.0:
        hessian.flat[:: len(hessian) + 1] = diagonal * (1 + jitter)
        factor, failed = dpotrf(hessian.T, lower=True, clean=False)
        if not failed and math.isfinite(factor.trace()):
            return factor
    raise ValueError("The Hessian is not finite. Rescale X, y or the weights.")
