"""Newton steps on the free weights, for problems on which pairwise steps crawl.

A huge C or badly scaled columns leave long, narrow valleys. Pairwise steps cross them again and
again, whereas one linear solve follows a valley to its end or to the first bound.
"""

import numpy as np
from scipy.linalg import lapack

from fastml._runtime.blas import single_threaded_blas
from fastml._runtime.pool import checkpoint


def newton_ns(n_free: int) -> float:
    """Return a rough guess of the time of one step."""
    return 5e4 + 5 * n_free**2 + n_free**3 / 100


@single_threaded_blas()
def newton_steps(
    curvature: np.ndarray,
    slopes: np.ndarray,
    weights: np.ndarray,
    low: np.ndarray,
    high: np.ndarray,
    most_steps: int,
) -> tuple[np.ndarray, int]:
    """Return better weights with the same sum, and the steps taken. A bound holds once reached."""
    weights, slopes, free = weights.copy(), slopes.copy(), np.arange(weights.size)
    ridge = 4 * np.finfo(curvature.dtype).eps * abs(curvature).max() + 1e-300
    curvature = curvature.astype(np.float64)
    n_steps = 0
    while n_steps < most_steps and free.size > 1:
        checkpoint()
        n_steps += 1
        part = curvature[np.ix_(free, free)]
        factor, failed = lapack.dpotrf(part + ridge * np.eye(free.size))
        if failed:
            ridge *= 10
            continue
        ascent, balance = lapack.dpotrs(factor, np.c_[slopes[free], np.ones(free.size)])[0].T
        with np.errstate(all="ignore"):
            direction = ascent - balance * (ascent.sum() / balance.sum())
            direction -= direction.mean()
            gain, bend = direction @ slopes[free], direction @ part @ direction
            ends = np.where(direction > 0, high[free], low[free])
            rooms = np.where(direction != 0, (ends - weights[free]) / direction, np.inf)
            first = rooms.argmin()
            length = min(rooms[first], gain / bend if bend > 0 else 1.0)
        if not (gain > 0 and length < np.inf):
            break
        weights[free] = np.clip(weights[free] + length * direction, low[free], high[free])
        if length < rooms[first]:
            break
        weights[free[first]] = ends[first]
        slopes[free] -= length * (part @ direction)
        free = np.delete(free, first)
    return weights, n_steps
