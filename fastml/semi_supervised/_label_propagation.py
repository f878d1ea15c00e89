"""Label propagation and label spreading."""

from typing import Any, ClassVar, Self

import numpy as np
from scipy import sparse

from fastml._algorithms.gram import Kernel, gram
from fastml._algorithms.graph.affinity import links_to, require_dense_memory
from fastml._algorithms.graph.diffusion import best_classes, diffuse, normalised, rbf_votes
from fastml._protocol.ecosystem import ClassifierMixin, Tags
from fastml._protocol.estimator import Estimator, fitted, fitting, warn, warn_not_converged
from fastml._protocol.inputs import FLOAT64, check_features, check_matrix
from fastml._protocol.parameters import CALLABLE, N_JOBS, integer, one_of, real
from fastml._protocol.state import require, require_array, require_csr
from fastml._protocol.targets import Labels, check_labels
from fastml._runtime.blas import single_threaded_blas
from fastml.neighbors import NearestNeighbors

_UNLABELLED = -1


class _LabelDiffusion(ClassifierMixin, Estimator):
    """What the two models share: all but how firmly the known labels are held."""

    _rules: ClassVar = {
        "kernel": one_of("knn", "rbf") | CALLABLE,
        "gamma": real(0),
        "n_neighbors": integer(1),
        "max_iter": integer(1),
        "tol": real(0),
        "n_jobs": N_JOBS,
    }
    kernel: Any
    gamma: float
    n_neighbors: int
    max_iter: int
    tol: float

    @fitting
    def fit(self, X: Any, y: Any) -> Self:
        """Spread the labels in y to the rows that it marks with -1."""
        X = check_features(self, X, reset=True, dtypes=FLOAT64, accept_sparse=True)
        classes, codes = _check_partial_labels(y, X.shape[0])
        self.X_, self._kernel_, self._gamma_ = X.copy(), self.kernel, float(self.gamma)
        self._search_ = None
        if self.kernel == "knn":
            if self.n_neighbors > X.shape[0]:
                raise ValueError(f"n_neighbors must be at most n_samples={X.shape[0]}. Lower it.")
            self._search_ = NearestNeighbors(n_neighbors=self.n_neighbors).fit(self.X_)
            weights: Any = self._links(X)
        elif callable(self.kernel):
            weights = self._called(X).copy()
        else:
            require_dense_memory(X.shape[0], 5, 'kernel="knn"')
            weights = gram(Kernel("rbf", self._gamma_), X)
            weights.diagonal()  # raises if the values overflow

        alpha = float(getattr(self, "alpha", 1))
        result = diffuse(weights, codes, len(classes), alpha, self.max_iter, self.tol)
        if not result.converged:
            warn_not_converged(self, f"max_iter={self.max_iter} was reached. Raise it, or tol.")
        if n_missed := np.count_nonzero(~result.distributions.any(axis=1)):
            warn(
                f"No label reached {n_missed} rows, so in transduction_ they follow the nearest "
                "row that one did. Scale the features, lower gamma or raise n_neighbors."
            )
        self.classes_, self.label_distributions_ = classes, result.distributions
        self.transduction_ = classes[best_classes(X, result.distributions)]
        self.n_iter_ = result.n_iter
        return self

    @fitted
    def predict_proba(self, X: Any) -> np.ndarray:
        """Return the mean of the training rows' distributions, weighted by the kernel."""
        X = check_features(self, X, reset=False, dtypes=FLOAT64, accept_sparse=True)
        distributions = self.label_distributions_
        if self._kernel_ == "knn":
            votes = self._links(X) @ distributions
        elif self._kernel_ == "rbf":
            votes = rbf_votes(X, self.X_, distributions, self._gamma_)
        else:
            weights = self._called(X)
            with single_threaded_blas():
                votes = weights.T @ distributions
        return normalised(votes, 1 / len(self.classes_))

    @fitted
    def predict(self, X: Any) -> np.ndarray:
        """Return each row's most probable class."""
        return self.classes_[self.predict_proba(X).argmax(axis=1)]

    def _links(self, X: Any) -> sparse.csr_array:
        assert self._search_ is not None
        rows = self._search_.kneighbors(X, return_distance=False)
        return links_to(rows, self._search_.n_samples_fit_, 1.0)

    def _called(self, X: Any) -> Any:
        """Return the user's kernel between the training rows and those of X."""
        weights = self._kernel_(self.X_, X)
        weights = check_matrix(weights, "kernel", dtypes=FLOAT64, accept_sparse=True)
        if weights.shape != (shape := (self.X_.shape[0], X.shape[0])) or weights.min() < 0:
            raise ValueError(f"kernel must return non-negative weights in the shape {shape}.")
        return weights

    def _check_state(self) -> None:
        n_rows = len(self.label_distributions_)
        shape = n_rows, len(self.classes_)
        require(self.label_distributions_.shape == shape, "each row has a weight for each class")
        require(self.label_distributions_.any(), "some row has a class")
        if sparse.issparse(self.X_):
            require_csr("X_", self.X_, n_rows, self.n_features_in_)
        else:
            require_array("X_", self.X_, np.float64, n_rows, self.n_features_in_)
        require(self._rules["kernel"].accepts(self._kernel_), "the kernel is a known one")
        require(self._rules["gamma"].accepts(self._gamma_), "gamma is a non-negative number")
        if self._kernel_ == "knn":
            require(isinstance(self._search_, NearestNeighbors), "the neighbours are indexed")

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        return tags


def _check_partial_labels(y: Any, n_rows: int) -> Labels:
    """Return the classes other than -1, and codes that are -1 where y is."""
    is_unknown = None
    y = y.to_numpy() if hasattr(y, "to_numpy") else y
    if getattr(y, "dtype", None) == np.dtype(object):  # text beside the number -1 cannot be sorted
        y = np.array(y)
        is_unknown = np.array([label is not None and str(label) == "-1" for label in y.flat])
        y.flat[is_unknown] = y.flat[is_unknown.argmin()]
    classes, codes = check_labels(y, n_rows)
    is_class = classes.astype(str) != "-1" if classes.dtype.kind in "UO" else classes != _UNLABELLED
    if not is_class.any():
        raise ValueError("y is -1 for every row. Label at least one row of each class.")
    codes = np.where(is_class, is_class.cumsum() - 1, _UNLABELLED).astype(np.int32)[codes]
    if is_unknown is not None:
        codes[is_unknown] = _UNLABELLED
    return Labels(classes[is_class], codes)


class LabelPropagation(_LabelDiffusion):
    """Each unlabelled row repeatedly takes the mean of its neighbours' class distributions.

    Labelled rows keep their classes.

    Parameters
    ----------
    kernel : {"rbf", "knn"} or callable, default="rbf"
        The graph: dense RBF weights, sparse links to the nearest rows, or a function from two sets
        of rows to the non-negative weights between them.
    gamma : float, default=20
        The coefficient in exp(-gamma * distance**2).
    n_neighbors : int, default=7
        The neighbours of each row, itself included.
    max_iter : int, default=1000
        The most iterations.
    tol : float, default=1e-3
        Stop when the distributions change by less than this in all.
    n_jobs : int, default=None
        The threads to use; all cores by default.

    Attributes
    ----------
    X_ : array or sparse matrix of shape (n_samples, n_features)
        The training rows.
    classes_ : ndarray of shape (n_classes,)
        The labels other than -1.
    label_distributions_ : ndarray of shape (n_samples, n_classes)
        Each training row's class probabilities; zeros if no label reached it.
    transduction_ : ndarray of shape (n_samples,)
        Each training row's class, or that of the nearest row that a label reached.
    n_iter_ : int
        The iterations made.

    Examples
    --------
    >>> from fastml.semi_supervised import LabelPropagation
    >>> X = [[0], [0.2], [0.4], [1.6], [1.8], [2]]
    >>> LabelPropagation().fit(X, [0, -1, -1, -1, -1, 1]).transduction_
    array([0, 0, 0, 1, 1, 1])
    """

    def __init__(
        self,
        kernel: Any = "rbf",
        *,
        gamma: float = 20,
        n_neighbors: int = 7,
        max_iter: int = 1000,
        tol: float = 1e-3,
        n_jobs: int | None = None,
    ) -> None:
        self.kernel = kernel
        self.gamma = gamma
        self.n_neighbors = n_neighbors
        self.max_iter = max_iter
        self.tol = tol
        self.n_jobs = n_jobs


class LabelSpreading(_LabelDiffusion):
    """Labels diffuse over the normalised graph, and may overrule those that were given.

    It has the attributes of `LabelPropagation`, and suffers less from wrong labels.

    Parameters
    ----------
    kernel, gamma, n_neighbors : optional
        As in `LabelPropagation`.
    alpha : float, default=0.2
        The share, between 0 and 1, of each row's weight that comes from its neighbours.
    max_iter : int, default=30
        The most iterations.
    tol, n_jobs : optional
        As in `LabelPropagation`.

    Examples
    --------
    >>> from fastml.semi_supervised import LabelSpreading
    >>> X = [[0], [0.2], [0.4], [1.6], [1.8], [2]]
    >>> LabelSpreading().fit(X, [0, -1, -1, -1, -1, 1]).predict([[0.7], [9]])
    array([0, 1])
    """

    _rules: ClassVar = _LabelDiffusion._rules | {"alpha": real(0, 1, "()")}

    def __init__(
        self,
        kernel: Any = "rbf",
        *,
        gamma: float = 20,
        n_neighbors: int = 7,
        alpha: float = 0.2,
        max_iter: int = 30,
        tol: float = 1e-3,
        n_jobs: int | None = None,
    ) -> None:
        self.kernel = kernel
        self.gamma = gamma
        self.n_neighbors = n_neighbors
        self.alpha = alpha
        self.max_iter = max_iter
        self.tol = tol
        self.n_jobs = n_jobs
