"""What all single trees share."""

from typing import Any, ClassVar, Self

import numpy as np

from fastml._algorithms.tree.grow import Grower
from fastml._algorithms.tree.nodes import compress, importances, normalised
from fastml._algorithms.tree.paths import path_parts
from fastml._algorithms.tree.predict import leaf_nodes, leaf_numbers
from fastml._algorithms.tree.pruning import pruning_path, useless_for_labels, useless_for_targets
from fastml._algorithms.tree.store import Trees
from fastml._algorithms.tree.structure import Tree
from fastml._protocol.ecosystem import Bunch, clone, is_classifier
from fastml._protocol.estimator import fitted, fitting
from fastml._protocol.parameters import draw_seed
from fastml._protocol.sparse import as_graph
from fastml._protocol.state import require
from fastml._protocol.trees import UNUSED
from fastml.tree._model import TreeModel


class BaseDecisionTree(TreeModel):
    """A single tree. Its methods take scikit-learn's `check_input`, and check regardless."""

    __metadata_request__fit: ClassVar = {"check_input": UNUSED}
    __metadata_request__predict: ClassVar = {"check_input": UNUSED}
    __metadata_request__predict_proba: ClassVar = {"check_input": UNUSED}

    @property
    def _trees(self) -> Trees:
        return self.tree_.stored

    @fitting
    def fit(self, X: Any, y: Any, sample_weight: Any = None, check_input: bool = True) -> Self:
        """Grow the tree. A row of weight 0 is left out."""
        grower, y = self._prepare(self._read_rows(X, reset=True, order=None), y)
        weights = self._weigh(y, sample_weight)
        self.tree_: Tree = _grown(grower, weights, draw_seed(self.random_state))
        return self

    def _prepare(self, X: Any, y: Any) -> tuple[Grower, np.ndarray]:
        """Learn all but the tree from a checked X and from y; return what grows it, and y."""
        y = self._read_y(y, X.shape[0], reset=True)
        problem = self._pose(X, y)
        self.max_features_ = problem.settings.max_features
        return Grower(problem, is_alone=True), y

    def _regrown(self, grower: Grower, weights: np.ndarray | None, seed: int) -> Self:
        """Return a fitted copy of this prepared estimator, for a round of boosting."""
        model: Any = type(self)()
        vars(model).update(vars(self), random_state=seed, tree_=_grown(grower, weights, seed))
        return model

    @fitted
    def apply(self, X: Any, check_input: bool = True) -> np.ndarray:
        """Return the node number of the leaf that each row of X reaches."""
        return leaf_nodes(self._trees, self._read_rows(X))[0]

    @fitted
    def decision_path(self, X: Any, check_input: bool = True) -> Any:
        """Return a sparse matrix with a 1 for each node that each row of X passes through."""
        return as_graph(*path_parts(self._trees, leaf_numbers(self._trees, self._read_rows(X))[0]))

    @fitted
    def get_depth(self) -> int:
        """Return the most splits between the root and a leaf."""
        return self.tree_.max_depth

    @fitted
    def get_n_leaves(self) -> int:
        """Return the number of leaves."""
        return self.tree_.n_leaves

    @property
    @fitted
    def feature_importances_(self) -> np.ndarray:
        """Each feature's share of the fall in impurity."""
        return normalised(importances(self._trees, self.tree_.nodes))

    def cost_complexity_pruning_path(self, X: Any, y: Any, sample_weight: Any = None) -> Bunch:
        """Grow an unpruned tree, and return where `ccp_alpha` changes it.

        The result holds those `ccp_alphas`, from 0, and the leaves' total `impurities` at each.
        """
        whole = clone(self).set_params(ccp_alpha=0.0).fit(X, y, sample_weight)
        alphas, impurities = pruning_path(whole.tree_.nodes, whole.n_features_in_)
        return Bunch(ccp_alphas=alphas, impurities=impurities)

    @fitted
    def prune(self, X_valid: Any, y_valid: Any, sample_weight: Any = None) -> Self:
        """Remove, from the bottom up, each split whose removal does not raise the validation error.

        The error counts wrong labels, weighted as in `fit`, or sums the regressor's criterion. A
        new leaf predicts from its training rows. The tree changes in place, and is returned.
        """
        leaves, nodes, trees = self.apply(X_valid), self.tree_.nodes, self._trees
        y = self._read_y(y_valid, len(leaves), reset=False)
        if is_classifier(self) and (y < 0).all():
            raise ValueError(f"y_valid holds none of the classes seen in fit: {self.classes_}.")
        weights = self._weigh(np.maximum(y, 0) if is_classifier(self) else y, sample_weight)
        weights = np.ones(len(y)) if weights is None else weights
        if is_classifier(self):
            is_cut = useless_for_labels(nodes, trees.widths, leaves, y, weights)
        else:
            is_cut = useless_for_targets(nodes, trees.criterion, leaves, y, weights)
        self.tree_ = Tree(compress(nodes, trees, is_cut))
        return self

    def _check_state(self) -> None:
        require(type(self.tree_) is Tree, "tree_ is fastml's")
        super()._check_state()
        require(len(self._trees) == 1, "tree_ is one tree")


def _grown(grower: Grower, weights: np.ndarray | None, seed: int) -> Tree:
    return Tree(grower.grow(grower.problem.arranged(weights)[None], np.array([seed]))[0])
