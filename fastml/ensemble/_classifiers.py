"""Forests of classification trees."""

from typing import Any

import numpy as np

from fastml._protocol.parameters import one_of
from fastml._protocol.trees import CLASSIFIER_RULES, accuracy_score
from fastml.ensemble._forest import FOREST_RULES, Forest
from fastml.tree import DecisionTreeClassifier, TreeClassifierModel, TreeModel


class ForestClassifier(TreeClassifierModel, Forest):
    """A forest that averages its leaves' shares of the classes."""

    _tree_type = DecisionTreeClassifier
    _rules = CLASSIFIER_RULES | FOREST_RULES
    _rules["class_weight"] |= one_of("balanced_subsample")

    @property
    def _balances_draws(self) -> bool:
        return self.bootstrap and self.class_weight == "balanced_subsample"

    def _check_known(self, y: np.ndarray) -> None:
        if y.min() < 0:
            raise ValueError(
                "y has classes that the trees already grown do not know. Fit anew, without "
                "warm_start."
            )

    def _weigh(self, y: np.ndarray, sample_weight: Any) -> np.ndarray | None:
        kind = TreeModel if self._balances_draws else TreeClassifierModel
        return kind._weigh(self, y, sample_weight)

    def _weigh_draws(self, y: np.ndarray, counts: np.ndarray) -> np.ndarray:
        return (
            np.array([self._balanced(y, own) for own in counts]) if self._balances_draws else counts
        )

    def _keep_out_of_bag(self, means: np.ndarray) -> tuple[np.ndarray, Any]:
        outputs = self._by_output(means)
        stacked = np.zeros((len(means), max(self._widths), len(outputs)))
        for output, shares in enumerate(outputs):
            stacked[:, : shares.shape[1], output] = shares
        self.oob_decision_function_ = stacked if len(outputs) > 1 else means
        return stacked.argmax(axis=1), accuracy_score if len(outputs) == 1 else _all_right

    def _tree_state(self) -> dict[str, Any]:
        places = [np.arange(width, dtype=np.float64) for width in self._widths]
        classes = places if len(places) > 1 else places[0]
        return super()._tree_state() | {"classes_": classes, "n_classes_": self.n_classes_}


def _all_right(y: np.ndarray, said: np.ndarray) -> float:
    return float((y == said).all(axis=1).mean())


class RandomForestClassifier(ForestClassifier):
    """A random forest of classification trees with exact splits.

    X may have missing values and categorical columns, or be sparse. y may have several columns.

    Parameters
    ----------
    n_estimators : int, default=100
        The number of trees.
    max_features : int, float, {"sqrt", "log2"} or None, default="sqrt"
        How many features to draw for each node.
    bootstrap : bool, default=True
        Whether each tree sees a sample drawn with replacement, or all rows.
    max_samples : int or float, default=None
        The size of that sample; as many as there are rows by default. A float is a fraction of
        their total weight.
    oob_score : bool or callable, default=False
        Whether to score each row by the trees that did not draw it, or a function
        `score(y, predicted)` to do it with. Labels reach it as places in `classes_`.
    class_weight : dict, list of dicts, "balanced" or "balanced_subsample", default=None
        Multiplies each row's weight by that of its class. The last balances each tree's sample.
    n_jobs : int, default=None
        The threads to use; all by default. Results do not depend on it.
    random_state : int, RandomState or Generator, default=None
        Seeds the samples of rows and features.
    verbose : int, default=0
        Whether to show a progress bar.
    warm_start : bool, default=False
        Whether `fit` keeps the trees it has, and adds more up to `n_estimators`.
    criterion, monotonic_cst, categorical_features : see `DecisionTreeClassifier`
        What splits reduce, and which are allowed.
    min_samples_split, min_samples_leaf, min_weight_fraction_leaf : see `DecisionTreeClassifier`
        How small nodes may be.
    max_depth, max_leaf_nodes, min_impurity_decrease, ccp_alpha : see `DecisionTreeClassifier`
        How large each tree may be.

    Attributes
    ----------
    estimators_ : tuple of DecisionTreeClassifier
        The trees. They predict places in `classes_`.
    estimators_samples_ : list of ndarray
        The rows that each tree drew.
    classes_, n_classes_ : ndarray and int, or one of each for every output
        The sorted labels, and how many they are.
    feature_importances_ : ndarray of shape (n_features,)
        Each feature's share of the fall in impurity.
    oob_score_, oob_decision_function_ : float and ndarray of shape (n_samples, n_classes)
        With `oob_score`: the score, and each training row's out-of-bag probabilities.
    categories_, is_categorical_ : see `DecisionTreeClassifier`
        What was learnt of the columns.

    Examples
    --------
    >>> from fastml.ensemble import RandomForestClassifier
    >>> X, y = [[0], [1], [2], [7], [8], [9]], ["low"] * 3 + ["high"] * 3
    >>> RandomForestClassifier(random_state=0).fit(X, y).predict([[1.5], [7.5]]).tolist()
    ['low', 'high']
    """

    splitter = "best"

    def __init__(
        self,
        n_estimators: int = 100,
        *,
        criterion: str = "gini",
        max_depth: int | None = None,
        min_samples_split: float = 2,
        min_samples_leaf: float = 1,
        min_weight_fraction_leaf: float = 0.0,
        max_features: float | str | None = "sqrt",
        max_leaf_nodes: int | None = None,
        min_impurity_decrease: float = 0.0,
        bootstrap: bool = True,
        oob_score: Any = False,
        n_jobs: int | None = None,
        random_state: Any = None,
        verbose: int = 0,
        warm_start: bool = False,
        class_weight: Any = None,
        ccp_alpha: float = 0.0,
        max_samples: float | None = None,
        monotonic_cst: Any = None,
        categorical_features: Any = "from_dtype",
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
        self.class_weight = class_weight
        self.ccp_alpha = ccp_alpha
        self.max_samples = max_samples
        self.monotonic_cst = monotonic_cst
        self.categorical_features = categorical_features


class ExtraTreesClassifier(ForestClassifier):
    """A forest of classification trees that try one random threshold for each feature drawn.

    Its attributes are those of `RandomForestClassifier`.

    Parameters
    ----------
    bootstrap : bool, default=False
        Whether each tree sees a sample drawn with replacement, or all rows.
    n_estimators, max_features, max_samples, class_weight : see `RandomForestClassifier`
        The trees, and what each sees.
    oob_score, n_jobs, random_state, verbose, warm_start : see `RandomForestClassifier`
        How the fit runs.
    criterion, monotonic_cst, categorical_features : see `DecisionTreeClassifier`
        What splits reduce, and which are allowed.
    min_samples_split, min_samples_leaf, min_weight_fraction_leaf : see `DecisionTreeClassifier`
        How small nodes may be.
    max_depth, max_leaf_nodes, min_impurity_decrease, ccp_alpha : see `DecisionTreeClassifier`
        How large each tree may be.

    Examples
    --------
    >>> from fastml.ensemble import ExtraTreesClassifier
    >>> ExtraTreesClassifier(random_state=0).fit([[0], [9]], ["a", "b"]).predict([[1]]).tolist()
    ['a']
    """

    splitter = "random"

    def __init__(
        self,
        n_estimators: int = 100,
        *,
        criterion: str = "gini",
        max_depth: int | None = None,
        min_samples_split: float = 2,
        min_samples_leaf: float = 1,
        min_weight_fraction_leaf: float = 0.0,
        max_features: float | str | None = "sqrt",
        max_leaf_nodes: int | None = None,
        min_impurity_decrease: float = 0.0,
        bootstrap: bool = False,
        oob_score: Any = False,
        n_jobs: int | None = None,
        random_state: Any = None,
        verbose: int = 0,
        warm_start: bool = False,
        class_weight: Any = None,
        ccp_alpha: float = 0.0,
        max_samples: float | None = None,
        monotonic_cst: Any = None,
        categorical_features: Any = "from_dtype",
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
        self.class_weight = class_weight
        self.ccp_alpha = ccp_alpha
        self.max_samples = max_samples
        self.monotonic_cst = monotonic_cst
        self.categorical_features = categorical_features
