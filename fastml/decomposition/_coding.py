"""Sparse coding on a given dictionary, and what the estimators that learn one share with it."""

from collections.abc import Mapping
from typing import Any, ClassVar, Self

import numpy as np

from fastml._algorithms.latent.dictionary import Lasso, empty_codes, improve_codes, pursued_codes
from fastml._algorithms.latent.products import project
from fastml._protocol.ecosystem import Tags
from fastml._protocol.estimator import fitting, warn_not_converged, with_jobs
from fastml._protocol.inputs import FLOAT64, check_features, check_matrix
from fastml._protocol.parameters import ARRAY, BOOLEAN, N_JOBS, NONE, Rule, integer, one_of, real
from fastml.decomposition._factors import FactorModel, rebuilt

CODING_RULES = {
    "transform_algorithm": one_of("omp", "lasso_lars", "lasso_cd", "threshold").advising(
        {"lars": "'omp' also gives a set number of non-zeros, and fits them by least squares."}
    ),
    "transform_n_nonzero_coefs": integer(1) | NONE,
    "transform_alpha": real(0) | NONE,
    "transform_max_iter": integer(0),
    "split_sign": BOOLEAN,
    "positive_code": BOOLEAN,
    "n_jobs": N_JOBS,
}


class Coder(FactorModel):
    """A transformer whose outputs are sparse codes."""

    transform_algorithm: str
    transform_n_nonzero_coefs: int | None
    transform_alpha: float | None
    transform_max_iter: int
    split_sign: bool
    positive_code: bool

    def _encode(self, X: np.ndarray, default_alpha: float) -> np.ndarray:
        self._check_parameters()
        rows, atoms = (np.ascontiguousarray(part, np.float64) for part in (X, self._components()))
        alpha = default_alpha if self.transform_alpha is None else self.transform_alpha
        if self.transform_algorithm == "omp":
            codes = pursued_codes(rows, atoms, self._count_nonzeros(*atoms.shape))
        elif self.transform_algorithm == "threshold":
            codes = project(rows, atoms)
            codes -= codes.clip(-np.inf if self.positive_code else -alpha, alpha)
        else:
            codes = empty_codes(len(rows), len(atoms))
            lasso = Lasso(alpha, self.positive_code, self.transform_max_iter)
            if not improve_codes(rows, atoms, lasso, codes):
                warn_not_converged(self, "codes were still changing. Raise transform_max_iter.")
        return self._finished(codes, X.dtype)

    def _finished(self, codes: np.ndarray, dtype: np.dtype) -> np.ndarray:
        if self.split_sign:
            codes = np.maximum(np.hstack([codes, -codes]), 0)
        return codes.astype(dtype, copy=False)

    def _count_nonzeros(self, n_atoms: int, n_features: int) -> int:
        if self.positive_code:
            raise ValueError("positive_code needs transform_algorithm='lasso_cd' or 'threshold'.")
        count = self.transform_n_nonzero_coefs or min(max(n_features // 10, 1), n_atoms)
        if count > n_atoms:
            raise ValueError(
                f"transform_n_nonzero_coefs is {count}, but there are {n_atoms} atoms."
            )
        return count

    def _decode(self, X: Any) -> np.ndarray:
        atoms = self._components()
        return rebuilt(X, np.vstack([atoms, -atoms]) if self.split_sign else atoms)

    @property
    def _n_features_out(self) -> int:
        return len(self._components()) * (2 if self.split_sign else 1)


class SparseCoder(Coder):
    """Writes each row as a combination of a few atoms of a given dictionary. It needs no fit.

    Parameters
    ----------
    dictionary : array of shape (n_components, n_features)
        The atoms, which should have unit length.
    transform_algorithm : {"omp", "lasso_lars", "lasso_cd", "threshold"}, default="omp"
        Orthogonal matching pursuit; the lasso, by either name; or shrinking each row's products
        with the atoms.
    transform_n_nonzero_coefs : int, default=None
        The most atoms that "omp" uses for a row. None means n_features / 10.
    transform_alpha : float, default=None
        The lasso's penalty, or the threshold. None means 1.
    split_sign : bool, default=False
        Whether to return the codes' positive and negative parts side by side.
    n_jobs : int, default=None
        The number of threads. None uses every core.
    positive_code : bool, default=False
        Whether codes must be non-negative. Not for "omp".
    transform_max_iter : int, default=1000
        The most sweeps of the lasso.

    Attributes
    ----------
    n_components_ : int

    Examples
    --------
    >>> from fastml.decomposition import SparseCoder
    >>> SparseCoder([[1, 0], [0, 1], [0.6, 0.8]]).transform([[3, 4]]).round(2)
    array([[0., 0., 5.]])
    """

    _rules: ClassVar[Mapping[str, Rule]] = CODING_RULES | {"dictionary": ARRAY}

    def __init__(
        self,
        dictionary: Any,
        *,
        transform_algorithm: str = "omp",
        transform_n_nonzero_coefs: int | None = None,
        transform_alpha: float | None = None,
        split_sign: bool = False,
        n_jobs: int | None = None,
        positive_code: bool = False,
        transform_max_iter: int = 1000,
    ) -> None:
        self.dictionary = dictionary
        self.transform_algorithm = transform_algorithm
        self.transform_n_nonzero_coefs = transform_n_nonzero_coefs
        self.transform_alpha = transform_alpha
        self.split_sign = split_sign
        self.n_jobs = n_jobs
        self.positive_code = positive_code
        self.transform_max_iter = transform_max_iter

    def _components(self) -> np.ndarray:
        return check_matrix(self.dictionary, "dictionary", dtypes=FLOAT64)

    def _check_width(self, X: np.ndarray) -> None:
        if X.shape[1] != (width := self._components().shape[1]):
            raise ValueError(f"X has {X.shape[1]} features, but the dictionary has {width}.")

    @fitting
    def fit(self, X: Any, y: Any = None) -> Self:
        """Check X and note its columns. There is nothing to learn."""
        X = check_features(self, X, reset=True, order=None)
        self.n_components_ = len(self._components())
        self._check_width(X)
        return self

    def transform(self, X: Any, y: Any = None) -> np.ndarray:
        """Return each row's code."""
        X = check_features(self, X, reset=False)
        self._check_width(X)
        return with_jobs(self.n_jobs, self._encode, X, 1.0)

    def inverse_transform(self, X: Any) -> np.ndarray:
        """Return the rows that these codes stand for."""
        return with_jobs(self.n_jobs, self._decode, X)

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.requires_fit = False
        return tags
