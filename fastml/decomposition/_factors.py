"""What the estimators that learn a matrix of components share."""

from typing import Any

import numpy as np

from fastml._algorithms.latent.products import project, stored_values
from fastml._protocol.ecosystem import ClassNamePrefixFeaturesOutMixin, Tags, TransformerMixin
from fastml._protocol.estimator import Estimator
from fastml._protocol.inputs import check_matrix, in_one_pass
from fastml._protocol.state import require


class FactorModel(ClassNamePrefixFeaturesOutMixin, TransformerMixin, Estimator):
    """A transformer whose outputs are weights on the rows of `components_`."""

    components_: np.ndarray
    n_features_in_: int
    _may_be_empty = False

    @property
    def _n_features_out(self) -> int:
        return len(self.components_)

    def _coordinates(
        self, X: Any, axes: np.ndarray, mean: Any = None, *, accept_sparse: bool = True
    ) -> Any:
        """Check X and return (X - mean) @ axes.T, reading X only once."""

        def compute(X: Any) -> np.ndarray:
            if not len(axes) and not np.isfinite(stored_values(X)).all():
                raise ValueError("X is not finite.")
            return project(X, axes, mean, checks=True)

        options = {"order": None, "accept_sparse": accept_sparse, "sort": False}
        return in_one_pass(compute, self, X, reset=False, **options)

    def _components(self) -> np.ndarray:
        """Return `components_`, which a user may have replaced."""
        components = np.asarray(self.components_)
        fits = components.ndim == 2 and components.shape[1] == self.n_features_in_
        require(fits and components.dtype.kind == "f", "components_ has floats for each feature")
        require(len(components) or self._may_be_empty, "components_ has a row")
        return components

    def _check_state(self) -> None:
        self._components()

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.transformer_tags.preserves_dtype = ["float64", "float32"]
        return tags


def rebuilt(codes: Any, components: np.ndarray, mean: Any = None) -> np.ndarray:
    """Check the input of `inverse_transform` and return codes @ components + mean, in one pass."""
    # What `transform` returns needs no conversion, which takes a fifth of a small call.
    is_ready = type(codes) is np.ndarray and codes.ndim == 2 and codes.dtype is components.dtype
    if is_ready and codes.size and codes.flags.carray and codes.itemsize in (4, 8):
        X = codes
    else:
        X = check_matrix(codes, "X", order=None, accept_sparse=True, scan=False)
    if X.shape[1] != len(components):
        raise ValueError(f"X has {X.shape[1]} columns, but there are {len(components)} components.")
    try:
        return project(X, components.T, offset=mean, checks=True)
    except ValueError as error:
        failure = error
    check_matrix(X, "X", order=None, accept_sparse=True)  # names any NaN or infinity
    raise failure


def check_shaped(matrix: Any, name: str, *shape: int | None) -> np.ndarray:
    """Return a checked matrix of a given shape. None stands for any length."""
    matrix = check_matrix(matrix, name)
    wanted = tuple(size or found for size, found in zip(shape, matrix.shape, strict=True))
    if matrix.shape != wanted:
        raise ValueError(f"{name} must have the shape {wanted}; got {matrix.shape}.")
    return matrix


def check_rank(n_components: int, shape: tuple[int, int]) -> int:
    """Refuse more orthogonal components than a matrix of this shape has."""
    if n_components > min(shape):
        raise ValueError(
            f"n_components={n_components} must be between 0 and min(n_samples, n_features)="
            f"{min(shape)}: X, with n_samples={shape[0]} and n_features={shape[1]}, has no more "
            "independent directions."
        )
    return int(n_components)
