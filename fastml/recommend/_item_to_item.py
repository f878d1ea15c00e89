"""Item-to-item collaborative filtering."""

from collections.abc import Mapping
from typing import Any, ClassVar, Self

import numpy as np
from scipy import sparse

from fastml._algorithms.recommend.similarity import best_items, neighbour_graph, pair_scores
from fastml._protocol.ecosystem import Tags
from fastml._protocol.estimator import Estimator, fitted, fitting
from fastml._protocol.inputs import FLOAT64, check_matrix
from fastml._protocol.parameters import N_JOBS, Rule, integer
from fastml._protocol.sparse import canonical_csr
from fastml._protocol.state import require_csr
from fastml._protocol.targets import check_targets
from fastml._protocol.tokens import as_tokens, encode, find, find_known, require_vocabulary
from fastml.recommend._pairs import check_pairs


class ItemToItem(Estimator):
    """Recommends items that resemble those a user already has.

    Two items are alike by the cosine of their vectors of ratings over all users. Each of a user's
    items votes for its nearest neighbours, with its rating times their similarity.

    Parameters
    ----------
    n_neighbors : int, default=20
        How many similar items each item keeps.
    n_jobs : int, optional
        The number of threads. None uses every core.

    Attributes
    ----------
    users_, items_ : ndarray
        The ids, sorted.
    ratings_ : sparse array of shape (n_users, n_items)
    similarities_ : sparse array of shape (n_items, n_items)
        Row i holds the neighbours of `items_[i]` whose similarity is positive.

    Examples
    --------
    >>> from fastml.recommend import ItemToItem
    >>> bought = [("ann", "tea"), ("ann", "milk"), ("bob", "tea"), ("cy", "nails")]
    >>> ItemToItem().fit(bought).recommend("bob").tolist()
    ['milk']
    """

    _rules: ClassVar[Mapping[str, Rule]] = {"n_neighbors": integer(1), "n_jobs": N_JOBS}

    def __init__(self, n_neighbors: int = 20, *, n_jobs: int | None = None) -> None:
        self.n_neighbors = n_neighbors
        self.n_jobs = n_jobs

    @fitting
    def fit(self, X: Any, y: Any = None) -> Self:
        """Find each item's neighbours.

        X holds (user, item) pairs with ids of any type, and y their ratings, by default 1. Those
        of a repeated pair add up. X may instead be a sparse user-by-item matrix of ratings.
        """
        if sparse.issparse(X):
            if y is not None:
                raise ValueError("A sparse X holds the ratings itself, so y must be None.")
            ratings = check_matrix(X, "X", dtypes=FLOAT64, accept_sparse=True)
            ratings = sparse.csr_array(ratings, copy=True)
            self.users_, self.items_ = map(np.arange, ratings.shape)
        else:
            users, items = check_pairs(X)
            values = np.ones(len(users)) if y is None else check_targets(y, len(users))
            self.users_, rows = encode(users, "X")
            self.items_, columns = encode(items, "X")
            ratings = sparse.csr_array((values, (rows, columns)))
        self.ratings_ = canonical_csr(ratings)
        self.similarities_ = canonical_csr(neighbour_graph(self.ratings_, int(self.n_neighbors)))
        return self

    @fitted
    def recommend(self, user: Any, n: int = 10, *, return_scores: bool = False) -> Any:
        """Return the ids of the n best items that a user has not rated, best first.

        There are fewer if fewer have a positive score. For a new user, use `similar_items`.
        """
        (row,) = find_known(self.users_, as_tokens([user], "user"), "The request", "user")
        own = slice(*self.ratings_.indptr[row : row + 2])
        return self._best(self.ratings_.indices[own], self.ratings_.data[own], n, return_scores)

    @fitted
    def similar_items(self, items: Any, n: int = 10, *, return_scores: bool = False) -> Any:
        """Return the ids of at most n items most like one item, or like a list of them together."""
        is_one = isinstance(items, str | bytes | tuple) or not hasattr(items, "__len__")
        tokens = as_tokens([items] if is_one else items, "items")
        held = find_known(self.items_, tokens, "The request", "item")
        return self._best(held, np.ones(len(held)), n, return_scores)

    @fitted
    def predict(self, X: Any) -> np.ndarray:
        """Return the score that ranks each (user, item) pair; 0 if either id is unknown."""
        users, items = check_pairs(X)
        rows, columns = find(self.users_, users, "X"), find(self.items_, items, "X")
        is_known, scores = (rows >= 0) & (columns >= 0), np.zeros(len(rows))
        scores[is_known] = pair_scores(
            self.ratings_, self.similarities_, rows[is_known], columns[is_known]
        )
        return scores

    def _best(self, held: np.ndarray, weights: np.ndarray, n: int, return_scores: bool) -> Any:
        integer(1).check("n", n)
        places, scores = best_items(self.similarities_, held, weights, n)
        return (self.items_[places], scores) if return_scores else self.items_[places]

    def _check_state(self) -> None:
        n_users = require_vocabulary("users_", self.users_)
        n_items = require_vocabulary("items_", self.items_)
        require_csr("ratings_", self.ratings_, n_users, n_items)
        require_csr("similarities_", self.similarities_, n_items, n_items)

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.categorical = tags.input_tags.string = True
        return tags
