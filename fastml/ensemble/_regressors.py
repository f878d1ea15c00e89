"""Forests of regression trees."""

from typing import Any, cast
from weakref import WeakKeyDictionary

import numpy as np

from fastml._algorithms.tree.member_packing import (
    PackedMembers,
    packed_members,
    toggle_means,
    unpacked_members,
)
from fastml._algorithms.tree.packing import is_bulky, packed_trees
from fastml._algorithms.tree.problem import Draws
from fastml._algorithms.tree.quantiles import Members, extend_members, quantiles_of
from fastml._algorithms.tree.squeeze import bytes_in, checksum
from fastml._protocol.estimator import fitted
from fastml._protocol.parameters import BOOLEAN
from fastml._protocol.state import require, require_array, require_indices
from fastml._protocol.stored import blaming
from fastml._protocol.trees import COUNTS, REGRESSOR_RULES, r2_score
from fastml.ensemble._forest import FOREST_RULES, Forest
from fastml.tree import DecisionTreeRegressor, TreeRegressorModel

# Only quantiles read the members, so a loaded forest unpacks them when it is first asked for some.
_OPENED: "WeakKeyDictionary[PackedMembers, Members]" = WeakKeyDictionary()


class ForestRegressor(TreeRegressorModel, Forest):
    """A forest that averages its leaves' values, and knows the targets in them."""

    _tree_type = DecisionTreeRegressor
    _rules = REGRESSOR_RULES | FOREST_RULES | {"store_targets": BOOLEAN}

    @property
    def _members(self) -> Members | None:
        packed = self._members_
        if not isinstance(packed, PackedMembers):
            return packed
        if packed not in _OPENED:
            with blaming(self, "is damaged"):
                members = unpacked_members(self._trees_, packed, self._draws_of)
                self._require_members(members)
            _OPENED[packed] = members
        return _OPENED[packed]

    def _draws_of(self, n_rows: int) -> Draws | None:
        """Return the draws of the last fit, if that was on so many rows."""
        return self._draws() if self._sample_ and self._sample_[0] == n_rows else None

    def _keep_members(self, members: Members | None, y: Any, weights: Any, *, is_new: bool) -> None:
        if members is not None:
            n_rows = len(y) if len(members.rows) else 0
            weights = np.empty(0) if weights is None else weights[:n_rows].copy()
            members = members._replace(targets=y[:n_rows].copy(), weights=weights)
            if not is_new:
                earlier = self._members
                members = earlier and extend_members(earlier, members)
        self._members_: Members | PackedMembers | None = members

    def _keep_out_of_bag(self, means: np.ndarray) -> tuple[np.ndarray, Any]:
        self.oob_prediction_ = means if means.shape[1] > 1 else means[:, 0]
        return means, r2_score

    @fitted
    def predict_quantiles(self, X: Any, quantiles: Any = (0.05, 0.5, 0.95)) -> np.ndarray:
        """Return quantiles of the target at each row of X, as an array (n_samples, n_quantiles).

        A row's distribution mixes, evenly over the trees, the training targets in the leaves that
        it reaches. A quantile is the least target at which that distribution reaches it. A single
        number for `quantiles` drops that axis, and several outputs add a last one.
        """
        wanted = np.asarray(quantiles)
        if (
            wanted.ndim > 1
            or wanted.dtype.kind not in "iuf"
            or not ((wanted >= 0) & (wanted <= 1)).all()
        ):
            raise ValueError(f"quantiles must be numbers from 0 to 1; got {quantiles!r}.")
        if (members := self._members) is None:
            raise ValueError(
                "This forest has no training targets, since store_targets was False or its "
                "estimators_ were replaced. Fit it with store_targets=True."
            )
        found = quantiles_of(self._trees_, members, self._read_rows(X), wanted.ravel())
        found = found if wanted.ndim else found[:, 0]
        return found if self.n_outputs_ > 1 else found[..., 0]

    def _packed(self, **packed: Any) -> dict[str, Any]:
        if (members := vars(self).get("_members_")) is None:
            return super()._packed()
        trees = self._trees_
        if isinstance(members, Members) and is_bulky(trees, vars(self)):
            members = packed_members(trees, members, self._draws_of)
        packed = super()._packed(_members_=members)
        # The last resort, since loading must then unpack the members.
        gains_much = trees.inner is None and bytes_in(trees.values) > bytes_in(members)
        if gains_much and is_bulky(trees, vars(self) | packed):
            toggled = toggle_means(trees, cast(Members, self._members))
            packed |= {
                "_trees_": packed_trees(toggled),
                "_values_checksum_": _values_checksum(trees),
            }
        return packed

    def _unpack(self) -> None:
        super()._unpack()
        if (expected := self.__dict__.pop("_values_checksum_", None)) is not None:
            self._check_state()
            self._trees_ = toggle_means(self._trees_, cast(Members, self._members))
            require(_values_checksum(self._trees_) == expected, "the values match their checksum")

    def _check_state(self) -> None:
        super()._check_state()
        if not isinstance(self._members_, PackedMembers | None):
            self._require_members(self._members_)

    def _require_members(self, members: Members) -> None:
        require(type(members) is Members, "the members are fastml's")
        counts, rows, targets, weights = members
        require_array("the leaves' counts", counts, COUNTS, len(self._trees_.sizes))
        require_array("the members", rows, COUNTS, int(counts.sum()))
        require_array("the targets", targets, np.float64, None, self.n_outputs_)
        require_indices("the members", rows, 0, len(targets))
        require_array("their weights", weights, np.float64, len(weights) and len(targets))
        is_positive = not len(weights) or (np.isfinite(weights).all() and weights[rows].all())
        require(is_positive and (weights >= 0).all(), "members have weight")


def _values_checksum(trees: Any) -> int:
    return checksum(trees.values.view(np.int64))


class RandomForestRegressor(ForestRegressor):
    """A random forest of regression trees with exact splits, which also predicts quantiles.

    X may have missing values and categorical columns, or be sparse. y may have several columns.

    Parameters
    ----------
    max_features : int, float, {"sqrt", "log2"} or None, default=1.0
        How many features to draw for each node; all by default.
    store_targets : bool, default=True
        Whether to keep the training targets in leaves that hold different ones, which
        `predict_quantiles` needs. With very large leaves they are most of the model's size.
    n_estimators, bootstrap, max_samples : see `RandomForestClassifier`
        The trees, and what each sees.
    oob_score, n_jobs, random_state, verbose, warm_start : see `RandomForestClassifier`
        How the fit runs. The out-of-bag score is R squared.
    criterion, monotonic_cst, categorical_features : see `DecisionTreeRegressor`
        What splits reduce, and which are allowed.
    min_samples_split, min_samples_leaf, min_weight_fraction_leaf : see `DecisionTreeRegressor`
        How small nodes may be.
    max_depth, max_leaf_nodes, min_impurity_decrease, ccp_alpha : see `DecisionTreeRegressor`
        How large each tree may be.

    Attributes
    ----------
    estimators_ : tuple of DecisionTreeRegressor
        The trees.
    oob_score_, oob_prediction_ : float and ndarray
        With `oob_score`: the score, and each training row's out-of-bag prediction.
    estimators_samples_, feature_importances_, categories_ : see `RandomForestClassifier`
        The rows that each tree drew, and what was learnt of the columns.

    Examples
    --------
    >>> from fastml.ensemble import RandomForestRegressor
    >>> X, y = [[0]] * 50 + [[1]] * 50, [1, 2] * 25 + [10, 20] * 25
    >>> model = RandomForestRegressor(random_state=0).fit(X, y)
    >>> model.predict_quantiles([[0], [1]], [0.1, 0.9]).tolist()
    [[1.0, 2.0], [10.0, 20.0]]
    """

    splitter = "best"

    def __init__(
        self,
        n_estimators: int = 100,
        *,
        criterion: str = "squared_error",
        max_depth: int | None = None,
        min_samples_split: float = 2,
        min_samples_leaf: float = 1,
        min_weight_fraction_leaf: float = 0.0,
        max_features: float | str | None = 1.0,
        max_leaf_nodes: int | None = None,
        min_impurity_decrease: float = 0.0,
        bootstrap: bool = True,
        oob_score: Any = False,
        n_jobs: int | None = None,
        random_state: Any = None,
        verbose: int = 0,
        warm_start: bool = False,
        ccp_alpha: float = 0.0,
        max_samples: float | None = None,
        monotonic_cst: Any = None,
        categorical_features: Any = "from_dtype",
        store_targets: bool = True,
    ) -> None:
        self.n_estimators = n_estimators
        self.criterion = criterion
        self.max_depth = max_depth
        self.min_samples_split = min_samples_split
        self.min_samples_leaf = min_samples_leaf
        self.min_weight_fraction_leaf = min_weight_fraction_leaf
        self.max_features = max_features
        self.max_leaf_nodes = max_leaf_nodes
        self.min_impurity_decrease = min_impurity_decrease
        self.bootstrap = bootstrap
        self.oob_score = oob_score
        self.n_jobs = n_jobs
        self.random_state = random_state
        self.verbose = verbose
        self.warm_start = warm_start
        self.ccp_alpha = ccp_alpha
        self.max_samples = max_samples
        self.monotonic_cst = monotonic_cst
        self.categorical_features = categorical_features
        self.store_targets = store_targets


class ExtraTreesRegressor(ForestRegressor):
    """A forest of regression trees that try one random threshold for each feature drawn.

    Its attributes are those of `RandomForestRegressor`.

    Parameters
    ----------
    bootstrap : bool, default=False
        Whether each tree sees a sample drawn with replacement, or all rows.
    n_estimators, max_features, max_samples, store_targets : see `RandomForestRegressor`
        The trees, and what each sees.
    oob_score, n_jobs, random_state, verbose, warm_start : see `RandomForestRegressor`
        How the fit runs.
    criterion, monotonic_cst, categorical_features : see `DecisionTreeRegressor`
        What splits reduce, and which are allowed.
    min_samples_split, min_samples_leaf, min_weight_fraction_leaf : see `DecisionTreeRegressor`
        How small nodes may be.
    max_depth, max_leaf_nodes, min_impurity_decrease, ccp_alpha : see `DecisionTreeRegressor`
        How large each tree may be.

    Examples
    --------
    >>> from fastml.ensemble import ExtraTreesRegressor
    >>> ExtraTreesRegressor(random_state=0).fit([[0], [1]], [0, 10]).predict([[1]]).tolist()
    [10.0]
    """

    splitter = "random"

    def __init__(
        self,
        n_estimators: int = 100,
        *,
        criterion: str = "squared_error",
        max_depth: int | None = None,
        min_samples_split: float = 2,
        min_samples_leaf: float = 1,
        min_weight_fraction_leaf: float = 0.0,
        max_features: float | str | None = 1.0,
        max_leaf_nodes: int | None = None,
        min_impurity_decrease: float = 0.0,
        bootstrap: bool = False,
        oob_score: Any = False,
        n_jobs: int | None = None,
        random_state: Any = None,
        verbose: int = 0,
        warm_start: bool = False,
        ccp_alpha: float = 0.0,
        max_samples: float | None = None,
        monotonic_cst: Any = None,
        categorical_features: Any = "from_dtype",
        store_targets: bool = True,
    ) -> None:
        self.n_estimators = n_estimators
        self.criterion = criterion
        self.max_depth = max_depth
        self.min_samples_split = min_samples_split
        self.min_samples_leaf = min_samples_leaf
        self.min_weight_fraction_leaf = min_weight_fraction_leaf
        self.max_features = max_features
        self.max_leaf_nodes = max_leaf_nodes
        self.min_impurity_decrease = min_impurity_decrease
        self.bootstrap = bootstrap
        self.oob_score = oob_score
        self.n_jobs = n_jobs
        self.random_state = random_state
        self.verbose = verbose
        self.warm_start = warm_start
        self.ccp_alpha = ccp_alpha
        self.max_samples = max_samples
        self.monotonic_cst = monotonic_cst
        self.categorical_features = categorical_features
        self.store_targets = store_targets
