"""How many principal components are more than rounding, and how many are more than noise."""

import math
from typing import Any

import numpy as np
from numpy.typing import DTypeLike


def are_real(axes: np.ndarray, scales: np.ndarray, mean: np.ndarray, dtype: DTypeLike) -> Any:
    """Return which principal axes' deviations exceed the rounding of data of this type."""
    # The rounding of X's own values, and of the float64 sums behind the mean.
    eps, greatest = float(np.finfo(dtype).eps) / 2 + 2e-15, float(scales.max(initial=0)) or 1.0
    size = max(greatest, float(abs(mean).max())) * len(mean) ** 0.5
    if float(scales.min(initial=np.inf)) > 2 * (eps + 1e-9) * size:  # above all bounds that follow
        return scales > 0
    axes, scales = abs(axes).astype(np.float64, copy=False), scales.astype(np.float64)
    spreads = greatest * np.sqrt(np.einsum("i,ij,ij->j", (scales / greatest) ** 2, axes, axes))
    uncancelled, sizes = np.einsum("ij,kj->ki", axes, [spreads, np.hypot(mean, spreads)])
    # An axis whose columns nearly cancel is that much less accurate, and leaks into later ones.
    leaks = np.minimum(uncancelled / np.where(scales > 0, scales, np.inf), 1e4)
    leaks = 2e-15 * np.maximum.accumulate(leaks[:-1]) + 1e-16 * len(mean)
    return scales > eps * sizes + np.append(0, leaks) * uncancelled


def likeliest_dimension(variances: np.ndarray, n_rows: int) -> int:
    """Return the rank that Laplace's approximation favours (Minka, 2000).

    It takes all variances, sorted, with zeros for those that are only rounding.
    """
    d, tiny = len(variances), np.finfo(float).tiny
    spectrum = variances / max(variances[0], tiny)
    floor = max(1e-15 * spectrum[spectrum > 0].min(initial=1), tiny)
    best, best_rank, prior, gaps, inverse_gaps = -np.inf, 1, 0.0, 0.0, 0.0
    for k in range(1, min(d, int((spectrum > floor).sum()) + 1)):
        kept, noise = spectrum[:k], max(spectrum[k:].mean(), floor)
        prior += math.lgamma((d - k + 1) / 2) - math.log(math.pi) * (d - k + 1) / 2 - math.log(2)
        n_free = d * k - k * (k + 1) / 2
        # The Hessian's determinant has a factor for each pair of directions, one of them kept.
        gaps += np.log(np.maximum(kept[-1] - spectrum[k:], tiny)).sum()
        inverse_gaps += np.log(np.maximum(1 / kept[-1] - 1 / kept[:-1], tiny)).sum()
        to_noise = (d - k) * np.log(np.maximum(1 / noise - 1 / kept, tiny)).sum()
        fit = -n_rows / 2 * (np.log(kept).sum() + (d - k) * math.log(noise))
        volume = (n_free + k) * math.log(2 * math.pi / n_rows) - gaps - inverse_gaps - to_noise
        if (evidence := prior + fit + volume / 2) > best:
            best, best_rank = evidence, k
    return best_rank
