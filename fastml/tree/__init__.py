"""Decision trees with exact splits, and ways to show them."""

from fastml.tree._export import export_graphviz, export_text
from fastml.tree._model import TreeClassifierModel as TreeClassifierModel
from fastml.tree._model import TreeModel as TreeModel
from fastml.tree._model import TreeRegressorModel as TreeRegressorModel
from fastml.tree._plot import plot_tree
from fastml.tree._single import BaseDecisionTree as BaseDecisionTree
from fastml.tree._trees import DecisionTreeClassifier, DecisionTreeRegressor, ObliqueTreeClassifier

__all__ = [
    "DecisionTreeClassifier",
    "DecisionTreeRegressor",
    "ObliqueTreeClassifier",
    "export_graphviz",
    "export_text",
    "plot_tree",
]
