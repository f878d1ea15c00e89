"""The truncated singular value decomposition."""

from collections.abc import Mapping
from typing import Any, ClassVar, Self

import numpy as np

from fastml._algorithms.latent.products import project
from fastml._algorithms.latent.svd import leading_axes
from fastml._protocol.ecosystem import Tags
from fastml._protocol.estimator import fitted, fitting
from fastml._protocol.inputs import in_one_pass
from fastml._protocol.parameters import Rule, integer, one_of
from fastml.decomposition._factors import FactorModel, check_rank, rebuilt
from fastml.decomposition._pca import SOLVER_RULES


class TruncatedSVD(FactorModel):
    """The leading singular vectors of X, which is not centred: latent semantic analysis.

    Parameters
    ----------
    n_components : int, default=2
        How many to keep.
    algorithm : {"randomized", "arpack"}, default="randomized"
        Both stand for the exact answer, which is found by the fastest method.
    n_iter, n_oversamples, power_iteration_normalizer, random_state : optional
        They tune an approximation of the answer, which is the same here for every value.
    tol : float, default=0.0
        The residual of each squared singular value, relative to itself, where the method
        iterates. 0 means 1e-8.

    Attributes
    ----------
    components_ : ndarray of shape (n_components, n_features)
        The right singular vectors, each with its largest entry positive.
    singular_values_ : ndarray of shape (n_components,)
    explained_variance_, explained_variance_ratio_ : ndarray of shape (n_components,)
        The variance of each transformed column, and its share of the variance of X.

    Examples
    --------
    >>> from fastml.decomposition import TruncatedSVD
    >>> TruncatedSVD(1).fit_transform([[3, 4], [6, 8]]).round(2).ravel()
    array([ 5., 10.])
    """

    _rules: ClassVar[Mapping[str, Rule]] = SOLVER_RULES | {
        "n_components": integer(1),
        "algorithm": one_of("randomized", "arpack"),
        "n_iter": integer(0),
    }

    def __init__(
        self,
        n_components: int = 2,
        *,
        algorithm: str = "randomized",
        n_iter: int = 5,
        n_oversamples: int = 10,
        power_iteration_normalizer: str = "auto",
        random_state: Any = None,
        tol: float = 0.0,
    ) -> None:
        self.n_components = n_components
        self.algorithm = algorithm
        self.n_iter = n_iter
        self.n_oversamples = n_oversamples
        self.power_iteration_normalizer = power_iteration_normalizer
        self.random_state = random_state
        self.tol = tol

    @fitting
    def fit(self, X: Any, y: Any = None) -> Self:
        """Find the components. y is not used."""
        in_one_pass(self._find, self, X, reset=True, accept_sparse=True)
        return self

    def _find(self, X: Any) -> None:
        axes = leading_axes(X, check_rank(self.n_components, X.shape), centre=False, tol=self.tol)
        spreads = axes.squares - axes.n_rows * (axes.components * axes.mean).sum(axis=1) ** 2
        if (far := spreads < 1e-3 * axes.squares).any():  # there the difference cancels
            spreads[far] = (project(X, axes.components[far], axes.mean) ** 2).sum(axis=0)
        self.components_ = axes.components.astype(X.dtype)
        self.singular_values_ = np.sqrt(axes.squares).astype(X.dtype)
        self.explained_variance_ = (spreads / axes.n_rows).astype(X.dtype)
        self.explained_variance_ratio_ = (spreads / (axes.total or 1)).astype(X.dtype)

    @fitted
    def transform(self, X: Any) -> np.ndarray:
        """Return each row's coordinates on the components."""
        return self._coordinates(X, self._components())

    @fitted
    def inverse_transform(self, X: Any) -> np.ndarray:
        """Return the rows that have these coordinates, and nothing outside the components."""
        return rebuilt(X, self._components())

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        return tags
