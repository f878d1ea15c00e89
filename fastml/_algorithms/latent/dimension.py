"""Choosing the number of principal components by their evidence (Minka, 2000)."""

import math

import numpy as np

_ROUNDING = 1e-15


def likeliest_dimension(variances: np.ndarray, n_rows: int) -> int:
    """Return the rank that Laplace's approximation favours, given all variances, sorted."""
    d, tiny = len(variances), np.finfo(float).tiny
    spectrum = variances / max(variances[0], tiny)
    best, best_rank, prior, gaps, inverse_gaps = -np.inf, 1, 0.0, 0.0, 0.0
    for k in range(1, min(d, int((spectrum > _ROUNDING).sum()) + 1)):
        kept, noise = spectrum[:k], max(spectrum[k:].mean(), _ROUNDING)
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
