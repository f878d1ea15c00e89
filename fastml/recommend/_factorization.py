"""Matrix factorisation of ratings."""

from collections.abc import Mapping
from typing import Any, ClassVar, Self

import numpy as np
from scipy import sparse

from fastml._algorithms.latent.products import project
from fastml._algorithms.latent.ratings import alternate, pair_products
from fastml._protocol.ecosystem import RegressorMixin, Tags
from fastml._protocol.estimator import Estimator, fitted, fitting, warn_not_converged
from fastml._protocol.inputs import FLOAT64, check_matrix
from fastml._protocol.parameters import (
    N_JOBS,
    POSITIVE,
    RANDOM_STATE,
    VERBOSE,
    Rule,
    draw_seed,
    integer,
    one_of,
    real,
)
from fastml._protocol.sparse import canonical_csr
from fastml._protocol.state import require_array, require_csr
from fastml._protocol.targets import check_targets
from fastml._protocol.tokens import as_tokens, encode, find, require_vocabulary
from fastml._runtime.progress import progress_bar
from fastml.recommend._pairs import check_pairs


class MatrixFactorization(RegressorMixin, Estimator):
    """Predicts ratings: a mean, a user's and an item's bias, and the product of their factors.

    It minimises the squared errors of the known ratings plus a penalty on the squared factors and
    biases, by alternating least squares.

    Parameters
    ----------
    n_components : int, default=10
        The number of factors. With 0 the model is the biases alone.
    alpha : float or "auto", default="auto"
        The penalty on the factors. "auto" is just enough to keep them from fitting noise as large
        as the model's errors, whatever the ratings' scale.
    bias_alpha : float, default=10.0
        The penalty on the biases: each is shrunk as if by this many more average ratings.
    max_iter : int, default=200
        The most passes over users and items.
    tol : float, default=1e-4
        Stop when a pass changes the objective by less than this share.
    random_state : int, random generator or None, default=None
        Seeds the first factors.
    n_jobs : int, default=None
        The number of threads. None uses every core.
    verbose : bool, default=False
        Whether to show a progress bar.

    Attributes
    ----------
    users_, items_ : ndarray
        The ids that have ratings or features, sorted.
    user_factors_, item_factors_ : ndarray of shape (n_ids, n_components)
    user_biases_, item_biases_ : ndarray of shape (n_ids,)
    intercept_ : float
        The mean rating.
    alpha_ : float
        The value that `alpha` stands for.
    n_iter_ : int

    Examples
    --------
    >>> from fastml.recommend import MatrixFactorization
    >>> pairs = [("ann", "tea"), ("ann", "jam"), ("bob", "tea"), ("bob", "kale"), ("cy", "tea")]
    >>> MatrixFactorization().fit(pairs, [3, 5, 3, 1, 3]).recommend("cy").tolist()
    ['jam', 'kale']
    """

    _rules: ClassVar[Mapping[str, Rule]] = {
        "n_components": integer(0),
        "alpha": POSITIVE | one_of("auto"),
        "bias_alpha": real(0),
        "max_iter": integer(1),
        "tol": real(0),
        "random_state": RANDOM_STATE,
        "n_jobs": N_JOBS,
        "verbose": VERBOSE,
    }

    def __init__(
        self,
        n_components: int = 10,
        *,
        alpha: Any = "auto",
        bias_alpha: float = 10.0,
        max_iter: int = 200,
        tol: float = 1e-4,
        random_state: Any = None,
        n_jobs: int | None = None,
        verbose: bool = False,
    ) -> None:
        self.n_components = n_components
        self.alpha = alpha
        self.bias_alpha = bias_alpha
        self.max_iter = max_iter
        self.tol = tol
        self.random_state = random_state
        self.n_jobs = n_jobs
        self.verbose = verbose

    @fitting
    def fit(
        self, X: Any, y: Any = None, user_features: Any = None, item_features: Any = None
    ) -> Self:
        """Learn from (user, item) pairs X, with ids of any type, and their ratings y.

        Each rating of a repeated pair counts. X may instead be a sparse user-by-item matrix whose
        stored entries are the ratings. Features are numbers: a dict from ids to rows, or a pandas
        frame indexed by id. An id's factors and bias are drawn to those that its features predict.
        """
        users, items, ratings = _check_ratings(X, y)
        self.users_, rows, user_table = _encode_side(users, user_features, "user_features")
        self.items_, columns, item_table = _encode_side(items, item_features, "item_features")
        self.intercept_ = float(ratings.mean())
        with progress_bar(self.verbose, "MatrixFactorization", self.max_iter, "pass") as advance:
            found = alternate(
                (rows, columns),
                ratings - self.intercept_,
                (user_table, item_table),
                int(self.n_components),
                (None if self.alpha == "auto" else self.alpha, self.bias_alpha),
                (self.tol, self.max_iter),
                draw_seed(self.random_state),
                advance,
            )
        if not found.converged:
            warn_not_converged(self, "the factors were still changing. Raise max_iter or alpha.")
        self.user_factors_, self.user_biases_ = _factors_and_biases(found.users)
        self.item_factors_, self.item_biases_ = _factors_and_biases(found.items)
        self.alpha_, self.n_iter_ = found.alpha, found.n_iter
        counts = np.ones(len(rows), np.float32), (rows, columns)
        self._rated_ = canonical_csr(sparse.csr_array(counts, (len(self.users_), len(self.items_))))
        return self

    @fitted
    def predict(self, X: Any) -> np.ndarray:
        """Return each (user, item) pair's rating. An unseen id has no bias and no factors."""
        users, items = check_pairs(X)
        self._check_factors()
        rows, columns = find(self.users_, users, "X"), find(self.items_, items, "X")
        has_user, has_item = rows >= 0, columns >= 0
        ratings = self.user_biases_[rows] * has_user + self.item_biases_[columns] * has_item
        both = has_user & has_item
        factors = self.user_factors_, self.item_factors_
        ratings[both] += pair_products(*factors, rows[both], columns[both])
        return ratings + self.intercept_

    @fitted
    def recommend(self, user: Any, n: int = 10, *, return_scores: bool = False) -> Any:
        """Return the ids of the n best items that a user has not rated, best first.

        An unseen user gets the items with the greatest biases. Scores are predicted ratings.
        """
        integer(1).check("n", n)
        (row,) = find(self.users_, as_tokens([user], "user"), "user")
        scores = self.item_biases_ + self.intercept_
        if row >= 0:
            scores += project(self.item_factors_, self.user_factors_[row : row + 1])[:, 0]
            scores += self.user_biases_[row]
            scores[self._rated_.indices[slice(*self._rated_.indptr[row : row + 2])]] = -np.inf
        least = np.partition(scores, -n)[-n] if n < len(scores) else -np.inf
        best = np.flatnonzero((scores >= least) & (scores > -np.inf))
        best = best[(-scores[best]).argsort(kind="stable")[:n]]
        return (self.items_[best], scores[best]) if return_scores else self.items_[best]

    def _check_factors(self) -> None:
        n_users, n_items = len(self.users_), len(self.items_)
        require_array("user_factors_", self.user_factors_, np.float64, n_users, None)
        size = self.user_factors_.shape[1]
        require_array("item_factors_", self.item_factors_, np.float64, n_items, size)

    def _check_state(self) -> None:
        n_users = require_vocabulary("users_", self.users_)
        n_items = require_vocabulary("items_", self.items_)
        self._check_factors()
        require_array("user_biases_", self.user_biases_, np.float64, n_users)
        require_array("item_biases_", self.item_biases_, np.float64, n_items)
        require_csr("the rated pairs", self._rated_, n_users, n_items)

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.categorical = tags.input_tags.string = True
        return tags


def _factors_and_biases(rows: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    return rows[:, :-1].copy(), rows[:, -1].copy()


def _check_ratings(X: Any, y: Any) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Return the user, the item and the value of each rating."""
    if not sparse.issparse(X):
        users, items = check_pairs(X)
        return users, items, check_targets(y, len(users))
    entries = check_matrix(X, "X", dtypes=FLOAT64, accept_sparse=True).tocoo()
    if y is not None or entries.nnz == 0:
        raise ValueError("A sparse X must hold the ratings itself, and y must be None.")
    return entries.row, entries.col, entries.data


def _encode_side(
    rated: np.ndarray, features: Any, name: str
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Return all ids, each rating's place among them, and their standardised features.

    An id without features gets average ones, and so does a missing value.
    """
    ids, codes = encode(rated, "X")
    if features is None:
        return ids, codes, np.empty((len(ids), 0))
    keys: Any
    if isinstance(features, Mapping):
        keys, features = list(features), list(features.values())
    elif hasattr(features, "index") and hasattr(features, "columns"):
        keys = features.index
    else:
        raise TypeError(f"{name} must be a dict from ids to rows, or a pandas frame indexed by id.")
    keys = as_tokens(keys, name)
    given = check_matrix(features, name, dtypes=FLOAT64, allow_nan=True)
    if (find(ids, keys, name) < 0).all():
        raise ValueError(f"None of the ids in {name} has a rating. Index the features by id.")
    rated_ids = ids.tolist()
    ids, places = encode(as_tokens(rated_ids + keys.tolist(), name), name)
    if len(np.unique(described := places[len(rated_ids) :])) < len(keys):
        raise ValueError(f"{name} has several rows for one id. Keep one for each.")
    table = np.full((len(ids), given.shape[1]), np.nan)
    table[described] = given
    known = np.ma.masked_invalid(table[places[: len(rated_ids)]])
    varies = (known.max(axis=0) > known.min(axis=0)).filled(False)
    table = (table - known.mean(axis=0).filled(0))[:, varies] / known.std(axis=0).data[varies]
    return ids, places[codes], np.nan_to_num(table)
