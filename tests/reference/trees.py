"""Impurities by their definitions, and the best split by trying every one."""

from itertools import combinations

import numpy as np
from scipy.special import xlogy


def loss(criterion, y, weights):
    """Return impurity times weight, averaged over the columns of y."""
    return np.mean([_loss(criterion, column, weights) for column in y.reshape(len(y), -1).T])


def _loss(criterion, y, weights):
    total = weights.sum()
    if criterion in ("gini", "entropy"):
        shares = np.bincount(y, weights) / total
        return total * (
            1 - shares @ shares if criterion == "gini" else -xlogy(shares, shares).sum() / np.log(2)
        )
    if criterion == "absolute_error":
        order = y.argsort()
        median = y[order][weights[order].cumsum().searchsorted(total / 2)]
        return weights @ abs(y - median)
    mean = weights @ y / total
    if criterion == "poisson":
        return weights @ xlogy(y, y / mean) if mean > 0 else np.inf
    return weights @ (y - mean) ** 2


def sides(column, is_categorical):
    """Yield the rows on the left of every split of one column."""
    is_missing = np.isnan(column)
    if is_categorical:
        column = np.where(is_missing, -1, column)
        levels = np.unique(column)
        for size in range(1, len(levels)):
            yield from (np.isin(column, subset) for subset in combinations(levels[1:], size))
        return
    for value in np.unique(column[~is_missing]):
        yield column <= value
        if is_missing.any():
            yield (column <= value) | is_missing


def best_gain(criterion, X, y, weights, min_leaf=1, min_weight=0, categorical=(), allows=None):
    """Return the most that any allowed split lowers the loss, or -inf if there is none."""
    least = np.inf
    for feature, column in enumerate(X.T):
        for left in sides(column, feature in categorical):
            parts = left, ~left
            if any(part.sum() < min_leaf or weights[part].sum() < min_weight for part in parts):
                continue
            if allows is None or allows(feature, left):
                least = min(least, sum(loss(criterion, y[part], weights[part]) for part in parts))
    return loss(criterion, y, weights) - least
