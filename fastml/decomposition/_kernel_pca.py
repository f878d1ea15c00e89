"""Kernel principal component analysis."""

from typing import Any, Self

import numpy as np

from fastml._algorithms.gram import Kernel, count_rows, expand, fit_kernel, gram
from fastml._algorithms.kernel_methods.components import kernel_spectrum
from fastml._algorithms.kernel_methods.linear import linear_axes, suits_linear_axes
from fastml._algorithms.kernel_methods.ridge import solve_ridge
from fastml._algorithms.latent.products import project
from fastml._protocol.ecosystem import (
    ClassNamePrefixFeaturesOutMixin,
    NotFittedError,
    Tags,
    TransformerMixin,
)
from fastml._protocol.estimator import fitted, fitting, warn_not_converged
from fastml._protocol.inputs import check_matrix
from fastml._protocol.kernels import PAIRWISE_RULES, KernelEstimator
from fastml._protocol.parameters import (
    BOOLEAN,
    N_JOBS,
    NONE,
    RANDOM_STATE,
    draw_seed,
    integer,
    one_of,
    real,
)
from fastml._protocol.state import require_array


class KernelPCA(ClassNamePrefixFeaturesOutMixin, TransformerMixin, KernelEstimator):
    """Principal components in a kernel's feature space (Schölkopf, Smola and Müller, 1998).

    Parameters
    ----------
    n_components : int, default=None
        How many to keep. None keeps all that have any variance, which is far slower than a few.
    kernel : str or callable, default="linear"
        "linear", "poly", "rbf", "sigmoid", "cosine", "laplacian", "chi2", "additive_chi2" or
        "precomputed"; or a function of two rows that returns their value.
    gamma : float, default=None
        The factor on distances or dot products; 1 / n_features by default.
    degree : float, default=3
        The degree of the polynomial kernel.
    coef0 : float, default=1
        The constant term of the polynomial and sigmoid kernels.
    kernel_params : dict, default=None
        Keyword arguments for a callable kernel.
    alpha : float, default=1.0
        The penalty of the ridge regression that learns the inverse transform.
    fit_inverse_transform : bool, default=False
        Whether to learn `inverse_transform`.
    eigen_solver : {"auto", "dense", "arpack", "randomized"}, default="auto"
        All stand for the exact answer, which is found by the fastest method.
    tol : float, default=0
        The iterative solver's residual, relative to the greatest eigenvalue. 0 means rounding.
    max_iter : int, default=None
        The most iterations of that solver.
    iterated_power : int or "auto", default="auto"
        It tunes an approximation of the answer, which is exact here for every value.
    remove_zero_eig : bool, default=False
        Whether to drop components without variance, even if `n_components` asks for them.
    random_state : int, random generator or None, default=None
        Seeds the iterative solver's start.
    copy_X : bool, default=True
        Whether `X_fit_` is a copy. If not, X must stay unchanged for as long as the model is used.
    n_jobs : int, default=None
        The number of threads. None uses every core.

    Attributes
    ----------
    eigenvalues_ : ndarray of shape (n_components,)
        Those of the centred kernel matrix, greatest first.
    eigenvectors_ : ndarray of shape (n_samples, n_components)
        Its unit eigenvectors.
    X_fit_ : ndarray or sparse matrix of shape (n_samples, n_features)
        The training rows. Empty for a precomputed kernel.
    gamma_ : float
        The value that `gamma` stands for.
    dual_coef_, X_transformed_fit_ : ndarray
        The inverse transform's coefficients and training rows.

    Examples
    --------
    >>> from fastml.decomposition import KernelPCA
    >>> KernelPCA(1, kernel="rbf").fit_transform([[0], [0.1], [5]]).round(1).ravel()
    array([-0.5, -0.5,  0.9])
    """

    _rules = PAIRWISE_RULES | {
        "n_components": integer(1) | NONE,
        "alpha": real(0),
        "fit_inverse_transform": BOOLEAN,
        "eigen_solver": one_of("auto", "dense", "arpack", "randomized"),
        "tol": real(0),
        "max_iter": integer(1) | NONE,
        "iterated_power": integer(0) | one_of("auto"),
        "remove_zero_eig": BOOLEAN,
        "random_state": RANDOM_STATE,
        "copy_X": BOOLEAN,
        "n_jobs": N_JOBS,
    }

    def __init__(
        self,
        n_components: int | None = None,
        *,
        kernel: Any = "linear",
        gamma: float | None = None,
        degree: float = 3,
        coef0: float = 1,
        kernel_params: dict[str, Any] | None = None,
        alpha: float = 1.0,
        fit_inverse_transform: bool = False,
        eigen_solver: str = "auto",
        tol: float = 0,
        max_iter: int | None = None,
        iterated_power: int | str = "auto",
        remove_zero_eig: bool = False,
        random_state: Any = None,
        copy_X: bool = True,
        n_jobs: int | None = None,
    ) -> None:
        self.n_components = n_components
        self.kernel = kernel
        self.gamma = gamma
        self.degree = degree
        self.coef0 = coef0
        self.kernel_params = kernel_params
        self.alpha = alpha
        self.fit_inverse_transform = fit_inverse_transform
        self.eigen_solver = eigen_solver
        self.tol = tol
        self.max_iter = max_iter
        self.iterated_power = iterated_power
        self.remove_zero_eig = remove_zero_eig
        self.random_state = random_state
        self.copy_X = copy_X
        self.n_jobs = n_jobs

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.transformer_tags.preserves_dtype = ["float64", "float32"]
        return tags

    @fitting
    def fit(self, X: Any, y: Any = None) -> Self:
        """Find the components. y is not used."""
        X = self._check_rows(X, reset=True)
        is_table = isinstance(X, np.ndarray) and X.ndim == 2 and self.kernel != "precomputed"
        if self.fit_inverse_transform and not is_table:
            raise ValueError("fit_inverse_transform needs dense rows, not a precomputed kernel.")
        kernel, n_rows = fit_kernel(self, X, may_shift=True), count_rows(X)
        k, seed = min(self.n_components or n_rows, n_rows), draw_seed(self.random_state)
        if kernel.name == "linear" and suits_linear_axes(X, kernel.origin, k):
            k = k if self.n_components else min(X.shape)
            (values, vectors, converged), self._normals_, mean = linear_axes(X, k)
            kernel, self._kernel_means_ = kernel._replace(origin=mean), np.zeros(n_rows)
        else:
            matrix = gram(kernel, X)
            matrix.diagonal()  # raises if the values overflow
            values, vectors, converged = kernel_spectrum(matrix, k, self.tol, self.max_iter, seed)
            self._kernel_means_ = matrix.product(np.full(n_rows, 1 / n_rows))
        if not converged:
            warn_not_converged(self, "the eigenvectors were still changing. Raise max_iter or tol.")
        if self.remove_zero_eig or self.n_components is None:
            if self._normals_ is not None:
                self._normals_ = self._normals_[values > 0]
            values, vectors = values[values > 0], vectors.compress(values > 0, axis=1)

        # In float32 they would lose the lesser components, whose sums of kernel values cancel.
        self.eigenvalues_, self.eigenvectors_ = values, np.ascontiguousarray(vectors)
        self._kernel_ = kernel._asdict()
        self.X_fit_ = self._kept_rows(X) if self.copy_X or self.kernel == "precomputed" else X
        self.gamma_ = 1 / getattr(self, "n_features_in_", 1) if self.gamma is None else self.gamma
        if self.fit_inverse_transform:
            self._fit_inverse(X.astype(np.float64))
        return self

    def _fit_inverse(self, X: np.ndarray) -> None:
        self.X_transformed_fit_ = scores = self._training_scores()
        if self._normals_ is not None and self.alpha > 0:
            self.dual_coef_ = (X - self._linear_inverse(scores)) / self.alpha
            return
        matrix, alphas = gram(self._inverse_kernel(), scores), np.full(X.shape[1], self.alpha)
        self.dual_coef_, _ = solve_ridge(matrix, X, alphas, np.ones(len(X)))

    def _linear_inverse(self, scores: np.ndarray) -> np.ndarray:
        """Ridge regression on orthogonal coordinates only shrinks each one."""
        assert self._normals_ is not None
        values = self.eigenvalues_
        return project(
            scores, self._normals_.T * (values / np.maximum(values + self.alpha, 1e-300))
        )

    def _training_scores(self) -> np.ndarray:
        return self.eigenvectors_ * np.sqrt(self.eigenvalues_)

    def _inverse_kernel(self) -> Kernel:
        return Kernel(**self._kernel_)._replace(origin=None)

    def fit_transform(self, X: Any, y: Any = None) -> np.ndarray:
        """Find the components, and return each row's coordinates on them."""
        scores = self.fit(X)._training_scores()
        return _in_precision_of(self._check_rows(X, reset=False), scores)

    @fitted
    def transform(self, X: Any) -> np.ndarray:
        """Return each row's coordinates on the components."""
        X = self._check_rows(X, reset=False)
        if self._normals_ is not None:
            return _in_precision_of(X, project(X, self._normals_, self._kernel_["origin"]))
        values = np.where(self.eigenvalues_ != 0, self.eigenvalues_, np.inf)
        coefficients = self.eigenvectors_ / np.sqrt(values)
        coefficients -= coefficients.mean(axis=0)  # this centres the new rows' kernel values
        scores = expand(Kernel(**self._kernel_), X, self.X_fit_, coefficients)
        scores -= np.einsum("i,ij->j", self._kernel_means_, coefficients)
        return _in_precision_of(X, scores)

    @fitted
    def inverse_transform(self, X: Any) -> np.ndarray:
        """Return rows that have about these coordinates."""
        if not hasattr(self, "X_transformed_fit_"):
            raise NotFittedError("inverse_transform needs a fit with fit_inverse_transform=True.")
        X, known = check_matrix(X, "X"), self.X_transformed_fit_
        if X.shape[1] != known.shape[1]:
            raise ValueError(
                f"X has {X.shape[1]} columns, but there are {known.shape[1]} components."
            )
        if self._normals_ is not None:
            return self._linear_inverse(X).astype(X.dtype)
        return expand(self._inverse_kernel(), X, known, self.dual_coef_).astype(X.dtype)

    @property
    def _n_features_out(self) -> int:
        return self.eigenvalues_.size

    def _check_state(self) -> None:
        n_rows, k = self._kernel_means_.size, self._n_features_out
        self._check_kernel("X_fit_", self.X_fit_, n_rows)
        require_array("the kernel's means", self._kernel_means_, np.float64, n_rows)
        require_array("eigenvalues_", self.eigenvalues_, np.float64, k)
        require_array("eigenvectors_", self.eigenvectors_, np.float64, n_rows, k)
        self._check_normals(k)
        if hasattr(self, "X_transformed_fit_"):
            require_array("X_transformed_fit_", self.X_transformed_fit_, np.float64, n_rows, k)
            require_array("dual_coef_", self.dual_coef_, np.float64, n_rows, None)


def _in_precision_of(X: Any, scores: np.ndarray) -> np.ndarray:
    return scores.astype(np.float32) if getattr(X, "dtype", None) == np.float32 else scores
