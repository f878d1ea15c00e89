"""What all forests share."""

from collections.abc import Sequence
from copy import deepcopy
from numbers import Integral
from typing import Any, ClassVar, Self
from weakref import WeakKeyDictionary

import numpy as np
from scipy import sparse

from fastml._algorithms.tree.forest import grow_forest, out_of_bag
from fastml._algorithms.tree.nodes import expand, importances, normalised
from fastml._algorithms.tree.packing import is_bulky, packed_trees, unpacked_trees
from fastml._algorithms.tree.paths import path_parts
from fastml._algorithms.tree.predict import leaf_nodes, leaf_numbers
from fastml._algorithms.tree.problem import Bootstrap, Draws, Problem
from fastml._algorithms.tree.quantiles import Members
from fastml._algorithms.tree.squeeze import restored, squeezed
from fastml._algorithms.tree.store import Trees, form_of, join, offsets_of
from fastml._algorithms.tree.structure import Tree
from fastml._protocol.ecosystem import DataConversionWarning, MetaEstimatorMixin
from fastml._protocol.estimator import fitted, fitting, warn
from fastml._protocol.parameters import BOOLEAN, CALLABLE, N_JOBS, NONE, VERBOSE, draw_seed, integer
from fastml._protocol.sparse import as_graph
from fastml._protocol.state import require, require_array
from fastml._protocol.trees import fraction
from fastml._runtime.memory import require_int32, require_memory
from fastml._runtime.pool import run_tasks
from fastml._runtime.progress import progress_bar
from fastml.tree import BaseDecisionTree, TreeModel

FOREST_RULES = {
    "n_estimators": integer(1),
    "bootstrap": BOOLEAN,
    "oob_score": BOOLEAN | CALLABLE,
    "n_jobs": N_JOBS,
    "verbose": VERBOSE,
    "warm_start": BOOLEAN,
    "max_samples": integer(1) | fraction(np.inf, "()") | NONE,
}
_BYTES_PER_TREE = 100  # at the very least

# `estimators_` views the forest's arrays. It is kept apart so that it is never stored.
_VIEWS: "WeakKeyDictionary[Trees, tuple[Any, ...]]" = WeakKeyDictionary()


class Forest(MetaEstimatorMixin, TreeModel):
    """Trees that each see a sample of the rows, and at each node a sample of the features."""

    _tree_type: ClassVar[Any]
    _sample_: tuple[int, int, np.ndarray | None] | None  # the rows, the draws and the weights

    @property
    def _trees(self) -> Trees:
        return self._trees_

    @fitting
    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Grow the trees. With `bootstrap`, weights are the rows' chances of being drawn."""
        if not self.bootstrap and (self.oob_score or self.max_samples is not None):
            raise ValueError("oob_score and max_samples are only available if bootstrap=True.")
        require_memory(self.n_estimators * _BYTES_PER_TREE, "This forest", "Lower n_estimators.")
        is_new = "_trees_" not in vars(self)
        n_grown = 0 if is_new else len(self._trees_)
        if self.n_estimators < n_grown:
            raise ValueError(
                f"n_estimators={self.n_estimators} must be at least the {n_grown} trees already "
                "grown when warm_start=True."
            )
        X = self._read_rows(X, reset=is_new, order="C" if self.oob_score else None)
        has_columns = len(getattr(y, "shape", ())) == 2
        y = self._read_y(y, X.shape[0], reset=is_new)
        if has_columns and y.shape[1] == 1:
            message = "A column-vector y was passed when a 1d array was expected. Use y.ravel()."
            warn(message, DataConversionWarning)
        self._check_known(y)
        weights = self._weigh(y, sample_weight)
        if self.n_estimators == n_grown:
            warn("Warm-start fitting without increasing n_estimators does not fit new trees.")
        else:
            self._add_trees(self._pose(X, y), y, weights, n_grown)
        for name in [name for name in vars(self) if name.startswith("oob_") and name.endswith("_")]:
            delattr(self, name)
        if self.oob_score:
            self._score_out_of_bag(X, y)
        return self

    def _check_known(self, y: np.ndarray) -> None:
        """Refuse a y that the trees already grown cannot be joined with."""

    def _n_draws(self, n_rows: int, weights: np.ndarray | None) -> int:
        n_draws = n_rows if self.max_samples is None else self.max_samples
        if not isinstance(n_draws, Integral):
            n_draws = max(int(n_draws * (n_rows if weights is None else weights.sum())), 1)
            if n_draws < max(10, n_rows ** (1 / 3)):
                warn(
                    f"max_samples={self.max_samples} of the rows' total weight gives a low number "
                    f"({n_draws}) of bootstrap samples. Pass an integer instead."
                )
        require_int32(int(n_draws), "rows in each bootstrap sample")
        return int(n_draws)

    def _add_trees(self, problem: Problem, y: np.ndarray, weights: Any, n_grown: int) -> None:
        random = np.random.default_rng(draw_seed(self.random_state))
        seeds = random.integers(2**31, size=int(self.n_estimators))[n_grown:]
        n_draws = self._n_draws(len(y), weights) if self.bootstrap else 0
        bootstrap = Bootstrap(n_draws, weights if n_draws else None)
        arranged = y[problem.order]

        def weigh(seeds: np.ndarray) -> np.ndarray:
            if n_draws:
                return self._weigh_draws(arranged, bootstrap.counts(seeds, problem.places))
            return np.tile(problem.arranged(weights), (len(seeds), 1))

        with progress_bar(self.verbose, type(self).__name__, len(seeds), "tree") as advance:
            keeps_members = getattr(self, "store_targets", False)
            trees, members = grow_forest(problem, seeds, weigh, keeps_members, advance)
        if n_grown and form_of(trees) != form_of(self._trees_):
            raise ValueError("criterion and monotonic_cst cannot change when warm_start=True.")
        self._keep_members(members, y, None if n_draws else weights, is_new=not n_grown)
        self._trees_: Trees = join([self._trees_, trees]) if n_grown else trees
        self._seeds_: np.ndarray = np.append(self._seeds_, seeds) if n_grown else seeds
        self._sample_ = len(y), n_draws, weights.copy() if n_draws and weights is not None else None
        self._max_features_ = problem.settings.max_features
        shared = self._tree_type._rules.keys() - {"random_state", "class_weight"}
        self.estimator_ = self._tree_type(**{name: getattr(self, name) for name in shared})

    def _weigh_draws(self, y: np.ndarray, counts: np.ndarray) -> np.ndarray:
        """Return the weights of each tree's rows, given how often it drew them."""
        return counts

    def _keep_members(self, members: Members | None, y: Any, weights: Any, *, is_new: bool) -> None:
        """Store the rows in the leaves of new trees, if this forest has a use for them."""

    def _draws(self) -> Draws:
        """Return what tells how often a tree drew each row of the last fit."""
        if self._sample_ is None:
            raise AttributeError("A forest that was grown on Dask does not list its trees' rows.")
        n_rows, n_draws, weights = self._sample_
        if not n_draws:
            return lambda _: np.ones(n_rows, np.int32)
        bootstrap, rows = Bootstrap(n_draws, weights), np.arange(n_rows)
        return lambda tree: bootstrap.counts(self._seeds_[tree : tree + 1], rows)[0]

    def _score_out_of_bag(self, X: Any, y: np.ndarray) -> None:
        if self._sample_ is None or self._sample_[0] != len(y):
            raise ValueError("oob_score needs the rows that the trees were grown on.")
        means, n_judges = out_of_bag(self._trees_, X, self._draws())
        if not n_judges.all():
            warn(
                "Some inputs do not have OOB scores, since every tree drew them; oob_score_ leaves "
                "them out. Raise n_estimators."
            )
        said, score = self._keep_out_of_bag(means)
        score, is_judged = self.oob_score if callable(self.oob_score) else score, n_judges > 0
        y, said = (a[is_judged, 0] if y.shape[1] == 1 else a[is_judged] for a in (y, said))
        self.oob_score_ = score(y, said) if len(y) else np.nan

    def _keep_out_of_bag(self, means: np.ndarray) -> tuple[np.ndarray, Any]:
        """Store the out-of-bag means; return their predictions by output, and the usual score."""
        raise NotImplementedError

    def _tree_state(self) -> dict[str, Any]:
        """Return the fitted attributes that all the trees share."""
        names = "n_features_in_", "n_outputs_", "categories_", "is_categorical_"
        return {name: getattr(self, name) for name in names} | {
            "max_features_": self._max_features_
        }

    @property
    @fitted
    def estimators_(self) -> tuple[Any, ...]:
        """The trees, which share the forest's memory. Assign a sequence of trees to change them."""
        trees = self._trees_
        if trees not in _VIEWS:
            state = vars(self.estimator_) | self._tree_state()
            views = tuple(self._tree_type() for _ in range(len(trees)))
            for number, (view, seed) in enumerate(zip(views, self._seeds_.tolist(), strict=True)):
                vars(view).update(state, random_state=seed, tree_=Tree(trees[number : number + 1]))
            _VIEWS[trees] = views
        return _VIEWS[trees]

    @estimators_.setter
    def estimators_(self, estimators: Sequence[BaseDecisionTree]) -> None:
        form = form_of(self._trees_)
        if not len(estimators) or not all(
            isinstance(tree, BaseDecisionTree)
            and form_of(tree._trees) == form
            and tree.categories_ == self.categories_
            for tree in estimators
        ):
            raise ValueError(
                "estimators_ must be fitted fastml trees with this forest's criterion, features, "
                "categories and classes."
            )
        seeds = [tree.random_state if type(tree.random_state) is int else 0 for tree in estimators]
        self._trees_, self._seeds_ = join([tree._trees for tree in estimators]), np.array(seeds)
        self._keep_members(None, None, None, is_new=True)

    @property
    @fitted
    def estimators_samples_(self) -> list[np.ndarray]:
        """For each tree, the rows that it drew, in ascending order."""
        each = map(self._draws(), range(len(self._trees_)))
        return [np.arange(len(counts), dtype=np.int32).repeat(counts) for counts in each]

    @property
    @fitted
    def feature_importances_(self) -> np.ndarray:
        """Each feature's share of the fall in impurity, averaged over the trees."""

        def of_tree(number: int) -> np.ndarray:
            tree = self._trees_[number : number + 1]
            return normalised(importances(tree, expand(tree)))

        total_ns = 20.0 * len(self._trees_.links)
        return normalised(np.sum(run_tasks(of_tree, len(self._trees_), total_ns=total_ns), axis=0))

    @fitted
    def apply(self, X: Any) -> np.ndarray:
        """Return for each row of X and each tree the node number of the leaf that it reaches."""
        return leaf_nodes(self._trees_, self._read_rows(X)).T

    @fitted
    def decision_path(self, X: Any) -> tuple[Any, np.ndarray]:
        """Return the trees' decision paths side by side, and the column at which each begins."""
        paths = [
            as_graph(*path_parts(self._trees_[number : number + 1], leaves))
            for number, leaves in enumerate(leaf_numbers(self._trees_, self._read_rows(X)))
        ]
        return sparse.hstack(paths, "csr"), offsets_of([path.shape[1] for path in paths])

    def __len__(self) -> int:
        return len(self.estimators_)

    def __getitem__(self, index: Any) -> Any:
        return self.estimators_[index]

    def __bool__(self) -> bool:
        return True

    def __copy__(self) -> Self:
        # Copies would otherwise go through the stored state, and be packed and unpacked.
        twin = object.__new__(type(self))
        twin.__dict__.update(vars(self))
        return twin

    def __deepcopy__(self, memo: dict[int, Any]) -> Self:
        twin = memo[id(self)] = object.__new__(type(self))
        twin.__dict__.update(deepcopy(vars(self), memo))
        return twin

    def _packed(self, **packed: Any) -> dict[str, Any]:
        """Pack only as much as a small file needs, since a memory map can share the rest."""
        if "_trees_" in vars(self):
            if (sample := self._sample_) and sample[2] is not None:
                packed["_sample_"] = sample[0], sample[1], squeezed(sample[2])
            if is_bulky(self._trees_, vars(self) | packed):
                packed["_trees_"] = packed_trees(self._trees_)
        return packed

    def _unpack(self) -> None:
        state = vars(self)
        if isinstance(state.get("_trees_"), dict):
            self._trees_ = unpacked_trees(state["_trees_"])
        if (sample := state.get("_sample_")) and isinstance(sample[2], tuple):
            self._sample_ = sample[0], sample[1], restored(sample[2])

    def _check_state(self) -> None:
        super()._check_state()
        require_array("the seeds", self._seeds_, np.int64, len(self._trees_))
        require(type(self.estimator_) is self._tree_type, "estimator_ is a tree")
        if self._sample_ is None:
            return
        n_rows, n_draws, weights = self._sample_
        require(type(n_rows) is type(n_draws) is int, "the sample has a size")
        require(0 < n_rows < 2**31 and 0 <= n_draws < 2**31, "the sample's size is in range")
        if weights is not None:
            require_array("the weights", weights, np.float64, n_rows)
            require(weights.min() >= 0 and 0 < weights.max() < np.inf, "weights are chances")
