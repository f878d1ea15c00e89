"""Kernel density estimates, summed over the rows near enough to matter."""

import math

import numpy as np

from fastml._algorithms.directions import reduce_rows
from fastml._algorithms.neighbors.index import Index
from fastml._algorithms.neighbors.queries import batches, count_within, nearest, within

# Each kernel's logarithm at u, the distance over the bandwidth.
LOG_KERNELS = {
    "gaussian": lambda u: -0.5 * u * u,
    "exponential": lambda u: -u,
    "tophat": lambda u: np.log(u < 1, dtype=np.float64),
    "epanechnikov": lambda u: np.log(np.maximum(1 - u * u, 0)),
    "linear": lambda u: np.log(np.maximum(1 - u, 0)),
    "cosine": lambda u: np.log(np.sin(0.5 * np.pi * np.maximum(1 - u, 0))),
}


def log_kernel_sums(
    index: Index,
    queries: np.ndarray,
    bandwidth: float,
    kernel: str,
    weights: np.ndarray,
    rtol: float,
) -> np.ndarray:
    """Return the logarithm of each query's weighted sum of unnormalised kernels, to within rtol."""
    with np.errstate(divide="ignore"):
        log_kernel, log_weights = LOG_KERNELS[kernel], np.log(weights)
        radii = np.full(len(queries), bandwidth)
        if kernel in ("gaussian", "exponential"):
            # Beyond this radius, all the rows together add less than rtol times the nearest one.
            distance, row = (part.ravel() for part in nearest(index, queries, 1))
            drop = np.log(weights.sum()) - np.log(min(rtol, 0.5)) - log_weights[row]
            level = drop - log_kernel(distance / bandwidth)
            radii = np.maximum(
                radii * (np.sqrt(2 * level) if kernel == "gaussian" else level), distance
            )

        sums = []
        for part in batches(count_within(index, queries, radii)):
            distances, rows, edges = within(index, queries[part], radii[part])
            terms = log_kernel(distances / bandwidth) + log_weights[rows]
            peaks = np.nan_to_num(reduce_rows(np.maximum, terms, edges))
            terms -= peaks.repeat(np.diff(edges))
            sums.append(peaks + np.log(reduce_rows(np.add, np.exp(terms), edges)))
    return np.concatenate(sums)


def log_kernel_volume(kernel: str, bandwidth: float, d: int) -> float:
    """Return the logarithm of the kernel's integral over d dimensions."""
    log_ball = d * math.log(bandwidth * math.sqrt(math.pi)) - math.lgamma(d / 2 + 1)
    if kernel == "gaussian":
        return d * math.log(bandwidth * math.sqrt(2 * math.pi))
    if kernel == "exponential":
        return log_ball + math.lgamma(d + 1)
    # The mean of a compact kernel over the unit ball; for the cosine, by its Taylor series about 1.
    terms = (-((math.pi / 2) ** 2) / ((d + j) * (d + j + 1)) for j in range(2, 30, 2))
    cosine = math.pi / 2 / (d + 1) * (1 + np.cumprod(list(terms)).sum())
    means = {"tophat": 1, "epanechnikov": 2 / (d + 2), "linear": 1 / (d + 1), "cosine": cosine}
    return log_ball + math.log(means[kernel])
