"""The lasso at a sequence of penalties."""

from numbers import Integral
from typing import Any

import numpy as np

from fastml._algorithms.linear import lasso
from fastml._algorithms.linear.fits import Settings
from fastml._protocol.ecosystem import ConvergenceWarning
from fastml._protocol.estimator import warn
from fastml._protocol.inputs import check_matrix, check_vector
from fastml._protocol.parameters import (
    ARRAY,
    BOOLEAN,
    POSITIVE,
    RANDOM_STATE,
    VERBOSE,
    integer,
    one_of,
    real,
)
from fastml._protocol.targets import check_targets, check_weights
from fastml._runtime.progress import progress_bar

SOLVER_RULES = {
    "precompute": BOOLEAN | one_of("auto") | ARRAY,
    "copy_X": BOOLEAN,
    "max_iter": integer(1),
    "tol": real(0),
    "positive": BOOLEAN,
    "random_state": RANDOM_STATE,
    "selection": one_of("cyclic", "random"),
}
GRID_RULES = {"eps": POSITIVE, "alphas": integer(1) | ARRAY, "verbose": VERBOSE}


def alpha_grid(
    alphas: Any, eps: float, X: Any, y: Any, weights: Any, fit_intercept: bool, positive: bool
) -> np.ndarray:
    """Return the given penalties, or that many from the one that zeroes all, in falling order."""
    if not isinstance(alphas, Integral):
        alphas = check_vector(alphas, "alphas", np.size(alphas))
        if not alphas.size or alphas.min() < 0:
            raise ValueError(f"alphas must hold at least one number, none negative; got {alphas}.")
        return -np.sort(-alphas)
    top = lasso.least_zeroing_l1(X, y, weights, fit_intercept, positive) / weights.sum()
    count = int(alphas)
    return (top or 1e-15) * float(eps) ** (np.arange(count) / max(count - 1, 1))


def lasso_path(
    X: Any,
    y: Any,
    *,
    eps: float = 1e-3,
    n_alphas: int | None = None,
    alphas: Any = None,
    precompute: Any = "auto",
    Xy: Any = None,
    copy_X: bool = True,
    coef_init: Any = None,
    verbose: int = False,
    return_n_iter: bool = False,
    positive: bool = False,
    l1_ratio: float = 1.0,
    sample_weight: Any = None,
    tol: float = 1e-4,
    max_iter: int = 1000,
    selection: str = "cyclic",
    random_state: Any = None,
) -> tuple[Any, ...]:
    """Fit the lasso, without an intercept, at each of a falling sequence of penalties.

    Parameters
    ----------
    X : array-like or sparse matrix of shape (n_samples, n_features)
    y : array-like of shape (n_samples,)
    eps : float, default=1e-3
        The smallest penalty as a share of the largest, at which all coefficients are zero.
    alphas, n_alphas : array-like or int, default=None
        The penalties, or how many. None means 100.
    coef_init : array-like of shape (n_features,), default=None
        Where the first fit starts.
    verbose : bool, default=False
        Whether to show a progress bar.
    return_n_iter : bool, default=False
        Whether to return each fit's iterations too.
    l1_ratio : float, default=1.0
        The share of each penalty that is L1, for an elastic net.
    positive, sample_weight, tol, max_iter : as for Lasso
    precompute, Xy, copy_X, selection, random_state : any
        Accepted for compatibility: the answer is the same, and the fastest method is used.

    Returns
    -------
    alphas : ndarray of shape (n_alphas,)
    coefs : ndarray of shape (n_features, n_alphas)
    dual_gaps : ndarray of shape (n_alphas,)
    n_iters : list of int, if `return_n_iter`

    Examples
    --------
    >>> from fastml.linear_model import lasso_path
    >>> lasso_path([[1, 0], [0, 1]], [4, 1], alphas=[1, 0.25])[1].round(2)
    array([[2. , 3.5],
           [0. , 0.5]])
    """
    if alphas is None:
        alphas = 100 if n_alphas is None else n_alphas
    given = locals()
    for name, rule in (SOLVER_RULES | GRID_RULES | {"l1_ratio": real(0, 1, "(]")}).items():
        rule.check(f"lasso_path's {name}", given[name])
    X = check_matrix(X, "X", accept_sparse=True)
    Y, weights = (
        check_targets(y, X.shape[0], multi_output=True),
        check_weights(sample_weight, X.shape[0]),
    )
    if Y.size > len(Y):
        raise ValueError("lasso_path takes one target. Call it for each column of y.")
    Y, total = Y.reshape(-1, 1), weights.sum()
    alphas = alpha_grid(alphas, eps, X, Y / l1_ratio, weights, False, positive)
    start = None if coef_init is None else (check_vector(coef_init, "coef_init", X.shape[1]), 0)
    with progress_bar(verbose, "lasso_path", len(alphas), "fit") as advance:
        settings = Settings(False, tol, max_iter, start, advance)
        path = lasso.lasso_path(X, Y, weights, alphas * total, l1_ratio, positive, settings)
    if not path.converged.all():
        message = (
            f"lasso_path did not converge to tol={tol:g} at every alpha. Raise max_iter or tol."
        )
        warn(message, ConvergenceWarning)
    found = alphas, path.coefs[:, 0].T, path.gaps[:, 0] / total
    return (*found, path.n_iters[:, 0].tolist()) if return_n_iter else found
