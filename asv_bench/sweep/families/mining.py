"""Baskets, sequences, belief networks and item-to-item recommendations.

Most of these take tokens, which are made from the table's numbers.
"""

from functools import partial
from itertools import pairwise
from math import isqrt

import numpy as np
import pandas as pd
from scipy import sparse
from sklearn.neighbors import NearestNeighbors

import fastml
from asv_bench.benchmarks.common import find
from asv_bench.sweep.subject import Subject

NARROW = {"columns": (10,), "forms": ("float64",)}
MIN_SUPPORT = 0.05
SCORERS = {
    "edit_distance": "Levenshtein.distance",
    "longest_common_subsequence": "LCSseq.similarity",
}


def baskets_of(table):
    """A basket holds a row's entries, or its values in the top tenth."""
    if sparse.issparse(table.X):
        return table.X > 0
    return np.quantile(np.asarray(table.X)[:300], 0.9) < table.X


def mlxtend_frame(baskets):
    """mlxtend needs a frame, and is far quicker without the rare items."""
    if sparse.issparse(baskets):
        baskets = baskets[:, baskets.mean(axis=0) >= MIN_SUPPORT].toarray()
    return pd.DataFrame(np.asarray(baskets))


def lists_of(table):
    rows = baskets_of(table)
    names = np.char.mod("item %d", np.arange(rows.shape[1])).astype(object)[rows.indices].tolist()
    return [names[start:stop] for start, stop in pairwise(rows.indptr)]


def itemsets(held_as, table):
    return {"call": partial(fastml.association.frequent_itemsets, held_as(table), MIN_SUPPORT)}


def mlxtend_itemsets(held_as, table):
    baskets, apriori = held_as(table), find("mlxtend.frequent_patterns.apriori")
    encoder = find("mlxtend.preprocessing.TransactionEncoder")()
    read = encoder.fit_transform if isinstance(baskets, list) else lambda baskets: baskets
    return {"call": lambda: apriori(mlxtend_frame(read(baskets)), MIN_SUPPORT, low_memory=True)}


def itemsets_for_rules(table):
    return fastml.association.frequent_itemsets(baskets_of(table), 0.01)


def rules(table):
    found = itemsets_for_rules(table)
    return {"to_frame": lambda: fastml.association.association_rules(found, 0.5).to_frame()}


def mlxtend_rules(table):
    frame = itemsets_for_rules(table).to_frame().rename(columns={"items": "itemsets"})
    options = {"min_threshold": 0.5, "return_metrics": ["support", "confidence", "lift"]}
    return {
        "to_frame": partial(find("mlxtend.frequent_patterns.association_rules"), frame, **options)
    }


def letters_of(X):
    return (97 + (10 * abs(X)).astype(int) % 26).astype(np.uint8)


def unlike_texts(table):
    """Two texts with a letter for each row."""
    return [column.tobytes().decode() for column in letters_of(table.X[:, :2]).T]


def like_texts(table):
    a = unlike_texts(table)[0]
    return a, a.replace("ab", "b").replace("cd", "cxd")


def word_lists(table):
    return [[text[i : i + 3] for i in range(len(text))] for text in unlike_texts(table)]


def pair(name, setting, texts, large=100_000, options=None, peer_options=None, peer=None):
    def calls(path, options, table):
        return {"call": partial(find(path), *texts(table), **options or {})}

    peer = peer or SCORERS.get(name)
    ours = partial(calls, f"fastml.sequence.{name}", options)
    theirs = peer and partial(calls, f"rapidfuzz.distance.{peer}", peer_options)
    return Subject(f"sequence.{name}", ours, theirs, setting, large, power=2, **NARROW)


def listed_alignment(table):
    texts, align = unlike_texts(table), fastml.sequence.edit_distance
    return {"positions": lambda: align(*texts, return_alignment=True).positions}


def listed_edits(table):
    texts, align = unlike_texts(table), find("rapidfuzz.distance.Levenshtein.editops")
    return {"positions": lambda: align(*texts).as_list()}


def lines_of(table):
    """A text for each row, of up to a letter for each column."""
    rows = letters_of(table.X)
    lengths = np.random.default_rng(0).integers(rows.shape[1] // 3, rows.shape[1] + 1, len(rows))
    return [row[:length].tobytes().decode() for row, length in zip(rows, lengths, strict=True)]


def all_pairs(name, setting, large=100_000, costs=None, peer_options=None):
    def calls(compare, table):
        lines = lines_of(table)
        return {
            "one with all": partial(compare, lines[:1], lines),
            "all with 100": partial(compare, lines, lines[:100]),
            "some with themselves": partial(compare, *[lines[: 4 * isqrt(len(lines))]] * 2),
        }

    def ours(table):
        measure = getattr(fastml.sequence, name)
        compare = partial(fastml.sequence.all_pairs, measure=measure, **costs or {})
        return calls(lambda A, B: compare(A, None if A is B else B), table)

    def theirs(table):
        options = {"scorer": find(f"rapidfuzz.distance.{SCORERS[name]}"), "dtype": np.float64}
        options |= {"scorer_kwargs": peer_options, "workers": -1}
        return calls(partial(find("rapidfuzz.process.cdist"), **options), table)

    peer = theirs if name in SCORERS else None
    return Subject("sequence.all_pairs", ours, peer, setting, large, forms=("float64",))


def chain(sequences_of, table):
    X, n_steps = sequences_of(table), len(table.y)
    model = fastml.sequence.MarkovChain(0.5).fit(X)
    return {
        "score_samples one row": partial(model.score_samples, X[:1]),
        "score_samples": partial(model.score_samples, X),
        "sample": partial(model.sample, n_steps),
        "marginal": partial(model.marginal, 100),
        "stationary_distribution": model.stationary_distribution,
        "most_probable_path": partial(model.most_probable_path, n_steps // 10),
        "fit": lambda: fastml.sequence.MarkovChain(0.5).fit(X),
    }


def states_of(table):
    return (20 * table.X).astype(int)


def numpy_chain(table):
    X = states_of(table)

    def fit():
        states = np.unique(X)
        codes, n = states.searchsorted(X), len(states)
        counts = np.bincount((codes[:, :-1] * n + codes[:, 1:]).ravel(), None, n * n) + 0.5
        firsts, counts = np.bincount(codes[:, 0], None, n) + 0.5, counts.reshape(n, n)
        return states, firsts / firsts.sum(), counts / counts.sum(axis=1, keepdims=True)

    states, first, matrix = fit()

    def score():
        codes = states.searchsorted(X)
        return np.log(first[codes[:, 0]]) + np.log(matrix[codes[:, :-1], codes[:, 1:]]).sum(axis=1)

    return {
        "score_samples": score,
        "marginal": lambda: first @ np.linalg.matrix_power(matrix, 100),
        "stationary_distribution": partial(np.linalg.eig, matrix.T),
        "fit": fit,
    }


def levels_of(dtype, table):
    """Each column in three bins, and a graph in which it depends on the two before it."""
    X = pd.DataFrame(np.digitize(table.X, [-0.5, 0.5]))
    if dtype != "int64":
        X = X.apply(np.array(["low", "middle", "high"], object).take).astype(dtype)
    return X, {child: list(range(max(child - 2, 0), child)) for child in X}


def network(dtype, table):
    X, parents = levels_of(dtype, table)
    edges = [(parent, child) for child in parents for parent in parents[child]]
    model = fastml.belief.BeliefNetwork(edges).fit(X)
    return {
        "score_samples one row": partial(model.score_samples, X[:1]),
        "score_samples": partial(model.score_samples, X),
        "sample": partial(model.sample, len(X)),
        "query": partial(model.query, 0, X.iloc[0, -1:].to_dict()),
        "fit": lambda: fastml.belief.BeliefNetwork(edges).fit(X),
    }


def pandas_network(dtype, table):
    X, parents = levels_of(dtype, table)
    return {"fit": lambda: [X.groupby([*parents[child], child]).size() for child in X]}


def recommender(as_pairs, table):
    pairs = np.column_stack(table.X.nonzero())
    held = pd.DataFrame(pairs).astype(str) if as_pairs else table.X
    model = fastml.recommend.ItemToItem().fit(held)
    pairs = (held if as_pairs else pairs)[:: len(pairs) // len(table.y)]
    user, item = np.asarray(pairs)[0]
    return {
        "recommend": partial(model.recommend, user),
        "similar_items": partial(model.similar_items, item),
        "predict one row": partial(model.predict, pairs[:1]),
        "predict": partial(model.predict, pairs),
        "fit": lambda: fastml.recommend.ItemToItem().fit(held),
    }


def neighbours_as_recommender(table):
    """Scoring needs only some graph of the right size, and scikit-learn's is slow to make."""
    X, search = table.X, NearestNeighbors(n_neighbors=20, metric="cosine", n_jobs=-1)
    graph = fastml.recommend.ItemToItem().fit(X).similarities_
    users, items = (ids[:: X.nnz // X.shape[0]] for ids in X.nonzero())
    return {
        "recommend": lambda: np.argpartition(-(X[[0]] @ graph).toarray()[0], 10)[:10],
        "predict one row": lambda: (X[users[:1]] @ graph)[0, items[0]],
        "predict": lambda: (X @ graph)[users, items],
        "fit": lambda: search.fit(X.T).kneighbors(),
    }


def itemsets_of(held_as, setting="", **options):
    ours, peer = partial(itemsets, held_as), partial(mlxtend_itemsets, held_as)
    return Subject("association.frequent_itemsets", ours, peer, setting, **options)


def network_of(dtype, **options):
    ours, peer = partial(network, dtype), partial(pandas_network, dtype)
    return Subject("belief.BeliefNetwork", ours, peer, dtype, **NARROW | options)


COSTS, WEIGHTS = {"insertion": 2, "deletion": 3, "substitution": 4}, {"weights": (2, 3, 4)}
SPARSE = {"forms": ("sparse",)}

SUBJECTS = [
    itemsets_of(baskets_of, forms=("float64", "sparse", "pandas", "polars"), columns=(10, 100)),
    itemsets_of(lists_of, "lists", columns=(10,), **SPARSE),
    Subject(
        "association.association_rules", rules, mlxtend_rules, forms=("float64",), columns=(40,)
    ),
    *(pair(name, "", unlike_texts) for name in SCORERS),
    # RapidFuzz too searches a widening band, if it is told that the distance may be small.
    pair("edit_distance", "alike", like_texts, peer_options={"score_hint": 31}),
    pair("longest_common_subsequence", "alike", like_texts),
    # Time is quadratic, and without unit costs a cell is a byte or more.
    pair("edit_distance", "words", word_lists, 20_000),
    pair("edit_distance", "costs", unlike_texts, 10_000, COSTS, WEIGHTS),
    pair(
        "edit_distance",
        "alignment",
        unlike_texts,
        10_000,
        {"return_alignment": True},
        peer="Levenshtein.editops",
    ),
    # Both libraries make Python's tuples only when those are read.
    Subject(
        "sequence.edit_distance",
        listed_alignment,
        listed_edits,
        "listed",
        10_000,
        power=2,
        **NARROW,
    ),
    pair("local_alignment", "", unlike_texts, 10_000, {"gap_opening": -2}),
    all_pairs("edit_distance", ""),
    all_pairs("longest_common_subsequence", "subsequences"),
    # The peer takes a nanosecond or more for each cell of these: 100,000 rows would take minutes.
    all_pairs("edit_distance", "costs", 5000, COSTS, WEIGHTS),
    all_pairs("local_alignment", "local", 5000),
    Subject("sequence.MarkovChain", partial(chain, states_of), numpy_chain, **NARROW),
    Subject("sequence.MarkovChain", partial(chain, lines_of), None, "text", **NARROW),
    network_of("int64", columns=(10, 50)),
    network_of("str"),
    network_of("category"),
    Subject(
        "recommend.ItemToItem",
        partial(recommender, False),
        neighbours_as_recommender,
        columns=(10, 100),
        **SPARSE,
    ),
    Subject(
        "recommend.ItemToItem", partial(recommender, True), None, "names", columns=(10,), **SPARSE
    ),
]
