"""Choosing the number of clusters for k-means."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy.sparse import issparse

from fastml._protocol.inputs import check_matrix
from fastml._protocol.parameters import RANDOM_STATE, VERBOSE, draw_seed
from fastml._protocol.targets import check_weights
from fastml._runtime.progress import progress_bar
from fastml.cluster._centroids import check_cluster_count
from fastml.cluster._kmeans import KMeans


@dataclass(frozen=True, eq=False)
class InertiaCurve:
    """How well k-means fits with each number of clusters: the result of `choose_n_clusters`.

    Attributes
    ----------
    n_clusters : ndarray
        The numbers tried, in increasing order.
    inertia : ndarray
        The inertia of each.
    bic : ndarray
        The Bayesian information criterion of each; lower is better.

    Examples
    --------
    >>> import numpy as np
    >>> from fastml.cluster import InertiaCurve
    >>> curve = InertiaCurve(np.arange(1, 5), np.array([90, 10, 8, 7]), np.array([9, 5, 4, 6]))
    >>> curve.elbow, curve.best_by_bic
    (2, 3)
    """

    n_clusters: np.ndarray
    inertia: np.ndarray
    bic: np.ndarray

    @property
    def elbow(self) -> int:
        """The number at which log inertia lies farthest below the line between the curve's ends."""
        logs = np.log(_above_noise(self.inertia))
        chord = np.interp(self.n_clusters, self.n_clusters[[0, -1]], logs[[0, -1]])
        return int(self.n_clusters[np.argmax(chord - logs)])

    @property
    def best_by_bic(self) -> int:
        """The number with the lowest information criterion."""
        return int(self.n_clusters[self.bic.argmin()])

    def plot(self, ax: Any = None) -> Any:
        """Draw both curves and mark their choices, on `ax` or in a new figure; return the axes."""
        try:
            from matplotlib import pyplot, ticker
        except ImportError as error:
            raise ImportError("Plots need matplotlib. Run: pip install matplotlib") from error

        if ax is None:
            ax = pyplot.subplots(layout="constrained")[1]
        ax.set_xlabel("Number of clusters")
        ax.xaxis.set_major_locator(ticker.MaxNLocator(integer=True))
        twin, marks = ax.twinx(), []
        for axes, name, values, choice, chosen, color, marker in [
            (ax, "Inertia", self.inertia, "Elbow", self.elbow, "C0", "o"),
            (twin, "BIC", self.bic, "Lowest BIC", self.best_by_bic, "C1", "s"),
        ]:
            axes.plot(self.n_clusters, values, marker=".", color=color)
            axes.set_ylabel(name, color=color)
            ring = {"color": color, "fillstyle": "none", "markersize": 12}
            value = values[self.n_clusters == chosen]
            marks += axes.plot(chosen, value, marker, label=f"{choice}: {chosen}", **ring)
        twin.legend(handles=marks, loc="upper center")
        return ax


def choose_n_clusters(
    X: Any,
    n_clusters: Any = range(1, 11),
    *,
    sample_weight: Any = None,
    n_init: int = 3,
    random_state: Any = None,
    verbose: int = 0,
) -> InertiaCurve:
    """Fit k-means with each number of clusters, and suggest one by two rules.

    The elbow is where more clusters stop paying. The information criterion takes the clusters for
    round Gaussians of one variance; where they are not, it asks for too many.

    Parameters
    ----------
    X : array or sparse matrix of shape (n_samples, n_features)
        The rows to cluster.
    n_clusters : sequence of int, default=range(1, 11)
        At least three numbers to try.
    sample_weight : array of shape (n_samples,), optional
        How many observations each row stands for.
    n_init : int, default=3
        The starts for each number.
    random_state : int, random generator or None, default=None
        Seeds the starts. For an integer, `KMeans(k, n_init=n_init, random_state=random_state)`
        repeats the fit that was rated.
    verbose : int or bool, default=0
        Whether to show a progress bar.

    Returns
    -------
    InertiaCurve
        The curves, their `elbow` and `best_by_bic`, and a `plot` method.

    Examples
    --------
    >>> from sklearn.datasets import make_blobs
    >>> from fastml.cluster import choose_n_clusters
    >>> X, _ = make_blobs(600, n_features=5, centers=4, random_state=0)
    >>> curve = choose_n_clusters(X, random_state=0)
    >>> curve.elbow, curve.best_by_bic
    (4, 4)
    """
    RANDOM_STATE.check("random_state", random_state)
    VERBOSE.check("verbose", verbose)
    counts = np.unique(n_clusters)
    if len(counts) < 3 or counts.dtype.kind not in "iu" or counts[0] < 1:
        raise ValueError(
            "n_clusters must hold at least three different positive integers, such as "
            f"range(1, 11); got {n_clusters!r}."
        )
    X = check_matrix(X, "X", accept_sparse=True)
    check_cluster_count(counts[-1], X.shape[0])
    weights, seed = check_weights(sample_weight, X.shape[0]), draw_seed(random_state)
    n_varying = _count_varying_columns(X if weights.all() else X[weights > 0])
    inertia, sizes = np.empty(len(counts)), []
    with progress_bar(verbose, "choose_n_clusters", len(counts), "fit") as advance:
        for i, count in enumerate(counts):
            model = KMeans(count, n_init=n_init, random_state=seed).fit(X, sample_weight=weights)
            inertia[i] = model.inertia_
            sizes.append(np.bincount(model.labels_, weights, count))
            advance(1)
    costs = _above_noise(inertia * (n_varying > 0))
    bic = [_bic(costs[i], sizes[i], max(n_varying, 1)) for i in range(len(counts))]
    return InertiaCurve(counts, inertia, np.array(bic))


def _above_noise(inertia: np.ndarray) -> np.ndarray:
    """Make perfect fits equal, and their logarithms finite."""
    return np.maximum(inertia, 1e-15 * inertia.max() or 1)


def _count_varying_columns(X: Any) -> int:
    """Count the dimensions that the Gaussians fill: a constant column is not one."""
    ranges = X.max(axis=0) - X.min(axis=0)
    return int(np.count_nonzero(ranges.toarray() if issparse(ranges) else ranges))


def _bic(inertia: float, sizes: np.ndarray, n_features: int) -> float:
    """Rate clusters as round Gaussians of one variance, each row belonging wholly to its own."""
    n_rows, filled = sizes.sum(), sizes[sizes > 0]
    n_values = n_rows * n_features
    deviance = n_values * (np.log(2 * np.pi * inertia / n_values) + 1)
    deviance -= 2 * (filled * np.log(filled / n_rows)).sum()
    return float(deviance + len(sizes) * (n_features + 1) * np.log(n_rows))
