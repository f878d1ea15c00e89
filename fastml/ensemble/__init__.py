"""Ensembles of trees: forests and boosting."""

from fastml.ensemble._adaboost import AdaBoostClassifier, AdaBoostRegressor
from fastml.ensemble._classifiers import ExtraTreesClassifier, RandomForestClassifier
from fastml.ensemble._regressors import ExtraTreesRegressor, RandomForestRegressor

__all__ = [
    "AdaBoostClassifier",
    "AdaBoostRegressor",
    "ExtraTreesClassifier",
    "ExtraTreesRegressor",
    "RandomForestClassifier",
    "RandomForestRegressor",
]
