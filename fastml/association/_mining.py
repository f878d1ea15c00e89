"""The two steps of market basket analysis."""

from numbers import Integral
from typing import Any

from fastml._algorithms.association.mining import least_count, mine_itemsets, mine_rules
from fastml._protocol.estimator import with_jobs
from fastml._protocol.parameters import NONE, integer, real
from fastml.association._baskets import check_baskets
from fastml.association._results import Itemsets, Rules


def frequent_itemsets(
    baskets: Any,
    min_support: float = 0.5,
    *,
    max_length: int | None = None,
    n_jobs: int | None = None,
) -> Itemsets:
    """Find every set of items that enough baskets hold.

    Parameters
    ----------
    baskets : sparse matrix, boolean frame or array, or iterable of lists of items
        A table has a row for each basket and a column for each item. Items are named by a frame's
        columns, and numbered otherwise. Lists may hold any hashable values; repeats count once.
    min_support : float or int, default=0.5
        The least share of the baskets that must hold an itemset or, if an integer, their number.
    max_length : int, optional
        The most items in an itemset.
    n_jobs : int, optional
        The number of threads. None uses every core.

    Returns
    -------
    Itemsets
        A sequence of named tuples `(items, support)`, shortest first, in which `items` is a
        frozenset. Its `to_frame()` returns a pandas frame with those columns.

    Examples
    --------
    >>> from fastml.association import frequent_itemsets
    >>> baskets = [["bread", "milk"], ["bread", "jam"], ["bread", "milk", "tea"], ["eggs"]]
    >>> [(sorted(items), support) for items, support in frequent_itemsets(baskets, 0.5)]
    [(['milk'], 0.5), (['bread'], 0.75), (['bread', 'milk'], 0.5)]
    """
    (real(0, 1, "(]") | integer(1)).check("min_support", min_support)
    (integer(1) | NONE).check("max_length", max_length)
    matrix, items = check_baskets(baskets)
    if isinstance(min_support, Integral):
        min_count = int(min_support)
    else:
        min_count = least_count(float(min_support), matrix.shape[0])
    tree, columns = with_jobs(n_jobs, mine_itemsets, matrix, min_count, max_length)
    return Itemsets(tree, items[columns])


def association_rules(
    itemsets: Itemsets,
    min_confidence: float = 0.8,
    *,
    min_lift: float = 0.0,
    n_jobs: int | None = None,
) -> Rules:
    """Find every rule "if A, then B" that splits a frequent itemset in two.

    A rule's support is the share of baskets that hold both sides. Its confidence is the share of
    those with A that also hold B, and its lift is that confidence over the support of B.

    Parameters
    ----------
    itemsets : Itemsets
        The result of `frequent_itemsets`.
    min_confidence : float, default=0.8
        The least confidence of a rule.
    min_lift : float, default=0.0
        The least lift of a rule. Independent sides have a lift of 1.
    n_jobs : int, optional
        The number of threads. None uses every core.

    Returns
    -------
    Rules
        A sequence of named tuples `(antecedent, consequent, support, confidence, lift)`, whose
        sides are frozensets. Its `to_frame()` returns a pandas frame with those columns.

    Examples
    --------
    >>> from fastml.association import association_rules, frequent_itemsets
    >>> baskets = [["bread", "milk"], ["bread", "jam"], ["bread", "milk", "tea"], ["eggs"]]
    >>> association_rules(frequent_itemsets(baskets, 0.5), min_confidence=0.9).to_frame()
              antecedent          consequent  support  confidence      lift
    0  frozenset({milk})  frozenset({bread})      0.5         1.0  1.333333
    """
    if not isinstance(itemsets, Itemsets):
        raise TypeError(
            f"itemsets must be the result of frequent_itemsets; got a {type(itemsets).__name__}."
        )
    real(0, 1).check("min_confidence", min_confidence)
    real(0).check("min_lift", min_lift)
    nodes = with_jobs(n_jobs, mine_rules, itemsets._tree, float(min_confidence))
    return Rules(itemsets, nodes, min_lift)
