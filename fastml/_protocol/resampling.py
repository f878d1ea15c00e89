"""Refitting any estimator on bootstrap resamples of data in any form."""

from collections.abc import Callable
from numbers import Integral
from typing import Any, TypeVar

import numpy as np
from scipy import sparse
from sklearn import config_context, get_config
from sklearn.base import clone, is_classifier
from sklearn.utils import _safe_indexing, get_tags, indexable

from fastml._protocol.estimator import with_jobs
from fastml._protocol.parameters import ESTIMATOR, RANDOM_STATE, VERBOSE, draw_seed, integer
from fastml._protocol.sparse import check_sparse_structure
from fastml._protocol.targets import check_labels
from fastml._runtime.blas import single_threaded_blas
from fastml._runtime.pool import run_tasks
from fastml._runtime.progress import progress_bar

T = TypeVar("T")


class Refits:
    """An estimator and its training data. The seed and the data alone decide the resamples."""

    def __init__(self, estimator: Any, X: Any, y: Any, random_state: Any) -> None:
        ESTIMATOR.check("estimator", estimator)
        RANDOM_STATE.check("random_state", random_state)
        if sparse.issparse(X):
            check_sparse_structure(X, "X")
        self.estimator, self.seed = estimator, draw_seed(random_state)
        self.X, self.y = indexable(X, y)
        self.n_rows = X.shape[0] if hasattr(X, "shape") else len(X)
        if self.n_rows < 2:
            raise ValueError(f"Resampling needs at least 2 rows; X has {self.n_rows}.")
        self._is_pairwise = get_tags(estimator).input_tags.pairwise
        has_classes = is_classifier(estimator) and np.ndim(y) == 1
        self._codes = check_labels(y, self.n_rows).codes if has_classes else None
        self._unseeded = [
            name
            for name, value in estimator.get_params().items()
            if name.split("__")[-1] == "random_state" and not isinstance(value, Integral)
        ]

    def each(
        self,
        measure: Callable[[Any, np.ndarray], T],
        n_resamples: int,
        n_jobs: int | None,
        verbose: int,
        label: str,
    ) -> list[T]:
        """Return `measure(model, rows)` for each resample's model and row numbers."""
        integer(2).check("n_resamples", n_resamples)
        VERBOSE.check("verbose", verbose)
        config = get_config()  # scikit-learn keeps it for each thread

        def refit(number: int) -> T:
            random = np.random.default_rng([self.seed, number + 1])
            rows = self._draw(random)
            with config_context(**config):
                result = measure(self._fit(*self.take(rows, rows), random), rows)
            advance(1)
            return result

        with progress_bar(verbose, label, n_resamples, "fit") as advance, single_threaded_blas():
            return with_jobs(n_jobs, run_tasks, refit, n_resamples)

    def whole(self) -> Any:
        """Return a model of all the rows."""
        return self._fit(self.X, self.y, np.random.default_rng([self.seed, 0]))

    def take(self, rows: np.ndarray, trained_on: np.ndarray) -> tuple[Any, Any]:
        """Return some rows of X and y, as a model of the rows `trained_on` expects them."""
        y = None if self.y is None else _safe_indexing(self.y, rows)
        return self.seen_from(_safe_indexing(self.X, rows), trained_on), y

    def seen_from(self, X: Any, trained_on: np.ndarray) -> Any:
        """Return X, or the columns for a model's training rows if X is a precomputed matrix."""
        return _safe_indexing(X, trained_on, axis=1) if self._is_pairwise else X

    def _fit(self, X: Any, y: Any, random: np.random.Generator) -> Any:
        model = clone(self.estimator)
        if self._unseeded:
            model.set_params(**{name: draw_seed(random) for name in self._unseeded})
        model.fit(X, y)
        return model

    def _draw(self, random: np.random.Generator) -> np.ndarray:
        rows = random.integers(self.n_rows, size=self.n_rows)
        if self._codes is None:
            return rows
        # A missing class would change the shapes of the model, so it replaces a spare draw.
        drawn = self._codes[rows]
        missing = np.flatnonzero(np.bincount(drawn, minlength=self._codes.max() + 1) == 0)
        if len(missing):
            spare = np.delete(np.arange(self.n_rows), np.unique(drawn, return_index=True)[1])
            for place, code in zip(spare[::-1], missing, strict=False):
                rows[place] = random.choice(np.flatnonzero(self._codes == code))
        return rows
