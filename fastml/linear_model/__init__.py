"""Linear models, on one set of losses, penalties and solvers."""

# The bases of the linear models of other families.
from fastml.linear_model._base import SPIKE_ADVICE as SPIKE_ADVICE
from fastml.linear_model._base import LinearClassifier as LinearClassifier
from fastml.linear_model._base import LinearRegressor as LinearRegressor
from fastml.linear_model._base import SparseCoefMixin as SparseCoefMixin
from fastml.linear_model._lasso import ElasticNet, Lasso
from fastml.linear_model._lasso_cv import LassoCV
from fastml.linear_model._lasso_path import lasso_path
from fastml.linear_model._least_squares import LinearRegression, Ridge, RidgeClassifier
from fastml.linear_model._logistic import LogisticRegression
from fastml.linear_model._ordered import OrdinalRegression, PairwiseRanker
from fastml.linear_model._poisson import PoissonRegressor
from fastml.linear_model._ridge_cv import RidgeCV
from fastml.linear_model._robust import ChebyshevRegressor, HuberRegressor, QuantileRegressor
from fastml.linear_model._sgd_classifier import Perceptron, SGDClassifier
from fastml.linear_model._sgd_regressor import SGDRegressor

__all__ = [
    "ChebyshevRegressor",
    "ElasticNet",
    "HuberRegressor",
    "Lasso",
    "LassoCV",
    "LinearRegression",
    "LogisticRegression",
    "OrdinalRegression",
    "PairwiseRanker",
    "Perceptron",
    "PoissonRegressor",
    "QuantileRegressor",
    "Ridge",
    "RidgeCV",
    "RidgeClassifier",
    "SGDClassifier",
    "SGDRegressor",
    "lasso_path",
]
