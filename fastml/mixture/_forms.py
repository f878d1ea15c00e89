"""The shapes in which each covariance type is shown, and the stacks in which it is computed."""

from contextlib import suppress
from typing import Any

import numpy as np

from fastml._algorithms.bayes.gaussians import as_triangles


def shown_shape(covariance_type: str, k: int, d: int) -> tuple[int, ...]:
    """Return the shape of `covariances_` and `precisions_`, for k components in d dimensions."""
    return {"full": (k, d, d), "tied": (d, d), "diag": (k, d), "spherical": (k,)}[covariance_type]


def shown(stack: np.ndarray, covariance_type: str) -> np.ndarray:
    """Return a stack of matrices or of diagonals in the shape that users see."""
    if covariance_type == "spherical":
        return stack[:, 0].copy()
    return stack[0] if covariance_type == "tied" else stack


def stacked(values: Any, name: str, covariance_type: str, k: int, d: int) -> np.ndarray:
    """Undo `shown`, checking the shape."""
    values, shape = np.asarray(values, np.float64), shown_shape(covariance_type, k, d)
    if values.shape != shape:
        raise ValueError(
            f"With covariance_type={covariance_type!r}, {name} must have the shape {shape}; "
            f"got {values.shape}."
        )
    if covariance_type == "spherical":
        return values[:, None].repeat(d, axis=1)
    return values[None] if covariance_type == "tied" else values


def factors_of_precisions(precisions: np.ndarray, name: str) -> np.ndarray:
    """Return the diagonals or lower triangles F with F' F equal to the stacked precisions."""
    if precisions.ndim == 2:
        if not (np.isfinite(precisions) & (precisions > 0)).all():
            raise ValueError(f"{name} must be positive and finite.")
        return np.sqrt(precisions)
    if np.isfinite(precisions).all() and np.allclose(precisions, precisions.swapaxes(1, 2)):
        with suppress(np.linalg.LinAlgError):
            # Reversing the columns turns Cholesky's L L' into F' F.
            return np.linalg.cholesky(precisions[:, ::-1, ::-1])[:, ::-1, ::-1].swapaxes(1, 2)
    raise ValueError(f"{name} must be symmetric and positive-definite.")


def factors_of_roots(roots: np.ndarray) -> np.ndarray:
    """Return the factors for a stacked `precisions_cholesky_`, which users may set to any root."""
    if roots.ndim == 2:
        return roots
    factors = roots.swapaxes(1, 2)
    if (triangles := as_triangles(factors)) is None:
        return factors_of_precisions(roots @ factors, "The square of precisions_cholesky_")
    return triangles
