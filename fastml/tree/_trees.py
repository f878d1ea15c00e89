"""The single trees."""

from typing import Any

import numpy as np

from fastml._protocol.ecosystem import Tags
from fastml._protocol.parameters import one_of
from fastml._protocol.targets import check_labels
from fastml._protocol.trees import CLASSIFIER_RULES, REGRESSOR_RULES, UNCONSTRAINED_RULES
from fastml.tree._model import TreeClassifierModel, TreeRegressorModel
from fastml.tree._single import BaseDecisionTree

_SPLITTER = {"splitter": one_of("best", "random")}


class DecisionTreeClassifier(TreeClassifierModel, BaseDecisionTree):
    """A classification tree whose every split is the best there is, grown on all cores.

    X may have missing values and categorical columns, or be sparse. y may have several columns.

    Parameters
    ----------
    criterion : {"gini", "entropy", "log_loss"}, default="gini"
        The impurity that splits reduce. The last two are the same.
    splitter : {"best", "random"}, default="best"
        Whether to try every threshold of a feature, or one drawn at random.
    max_depth : int, default=None
        The most splits between the root and a leaf.
    min_samples_split : int or float, default=2
        The fewest rows in a node that is split. A float is a fraction of all rows.
    min_samples_leaf : int or float, default=1
        The fewest rows in a leaf. A float is a fraction of all rows.
    min_weight_fraction_leaf : float, default=0.0
        The least share of the total weight in a leaf.
    max_features : int, float or {"sqrt", "log2"}, default=None
        How many features to draw for each node; all by default. More are drawn while those so far
        are constant in the node.
    random_state : int, RandomState or Generator, default=None
        Seeds the order in which each node tries features, which also settles ties.
    max_leaf_nodes : int, default=None
        Grow to at most this many leaves, always making the best waiting split.
    min_impurity_decrease : float, default=0.0
        The least that a split must lower the weighted mean impurity of the tree's leaves.
    class_weight : dict, list of dicts or "balanced", default=None
        Multiplies each row's weight by that of its class. A list has a dict for each output.
    ccp_alpha : float, default=0.0
        Prune to the least impurity plus this much for each leaf.
    monotonic_cst : array of int, default=None
        For each feature 1, -1 or 0: whether the second of two classes may only grow more likely
        with it, only less, or either.
    categorical_features : array, "from_dtype" or None, default="from_dtype"
        Columns to split on subsets of their values, as names, numbers or a mask. A frame's
        categorical and text columns are included too, unless this is None.

    Attributes
    ----------
    tree_ : Tree
        The nodes, in scikit-learn's arrays: `children_left`, `feature`, `threshold`, `value`...
    classes_, n_classes_ : ndarray and int, or one of each for every output
        The sorted labels, and how many they are.
    feature_importances_ : ndarray of shape (n_features,)
        Each feature's share of the fall in impurity.
    categories_ : list or None
        The levels of each categorical column, and None for the others.
    is_categorical_ : ndarray of bool or None
        Which columns are split on subsets. Ordered categories are split by their order instead.
    max_features_, n_outputs_, n_features_in_ : int
        The features drawn for a node, and the columns of y and of X.

    Examples
    --------
    >>> from fastml.tree import DecisionTreeClassifier
    >>> model = DecisionTreeClassifier().fit([[0], [1], [4], [5]], ["low", "low", "high", "high"])
    >>> model.predict([[2], [3]]).tolist()
    ['low', 'high']
    """

    _rules = CLASSIFIER_RULES | _SPLITTER

    def __init__(
        self,
        *,
        criterion: str = "gini",
        splitter: str = "best",
        max_depth: int | None = None,
        min_samples_split: float = 2,
        min_samples_leaf: float = 1,
        min_weight_fraction_leaf: float = 0.0,
        max_features: float | str | None = None,
        random_state: Any = None,
        max_leaf_nodes: int | None = None,
        min_impurity_decrease: float = 0.0,
        class_weight: Any = None,
        ccp_alpha: float = 0.0,
        monotonic_cst: Any = None,
        categorical_features: Any = "from_dtype",
    ) -> None:
        self.criterion = criterion
        self.splitter = splitter
        self.max_depth = max_depth
        self.min_samples_split = min_samples_split
        self.min_samples_leaf = min_samples_leaf
        self.min_weight_fraction_leaf = min_weight_fraction_leaf
        self.max_features = max_features
        self.random_state = random_state
        self.max_leaf_nodes = max_leaf_nodes
        self.min_impurity_decrease = min_impurity_decrease
        self.class_weight = class_weight
        self.ccp_alpha = ccp_alpha
        self.monotonic_cst = monotonic_cst
        self.categorical_features = categorical_features

    def predict(self, X: Any, check_input: bool = True) -> np.ndarray:
        """Return the weightiest class in the leaf that each row of X reaches."""
        return super().predict(X)

    def predict_proba(self, X: Any, check_input: bool = True) -> Any:
        """Return the classes' shares of each row's leaf; a list of them for several outputs."""
        return super().predict_proba(X)


class DecisionTreeRegressor(TreeRegressorModel, BaseDecisionTree):
    """A regression tree whose every split is the best there is, grown on all cores.

    X may have missing values and categorical columns, or be sparse. y may have several columns.

    Parameters
    ----------
    criterion : {"squared_error", "absolute_error", "poisson"}, default="squared_error"
        The loss that splits reduce. Leaves hold medians for the absolute error, and else means.
    monotonic_cst : array of int, default=None
        For each feature 1, -1 or 0: whether predictions may only rise with it, only fall, or
        do either.
    splitter, max_features, random_state, categorical_features : see `DecisionTreeClassifier`
        Which splits are tried.
    min_samples_split, min_samples_leaf, min_weight_fraction_leaf : see `DecisionTreeClassifier`
        How small nodes may be.
    max_depth, max_leaf_nodes, min_impurity_decrease, ccp_alpha : see `DecisionTreeClassifier`
        How large the tree may be.

    Attributes
    ----------
    tree_, feature_importances_, categories_, is_categorical_ : see `DecisionTreeClassifier`
        The nodes, and what was learnt of the columns.

    Examples
    --------
    >>> from fastml.tree import DecisionTreeRegressor
    >>> model = DecisionTreeRegressor(max_depth=1).fit([[0], [1], [4], [5]], [1, 2, 8, 10])
    >>> model.predict([[2], [3]]).tolist()
    [1.5, 9.0]
    """

    _rules = REGRESSOR_RULES | _SPLITTER

    def __init__(
        self,
        *,
        criterion: str = "squared_error",
        splitter: str = "best",
        max_depth: int | None = None,
        min_samples_split: float = 2,
        min_samples_leaf: float = 1,
        min_weight_fraction_leaf: float = 0.0,
        max_features: float | str | None = None,
        random_state: Any = None,
        max_leaf_nodes: int | None = None,
        min_impurity_decrease: float = 0.0,
        ccp_alpha: float = 0.0,
        monotonic_cst: Any = None,
        categorical_features: Any = "from_dtype",
    ) -> None:
        self.criterion = criterion
        self.splitter = splitter
        self.max_depth = max_depth
        self.min_samples_split = min_samples_split
        self.min_samples_leaf = min_samples_leaf
        self.min_weight_fraction_leaf = min_weight_fraction_leaf
        self.max_features = max_features
        self.random_state = random_state
        self.max_leaf_nodes = max_leaf_nodes
        self.min_impurity_decrease = min_impurity_decrease
        self.ccp_alpha = ccp_alpha
        self.monotonic_cst = monotonic_cst
        self.categorical_features = categorical_features

    def predict(self, X: Any, check_input: bool = True) -> np.ndarray:
        """Return the value of the leaf that each row of X reaches."""
        return super().predict(X)


class ObliqueTreeClassifier(TreeClassifierModel, BaseDecisionTree):
    """A classification tree whose splits may lie along a linear combination of features.

    Each node tries Fisher's discriminant direction of its rows beside the single features, and
    takes it if it is better. It combines up to 32 numeric features that the node has no missing
    values of, and one for every four rows at most. X is dense and y has one column.

    Parameters
    ----------
    criterion, class_weight : see `DecisionTreeClassifier`
        What splits reduce.
    max_features, random_state, categorical_features : see `DecisionTreeClassifier`
        Which splits are tried. A direction combines only features drawn for its node.
    min_samples_split, min_samples_leaf, min_weight_fraction_leaf : see `DecisionTreeClassifier`
        How small nodes may be.
    max_depth, max_leaf_nodes, min_impurity_decrease, ccp_alpha : see `DecisionTreeClassifier`
        How large the tree may be.

    Attributes
    ----------
    tree_ : Tree
        The nodes. An oblique split has the feature -1, and `tree_.plane(node)` gives its terms.
    feature_importances_ : ndarray of shape (n_features,)
        Each feature's share of the fall in impurity. An oblique split's terms share it evenly.
    classes_, categories_, is_categorical_ : see `DecisionTreeClassifier`
        The labels, and what was learnt of the columns.

    Examples
    --------
    >>> import numpy as np
    >>> from fastml.tree import ObliqueTreeClassifier
    >>> X = np.array([[i, i + step] for i in range(20) for step in (-1, 1)])
    >>> ObliqueTreeClassifier().fit(X, X[:, 1] > X[:, 0]).get_n_leaves()
    2
    """

    _rules = UNCONSTRAINED_RULES
    _is_oblique, splitter, monotonic_cst = True, "best", None

    def __init__(
        self,
        *,
        criterion: str = "gini",
        max_depth: int | None = None,
        min_samples_split: float = 2,
        min_samples_leaf: float = 1,
        min_weight_fraction_leaf: float = 0.0,
        max_features: float | str | None = None,
        random_state: Any = None,
        max_leaf_nodes: int | None = None,
        min_impurity_decrease: float = 0.0,
        class_weight: Any = None,
        ccp_alpha: float = 0.0,
        categorical_features: Any = "from_dtype",
    ) -> None:
        self.criterion = criterion
        self.max_depth = max_depth
        self.min_samples_split = min_samples_split
        self.min_samples_leaf = min_samples_leaf
        self.min_weight_fraction_leaf = min_weight_fraction_leaf
        self.max_features = max_features
        self.random_state = random_state
        self.max_leaf_nodes = max_leaf_nodes
        self.min_impurity_decrease = min_impurity_decrease
        self.class_weight = class_weight
        self.ccp_alpha = ccp_alpha
        self.categorical_features = categorical_features

    def _read_y(self, y: Any, n_rows: int, *, reset: bool) -> np.ndarray:
        classes, codes = check_labels(y, n_rows)  # refuses several outputs
        return super()._read_y(classes[codes], n_rows, reset=reset)

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.target_tags.multi_output = False
        return tags
