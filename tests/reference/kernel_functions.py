"""Kernel functions and the SVM's optimality conditions, straight from their definitions."""

from itertools import combinations

import numpy as np
from scipy import sparse


def dense(matrix):
    return np.asarray(matrix.toarray() if sparse.issparse(matrix) else matrix, np.float64)


def kernel_matrix(X, Y, name, gamma=1.0, degree=3, coef0=0.0):
    X, Y = dense(X), dense(Y)
    if name == "rbf":
        return np.exp(-gamma * np.array([((Y - x) ** 2).sum(axis=1) for x in X]))
    base = gamma * X @ Y.T + coef0
    return {"linear": X @ Y.T, "poly": base**degree, "sigmoid": np.tanh(base)}[name]


def pair_machines(model, y):
    """Yield the rows, targets, weights and intercept of each of an SVC's machines."""
    coefficients = np.zeros((len(model.classes_) - 1, len(y)))
    coefficients[:, model.support_] = dense(model.dual_coef_)
    sign = -1 if len(model.classes_) == 2 else 1
    pairs = combinations(enumerate(model.classes_), 2)
    for ((i, first), (j, second)), intercept in zip(pairs, model.intercept_, strict=True):
        rows = np.flatnonzero((y == first) | (y == second))
        weights = np.where(y == first, coefficients[j - 1], coefficients[i])[rows]
        yield rows, np.where(y[rows] == first, sign, -sign), weights, intercept


def lone_weights(model, n_rows):
    weights = np.zeros(n_rows)
    weights[model.support_] = dense(model.dual_coef_)[0]
    return weights


def dual_objective(K, targets, weights, epsilon=0.0):
    return targets @ weights - epsilon * abs(weights).sum() - weights @ K @ weights / 2


def slope_range(K, targets, weights, low, high, epsilon=0.0):
    """Return the objective's greatest slope as a weight grows, and its least as one shrinks.

    At the optimum the first is at most the second, and the intercept lies between them.
    """
    assert (low <= weights).all()
    assert (weights <= high).all()
    residuals = targets - K @ weights
    rises = residuals - epsilon * np.where(weights >= 0, 1, -1)
    falls = residuals - epsilon * np.where(weights > 0, 1, -1)
    return rises[weights < high].max(initial=-np.inf), falls[weights > low].min(initial=np.inf)
