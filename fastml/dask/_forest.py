"""Random forests on Dask: rows are dealt into pools, and each pool grows some of the trees."""

from functools import partial, reduce
from numbers import Integral
from typing import Any, NamedTuple

import numpy as np

import fastml.ensemble
from fastml._algorithms.blockwise.passes import Block
from fastml._algorithms.blockwise.pools import Hand, deal, gather, gather_each, plan_pools
from fastml._algorithms.tree.quantiles import extend_members
from fastml._algorithms.tree.store import join
from fastml._protocol.ecosystem import is_classifier
from fastml._protocol.parameters import draw_seed
from fastml._protocol.targets import check_label_columns, check_targets
from fastml._runtime.pool import run_tasks
from fastml._runtime.progress import progress_bar
from fastml.dask._base import DaskEstimator
from fastml.dask._blocks import Blocks, require_rows
from fastml.dask._graphs import computed, merged, merged_at_once, run_task, task


class _Draft(NamedTuple):
    """A forest without trees, which could not be pickled as it is."""

    kind: Any
    state: dict[str, Any]

    def opened(self, **changes: Any) -> Any:
        forest = object.__new__(self.kind)
        vars(forest).update(self.state, **changes)
        return forest


class _Survey(NamedTuple):
    """What a forest learns of some blocks before it grows."""

    sizes: dict[int, int]  # each block's rows of non-zero weight
    weight: float
    outputs: list[Any]  # the classes of each; None in regression
    categories: Any
    is_categorical: Any


class _DaskForest(DaskEstimator):
    _sample_: Any

    def _fit_blocks(self: Any, blocks: Blocks) -> None:
        if self.oob_score or self.warm_start:
            raise ValueError(
                "On Dask, oob_score and warm_start must be False. Call score on held-out rows, or "
                "continue from to_local()."
            )
        if not self.bootstrap and self.max_samples is not None:
            raise ValueError("max_samples is only available if bootstrap=True.")
        draft = _Draft(self._local, self.get_params() | {"random_state": None})
        survey = blocks.reduce(_survey, _merge_surveys, draft, weightless=True)
        require_rows(survey.weight)
        self.categories_, self.is_categorical_ = survey.categories, survey.is_categorical
        self.n_outputs_ = len(survey.outputs)
        if is_classifier(self):
            is_single, widths = self.n_outputs_ == 1, np.array(list(map(len, survey.outputs)))
            self.classes_ = survey.outputs[0] if is_single else survey.outputs
            self.n_classes_ = int(widths[0]) if is_single else widths

        with progress_bar(self.verbose, type(self).__name__, self.n_estimators, "tree") as advance:
            groves = self._grow_groves(blocks, survey)
            advance(self.n_estimators)
        self._trees_ = join([grove._trees_ for grove in groves])
        self._seeds_ = np.concatenate([grove._seeds_ for grove in groves])
        self._sample_, self._max_features_ = None, groves[0]._max_features_
        self.estimator_ = groves[0].estimator_
        if not is_classifier(self):
            members = [grove._members for grove in groves]
            self._members_ = _all_members(members) if self.store_targets else None

    def _grow_groves(self: Any, blocks: Blocks, survey: _Survey) -> list[Any]:
        """Return a forest for each pool."""
        sizes = np.array([survey.sizes.get(number, 0) for number in range(len(blocks.parts))])
        n_draws = self.max_samples
        if not (n_draws is None or isinstance(n_draws, Integral)):
            n_draws = max(int(n_draws * survey.weight), 1)
        n_pools, share = plan_pools(sizes, n_draws, int(self.n_estimators))
        random = np.random.default_rng(draw_seed(self.random_state))
        deal_seed, *seeds = random.integers(2**32, size=1 + n_pools).tolist()
        changes = {"max_samples": n_draws, "random_state": None, "verbose": 0}
        draft = _Draft(self._local, vars(self) | changes)

        blocks, dealing = (
            blocks.then(_read, draft),
            (sizes.cumsum() - sizes, n_pools, share, deal_seed),
        )
        growers = [
            partial(_grow, draft, len(range(pool, self.n_estimators, n_pools)), seed)
            for pool, seed in enumerate(seeds)
        ]
        if deals := blocks.map_here(deal, *dealing):
            hands = [list(pool) for pool in zip(*filter(None, deals), strict=True)]
            return run_tasks(lambda i: run_task(1, growers[i], gather(hands[i])), n_pools)

        deals = blocks.map(deal, *dealing)
        # Deals are joined up to about a pool's size, which bounds the number of transfers.
        if (step := len(deals) // n_pools) > 1:
            starts = range(0, len(deals), step)
            deals = [merged(gather_each, deals[start : start + step]) for start in starts]
        groves = []
        for pool, grow in enumerate(growers):
            rows = merged_at_once(gather, [task(partial(_hand, pool), dealt) for dealt in deals])
            groves.append(task(grow, rows, n_jobs=self.n_jobs))
        return computed(groves)


def _survey(block: Block, draft: _Draft) -> _Survey:
    forest, n_rows = draft.opened(), len(block.weights)
    forest._read_rows(block.X, reset=True, order=None)
    outputs: list[Any]
    if is_classifier(forest):
        outputs = [labels.classes for labels in check_label_columns(block.y, n_rows)[0]]
    else:
        outputs = [None] * (check_targets(block.y, n_rows, multi_output=True).size // n_rows)
    sizes = {block.number: int(np.count_nonzero(block.weights))}
    return _Survey(sizes, block.weights.sum(), outputs, forest.categories_, forest.is_categorical_)


def _merge_surveys(parts: list[_Survey]) -> _Survey:
    sizes, weights, outputs, categories, masks = zip(*parts, strict=True)
    categories = [columns for columns in categories if columns is not None]
    masks = [mask for mask in masks if mask is not None]
    is_unordered = np.any(masks, axis=0) if masks else None
    levels = [
        _all_levels(lists, is_unordered is not None and is_unordered[column])
        for column, lists in enumerate(zip(*categories, strict=True))
    ]
    classes = [
        None if own[0] is None else np.unique(np.concatenate(own))
        for own in zip(*outputs, strict=True)
    ]
    return _Survey(reduce(dict.__or__, sizes), sum(weights), classes, levels or None, is_unordered)


def _all_levels(lists: tuple[Any, ...], is_unordered: bool) -> list[Any] | None:
    """Return a column's levels, given those of some blocks."""
    if is_unordered:
        found = {level for levels in lists for level in levels or ()}
        return sorted(found, key=lambda level: (type(level) is str, level))
    if any(levels != lists[0] for levels in lists):
        raise ValueError(
            "An ordered categorical column has different levels in different blocks. Give it one "
            "pandas.CategoricalDtype with astype."
        )
    return lists[0]


def _read(block: Block, draft: _Draft) -> Block:
    forest = draft.opened()
    y = forest._read_y(block.y, len(block.weights), reset=False)
    return block._replace(X=forest._read_rows(block.X), y=y)


def _hand(pool: int, dealt: list[Hand] | None) -> Hand | None:
    return dealt[pool] if dealt else None


def _grow(draft: _Draft, n_trees: int, seed: int, rows: Hand) -> Any:
    forest = draft.opened(n_estimators=n_trees, random_state=seed)
    weights = forest._weigh(rows.y, None if (rows.weights == 1).all() else rows.weights)
    forest._add_trees(forest._pose(rows.X, rows.y), rows.y, weights, 0)
    forest._sample_ = None
    return forest


def _all_members(parts: list[Any]) -> Any:
    if len(parts) == 1:
        return parts[0]
    half = len(parts) // 2
    return extend_members(_all_members(parts[:half]), _all_members(parts[half:]))


class RandomForestClassifier(_DaskForest, fastml.ensemble.RandomForestClassifier):
    """A random forest of classification trees, grown across the workers.

    Each tree is grown on a pool: rows drawn evenly from all the blocks, whatever their order.

    Parameters
    ----------
    max_samples : int or float, default=None
        The rows that each tree draws, or their share of the total weight. A pool is at least so
        large. By default a tree draws as many as its pool holds.
    n_jobs : int, default=None
        On Dask, the threads of each task. None is one.
    oob_score, warm_start : bool, default=False
        On Dask these must be False.
    n_estimators, criterion, max_features : as for `fastml.ensemble.RandomForestClassifier`
    max_depth, min_samples_split, min_samples_leaf, min_weight_fraction_leaf : as for the same
    max_leaf_nodes, min_impurity_decrease, ccp_alpha, monotonic_cst : as for the same
    bootstrap, class_weight, categorical_features, random_state, verbose : as for the same

    Examples
    --------
    >>> import dask.array as da
    >>> from fastml.dask import RandomForestClassifier
    >>> X = da.arange(100, chunks=50)[:, None]
    >>> RandomForestClassifier(random_state=0).fit(X, X[:, 0] // 50).predict([[9], [90]])
    array([0, 1])
    """


class RandomForestRegressor(_DaskForest, fastml.ensemble.RandomForestRegressor):
    """A random forest of regression trees, grown across the workers.

    Parameters
    ----------
    max_samples, n_jobs, oob_score, warm_start : as for `RandomForestClassifier`
    n_estimators, criterion, max_features : as for `fastml.ensemble.RandomForestRegressor`
    max_depth, min_samples_split, min_samples_leaf, min_weight_fraction_leaf : as for the same
    max_leaf_nodes, min_impurity_decrease, ccp_alpha, monotonic_cst : as for the same
    bootstrap, store_targets, categorical_features, random_state, verbose : as for the same

    Examples
    --------
    >>> import dask.array as da
    >>> from fastml.dask import RandomForestRegressor
    >>> X = da.arange(100, chunks=50)[:, None]
    >>> RandomForestRegressor(random_state=0).fit(X, X[:, 0] // 50).predict([[9], [90]])
    array([0., 1.])
    """
