"""The losses of one score, lane by lane. Every solver takes them from here."""

from typing import Any, NamedTuple

from fastml._kernels.common import simd
from fastml._runtime.jit import inline

PIECEWISE, LOGISTIC, POISSON = range(3)


class Loss(NamedTuple):
    """A loss of a score z and a target y, which is 1 or -1 if the loss `is_signed`.

    All the piecewise ones (squared, Huber, hinge, epsilon-insensitive and their squares) are

        max over low <= a <= high of  a r - epsilon |a| - a**2 / (2 stiffness),

    where r is y - z, or margin - y z if signed. The best a is the row's dual variable.
    """

    kind: int
    is_signed: bool = False
    low: float = 0.0
    high: float = 0.0
    stiffness: float = 1.0
    epsilon: float = 0.0
    margin: float = 1.0


@inline
def derivatives(loss: Loss, scores: Any, targets: Any) -> tuple[Any, Any, Any]:
    """Return the loss, and its first and second derivatives in the score."""
    if loss.kind == LOGISTIC:
        value, slope, curvature = logistic(scores * targets)
        return value, slope * targets, curvature
    if loss.kind == POISSON:
        mean = simd.exp(scores)
        return mean - targets * scores, mean - targets, mean
    sign = targets if loss.is_signed else simd.full_like(targets, 1.0)
    residual = (targets * loss.margin - scores) * sign
    excess = residual - simd.minimum(simd.maximum(residual, -loss.epsilon), loss.epsilon)
    free = excess * loss.stiffness
    dual = simd.minimum(simd.maximum(free, loss.low), loss.high)
    bends = (free > loss.low) & (free < loss.high) & (simd.absolute(residual) >= loss.epsilon)
    curvature = simd.where(bends, simd.full_like(scores, loss.stiffness), 0.0)
    return dual * (excess - dual * (0.5 / loss.stiffness)), -dual * sign, curvature


@inline
def logistic(margins: Any) -> tuple[Any, Any, Any]:
    """Return log(1 + exp(-margin)), and its first and second derivatives."""
    odds = simd.exp(-simd.minimum(simd.absolute(margins), 300.0))  # its square is not subnormal
    likelier = 1.0 / (1.0 + odds)
    slope = -simd.where(margins > 0.0, odds * likelier, likelier)
    return _log1p(odds) - simd.minimum(margins, 0.0), slope, odds * likelier * likelier


@inline
def _log1p(x: Any) -> Any:
    """Return log(1 + x) for x in [0, 1], as the series of 2 atanh(x / (2 + x))."""
    ratio = x / (2.0 + x)
    square, series = ratio * ratio, simd.full_like(x, 0.0)
    for term in range(16):
        series = simd.fma(series, square, 2.0 / (31 - 2 * term))
    return ratio * series
