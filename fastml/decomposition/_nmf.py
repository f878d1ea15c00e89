"""Non-negative matrix factorisation."""

from collections.abc import Callable, Mapping
from functools import cache, partial
from typing import Any, ClassVar, Self

import numpy as np

from fastml._algorithms.latent.divergence import multiply, reconstruction_error
from fastml._algorithms.latent.nmf import Factors, Side, best_factor, descend
from fastml._algorithms.latent.products import stored_values
from fastml._algorithms.latent.starts import first_factors
from fastml._protocol.ecosystem import Tags
from fastml._protocol.estimator import fitted, fitting, warn, warn_not_converged
from fastml._protocol.inputs import check_features
from fastml._protocol.parameters import (
    BOOLEAN,
    RANDOM_STATE,
    VERBOSE,
    Rule,
    draw_seed,
    integer,
    one_of,
    real,
)
from fastml._runtime.blas import single_threaded_blas
from fastml._runtime.memory import require_memory
from fastml._runtime.progress import progress_bar, silent
from fastml.decomposition._factors import FactorModel, check_shaped, rebuilt

_BETAS = {"frobenius": 2.0, "kullback-leibler": 1.0, "itakura-saito": 0.0}


class NMF(FactorModel):
    """Non-negative W and H whose product is close to X. NaN in X means missing.

    Parameters
    ----------
    n_components : int, "auto" or None, default="auto"
        The columns of W. "auto" takes them from a custom start; else it and None mean n_features.
    init : {"random", "nndsvd", "nndsvda", "nndsvdar", "custom"}, default=None
        The start: random; the positive parts of singular vectors, with their zeros kept, filled or
        filled with small random values; or the W and H given to `fit`. None means "nndsvda" if X
        has that many singular vectors, and else "random".
    solver : {"cd", "mu"}, default="cd"
        Coordinate descent, for the Frobenius loss, or multiplicative updates.
    beta_loss : float or {"frobenius", "kullback-leibler", "itakura-saito"}, default="frobenius"
        The beta divergence to minimise. The names stand for 2, 1 and 0.
    tol : float, default=1e-4
        "cd" stops when the projected gradient has shrunk to this share of the first; "mu" when ten
        steps gain this share of the first error.
    max_iter : int, default=200
        The most updates of both factors.
    random_state : int, random generator or None, default=None
        Seeds the random starts, and `shuffle`.
    alpha_W : float, default=0.0
        The penalty on W, which is multiplied by n_features.
    alpha_H : float or "same", default="same"
        The penalty on H, which is multiplied by n_samples.
    l1_ratio : float, default=0.0
        The share of each penalty that is L1; the rest is L2.
    verbose : int, default=0
        Whether to show a progress bar.
    shuffle : bool, default=False
        Whether "cd" visits the components in random order.

    Attributes
    ----------
    components_ : ndarray of shape (n_components_, n_features)
        H.
    reconstruction_err_ : float
        The root of twice the divergence of the known entries: by default, the error's norm.
    n_components_, n_iter_ : int

    Examples
    --------
    >>> from fastml.decomposition import NMF
    >>> model = NMF(1)
    >>> W = model.fit_transform([[1, 2], [2, 4], [3, float("nan")]])
    >>> model.inverse_transform(W)[2].round(1)
    array([3., 6.])
    """

    _rules: ClassVar[Mapping[str, Rule]] = {
        "n_components": integer(1) | one_of("auto", None),
        "init": one_of("random", "nndsvd", "nndsvda", "nndsvdar", "custom", None),
        "solver": one_of("cd", "mu"),
        "beta_loss": one_of(*_BETAS) | real(),
        "tol": real(0),
        "max_iter": integer(1),
        "random_state": RANDOM_STATE,
        "alpha_W": real(0),
        "alpha_H": real(0) | one_of("same"),
        "l1_ratio": real(0, 1),
        "verbose": VERBOSE,
        "shuffle": BOOLEAN,
    }

    def __init__(
        self,
        n_components: Any = "auto",
        *,
        init: str | None = None,
        solver: str = "cd",
        beta_loss: Any = "frobenius",
        tol: float = 1e-4,
        max_iter: int = 200,
        random_state: Any = None,
        alpha_W: float = 0.0,
        alpha_H: Any = "same",
        l1_ratio: float = 0.0,
        verbose: int = 0,
        shuffle: bool = False,
    ) -> None:
        self.n_components = n_components
        self.init = init
        self.solver = solver
        self.beta_loss = beta_loss
        self.tol = tol
        self.max_iter = max_iter
        self.random_state = random_state
        self.alpha_W = alpha_W
        self.alpha_H = alpha_H
        self.l1_ratio = l1_ratio
        self.verbose = verbose
        self.shuffle = shuffle

    def fit(self, X: Any, y: Any = None, **params: Any) -> Self:
        """Find the components. `params` are the W and H of a custom start."""
        self.fit_transform(X, **params)
        return self

    @fitting
    @single_threaded_blas()  # once, for all the steps that would each set it
    def fit_transform(self, X: Any, y: Any = None, W: Any = None, H: Any = None) -> np.ndarray:
        """Find the components, and return W. With `init="custom"`, start from W and H."""
        rows, beta = self._check_rows(X, reset=True), self._beta()
        if rows.has_gaps and np.isnan(stored_values(rows.X)).all():
            raise ValueError("Every value in X is NaN, so there is nothing to fit.")
        alpha = self.alpha_W if self.alpha_H == "same" else self.alpha_H
        sides = rows, rows.flipped(*self._penalties(alpha * rows.X.shape[0]))
        # Seeding takes as long as two steps of a small fit, and most fits draw nothing.
        random = cache(partial(np.random.RandomState, draw_seed(self.random_state)))
        start, stopping = self._start(rows, W, H, random), (self.tol, self.max_iter)
        with progress_bar(self.verbose, "NMF", self.max_iter, "step") as advance:
            if self.solver == "mu":
                found = multiply(sides, start, beta, *stopping, advance)
            else:
                found = descend(
                    sides, start, *stopping, random() if self.shuffle else None, advance
                )
        self._warn_if_stopped(found)
        W = found.W if self.solver == "mu" else self._best_weights(rows, found.V)
        self.components_, self.n_components_ = found.V.T.copy(), found.V.shape[1]
        self.reconstruction_err_ = reconstruction_error(rows, W, found.V, beta)
        self.n_iter_ = found.n_iter
        return W

    @fitted
    def transform(self, X: Any) -> np.ndarray:
        """Return the W that best fits the known entries of X, given the components."""
        self._check_parameters()
        rows = self._check_rows(X, reset=False)
        V = np.ascontiguousarray(self._components().T, rows.X.dtype)
        if self.solver == "cd":
            return self._best_weights(rows, V)
        level = np.nansum(stored_values(rows.X)) / rows.X.shape[0] / (V.sum() or 1)
        start = np.full((rows.X.shape[0], V.shape[1]), level, V.dtype), V
        found = multiply((rows,), start, self._beta(), self.tol, self.max_iter, silent)
        self._warn_if_stopped(found)
        return found.W

    @fitted
    def inverse_transform(self, X: Any) -> np.ndarray:
        """Return X @ components_: the rows that these weights stand for, with no gaps."""
        return rebuilt(X, self._components())

    def _best_weights(self, rows: Side, V: np.ndarray) -> np.ndarray:
        W, converged = best_factor(rows, V)
        if not converged:
            warn_not_converged(self, "components are too alike. Fit fewer, or raise alpha_W.")
        return W

    def _warn_if_stopped(self, found: Factors) -> None:
        if not found.converged and self.tol > 0:
            warn_not_converged(self, f"it stopped after {self.max_iter} steps. Raise max_iter.")

    def _beta(self) -> float:
        beta = float(_BETAS.get(self.beta_loss, self.beta_loss))
        if beta != 2 and self.solver == "cd":
            raise ValueError(f"beta_loss={self.beta_loss!r} needs solver='mu'.")
        return beta

    def _penalties(self, strength: float) -> tuple[float, float]:
        return float(strength * self.l1_ratio), float(strength * (1 - self.l1_ratio))

    def _check_rows(self, X: Any, reset: bool) -> Side:
        X = check_features(self, X, reset=reset, accept_sparse=True, allow_nan=True)
        values = stored_values(X)
        least, greatest = values.min(initial=np.inf), values.max(initial=0)
        if has_gaps := np.isnan(least):
            least, greatest = np.fmin.reduce(values, axis=None), np.fmax.reduce(values, axis=None)
        if least < 0:
            raise ValueError(
                f"Negative values in data passed to NMF: the least is {least:g}. Shift or clip X, "
                "or use PCA. Mark missing values with NaN."
            )
        if self._beta() <= 0 and (least == 0 or values.size < X.shape[0] * X.shape[1]):
            raise ValueError("A beta_loss of at most 0 is infinite at zeros. Add a little to X.")
        if greatest > np.finfo(X.dtype).max ** 0.4:
            raise ValueError("The squares of X overflow. Divide X by a large number.")
        if reset and 0 < greatest < np.finfo(X.dtype).tiny ** 0.5:
            raise ValueError("The squares of X underflow. Multiply X by a large number.")
        return Side(X, bool(has_gaps), *self._penalties(self.alpha_W * X.shape[1]))

    def _start(
        self, rows: Side, W: Any, H: Any, random: Callable[[], np.random.RandomState]
    ) -> tuple[np.ndarray, np.ndarray]:
        (n_rows, n_columns), k = rows.X.shape, self.n_components
        if self.init == "custom":
            if W is None or H is None:
                raise ValueError("init='custom' needs W and H. Pass them to fit or fit_transform.")
            H = check_shaped(H, "H", None if k == "auto" else k or n_columns, n_columns)
            W = check_shaped(W, "W", n_rows, len(H))
            if min(W.min(), H.min()) < 0 or min(W.max(), H.max()) == 0:
                raise ValueError("W and H must be non-negative, and not all zero.")
            return np.array(W, rows.X.dtype), np.array(H.T, rows.X.dtype, order="C")
        if W is not None or H is not None:
            warn("W and H are ignored unless init='custom'.", RuntimeWarning)
        k = n_columns if k in ("auto", None) else int(k)
        n_bytes = 6 * rows.X.dtype.itemsize * k * (n_rows + n_columns + k)
        require_memory(n_bytes, f"Fitting {k:,} components", "Set a smaller n_components.")
        method = self.init or ("nndsvda" if k <= min(n_rows, n_columns) else "random")
        if method != "random" and k > min(n_rows, n_columns):
            raise ValueError(
                f"init={method!r} needs n_components <= min(n_samples, n_features) = "
                f"{min(n_rows, n_columns)}; got {k}. Ask for fewer, or use init='random'."
            )
        if method == "nndsvd" and self.solver == "mu":
            warn("solver='mu' cannot change the zeros of init='nndsvd'. Use init='nndsvda'.")
        return first_factors(rows, k, method, random)

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = tags.input_tags.positive_only = tags.input_tags.allow_nan = True
        return tags
