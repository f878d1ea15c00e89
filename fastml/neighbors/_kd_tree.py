"""The k-d tree, without an estimator around it."""

from typing import Any, ClassVar

import numpy as np

from fastml._algorithms.neighbors import Metric, build_index, count_within, nearest, within
from fastml._algorithms.neighbors.density import LOG_KERNELS, log_kernel_sums, log_kernel_volume
from fastml._algorithms.neighbors.index import in_row_order
from fastml._algorithms.neighbors.queries import count_pairs
from fastml._protocol.distances import BOXSIZE, METRIC, METRIC_NAMES, check_metric
from fastml._protocol.inputs import FLOATS, check_matrix
from fastml._protocol.parameters import POSITIVE, one_of, real
from fastml._protocol.state import require, require_array
from fastml._protocol.stored import Stored
from fastml._protocol.targets import check_weights
from fastml.neighbors._base import COUNT, EPS, check_radius, split
from fastml.neighbors._state import check_index


class KDTree(Stored):
    """An index of rows for exact nearest-neighbour and radius queries.

    It holds its own copy of the rows. Where the tree cannot prune, queries scan them instead.

    Parameters
    ----------
    X : array of shape (n_samples, n_features)
        The rows. Float32 is kept as it is; distances are always computed in float64.
    leaf_size : int, default=40
        The most distinct rows in a leaf. It affects only speed and memory.
    metric : str, default="minkowski"
        One of `valid_metrics`. "haversine" takes latitude and longitude in radians.
    sample_weight : array of shape (n_samples,), default=None
        The rows' weights in `kernel_density`.
    boxsize : float or array of shape (n_features,), default=None
        The sides of a periodic box, in which distances wrap around.
    **kwargs : dict
        For the Minkowski metric, its power `p` (2 by default) and the features' weights `w`.

    Examples
    --------
    >>> from fastml.neighbors import KDTree
    >>> tree = KDTree([[0, 0], [3, 4], [9, 9]])
    >>> tree.query([[0, 4]], k=2)
    (array([[3., 4.]]), array([[1, 0]]))
    >>> tree.query_radius([[0, 4], [9, 8]], r=4, count_only=True)
    array([2, 1])
    """

    valid_metrics: ClassVar[list[str]] = [name for name in METRIC_NAMES if name != "precomputed"]

    def __init__(
        self,
        X: Any,
        leaf_size: int = 40,
        metric: str = "minkowski",
        sample_weight: Any = None,
        *,
        boxsize: Any = None,
        **kwargs: Any,
    ) -> None:
        COUNT.check("leaf_size", leaf_size)
        BOXSIZE.check("boxsize", boxsize)
        if metric not in self.valid_metrics:
            raise ValueError(
                f"metric must be one of {self.valid_metrics}; got {metric!r}. "
                + METRIC.advice.get(str(metric), "Use NearestNeighbors(metric='precomputed').")
            )
        X = check_matrix(X, "X")
        distance = Metric(*check_metric(X, metric, 2, kwargs, boxsize))
        self._n_features_ = X.shape[1]
        self._weights_ = (
            None if sample_weight is None else check_weights(sample_weight, len(X)).copy()
        )
        self._index_ = build_index(X, distance, leaf_size=leaf_size, tree=True)
        self._data_ = None if self._index_.metric.keeps_rows else X.copy()

    @property
    def data(self) -> np.ndarray:
        """A copy of the indexed rows, in their original order."""
        return in_row_order(self._index_) if self._data_ is None else self._data_.copy()

    @property
    def sample_weight(self) -> np.ndarray | None:
        """The rows' weights, if they were given."""
        return self._weights_

    @property
    def sum_weight(self) -> float:
        """The total weight of the rows."""
        return float(len(self._index_.points) if self._weights_ is None else self._weights_.sum())

    def _check_queries(self, X: Any) -> tuple[np.ndarray, tuple[int, ...]]:
        """Return the queries as a matrix, and the shape in which they were given."""
        shape = X.shape if hasattr(X, "shape") else np.shape(X)
        queries = check_matrix(np.reshape(X, (-1, shape[-1])) if len(shape) > 2 else X, "X")
        if queries.shape[1] != self._n_features_:
            raise ValueError(
                f"X has {queries.shape[1]} features, but the tree has {self._n_features_}."
            )
        return queries, shape[:-1]

    def query(
        self,
        X: Any,
        k: int = 1,
        return_distance: bool = True,
        dualtree: bool = False,
        breadth_first: bool = False,
        sort_results: bool = True,
        *,
        eps: float = 0.0,
    ) -> Any:
        """Find the k nearest rows to each query.

        Parameters
        ----------
        X : array of shape (..., n_features)
            The queries.
        k : int, default=1
            The number of neighbours.
        return_distance : bool, default=True
            Whether to return the distances too.
        dualtree, breadth_first, sort_results : bool
            Every choice gets the same sorted answer, by the fastest method.
        eps : float, default=0.0
            Search faster by letting each neighbour be up to 1 + eps times as far as the true one.

        Returns
        -------
        distances : ndarray of shape (..., k)
            In rising order. Only if `return_distance`.
        indices : ndarray of shape (..., k)
            The rows. Ties go to the lowest.
        """
        COUNT.check("k", k)
        EPS.check("eps", eps)
        if k > (n_rows := len(self._index_.points)):
            raise ValueError(f"k must be at most the number of rows, {n_rows}; got {k}.")
        queries, shape = self._check_queries(X)
        distances, rows = nearest(self._index_, queries, int(k), eps=eps)
        if len(shape) > 1:
            distances, rows = distances.reshape(*shape, k), rows.reshape(*shape, k)
        return (distances, rows) if return_distance else rows

    def query_radius(
        self,
        X: Any,
        r: Any,
        return_distance: bool = False,
        count_only: bool = False,
        sort_results: bool = False,
    ) -> Any:
        """Find the rows within a radius of each query, the boundary included.

        Parameters
        ----------
        X : array of shape (..., n_features)
            The queries.
        r : float or array of shape (...)
            One radius, or one for each query.
        return_distance : bool, default=False
            Whether to return the distances too.
        count_only : bool, default=False
            Whether to return only how many rows each query has.
        sort_results : bool, default=False
            Whether to put each query's rows in order of distance.

        Returns
        -------
        indices : ndarray of shape (...), of arrays
            The rows, or their counts if `count_only`.
        distances : ndarray of shape (...), of arrays
            Only if `return_distance`.
        """
        if count_only and return_distance:
            raise ValueError("count_only and return_distance cannot both be true.")
        queries, shape = self._check_queries(X)
        radii = check_radius(r, len(queries), "r")
        if count_only:
            return count_within(self._index_, queries, radii).reshape(shape)
        distances, rows, edges = within(self._index_, queries, radii, sort=sort_results)
        indices = split(rows, edges).reshape(shape)
        return (indices, split(distances, edges).reshape(shape)) if return_distance else indices

    def kernel_density(
        self,
        X: Any,
        h: float,
        kernel: str = "gaussian",
        atol: float = 0,
        rtol: float = 1e-8,
        breadth_first: bool = True,
        return_log: bool = False,
    ) -> np.ndarray:
        """Sum a kernel around each row, at each query. Divide by `sum_weight` for a density.

        Parameters
        ----------
        X : array of shape (..., n_features)
            The queries.
        h : float
            The bandwidth.
        kernel : str, default="gaussian"
            Or "tophat", "epanechnikov", "exponential", "linear" or "cosine". Each integrates to one
            under the Euclidean metric.
        atol, rtol : float
            The error is at most atol + rtol times the true sum.
        breadth_first : bool, default=True
            Either choice gets the same answer.
        return_log : bool, default=False
            Whether to return logarithms, which do not underflow.

        Returns
        -------
        ndarray of shape (...)
        """
        POSITIVE.check("h", h)
        one_of(*LOG_KERNELS).check("kernel", kernel)
        real(0).check("atol", atol)
        real(0).check("rtol", rtol)
        queries, shape = self._check_queries(X)
        weights = check_weights(self._weights_, len(self._index_.points))
        sums = log_kernel_sums(self._index_, queries, float(h), kernel, weights, max(rtol, 1e-17))
        sums = sums.reshape(shape) - log_kernel_volume(kernel, h, self._n_features_)
        return sums if return_log else np.exp(sums)

    def two_point_correlation(self, X: Any, r: Any, dualtree: bool = False) -> np.ndarray:
        """Return, for each radius in r, how many pairs of a query and a row lie within it."""
        queries, _ = self._check_queries(X)
        return count_pairs(self._index_, queries, check_radius(r, np.size(r), "r"))

    def _check_state(self) -> None:
        n_rows = check_index(self._index_, self._n_features_)
        require(self._index_.nodes is not None, "the index has a tree")
        if self._weights_ is not None:
            require_array("sample_weight", self._weights_, np.float64, n_rows)
        if self._data_ is not None:
            require_array("data", self._data_, FLOATS, n_rows, self._n_features_)


class BallTree(KDTree):
    """The same index as `KDTree`, under scikit-learn's other name. It is not a tree of balls.

    Parameters
    ----------
    X, leaf_size, metric, sample_weight, boxsize, **kwargs : object
        As in `KDTree`.

    Examples
    --------
    >>> import numpy as np
    >>> from fastml.neighbors import BallTree
    >>> paris_and_rome = np.radians([[48.86, 2.35], [41.90, 12.50]])
    >>> tree = BallTree(paris_and_rome, metric="haversine")
    >>> angle, city = tree.query(np.radians([[51.51, -0.13]]))
    >>> round(6371 * angle.item()), city.item()
    (343, 0)
    """
