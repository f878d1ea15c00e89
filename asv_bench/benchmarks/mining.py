"""Baskets, sequences, belief networks and item-to-item recommendations."""

from functools import partial

import numpy as np
from scipy import sparse

from fastml.association import association_rules, frequent_itemsets
from fastml.belief import BeliefNetwork
from fastml.recommend import ItemToItem
from fastml.sequence import MarkovChain, all_pairs, edit_distance, local_alignment

from .common import SIZES, Benchmark, find
from .data import documents


def baskets(size):
    return documents({"small": 300, "large": 20_000}[size], 5000)[0] > 0


def texts(n, shortest, longest, seed=0):
    rng = np.random.default_rng(seed)
    lengths = rng.integers(shortest, longest + 1, n)
    return [rng.integers(97, 123, length, np.uint8).tobytes().decode() for length in lengths]


class FrequentItemsets(Benchmark):
    """Itemsets of support 3% in 20,000 baskets of about 55 items."""

    params = [SIZES, ["fastml", "mlxtend"]]

    def prepare(self, size, library):
        X = baskets(size)
        if library == "fastml":
            return partial(frequent_itemsets, X, 0.03)
        frame = find("pandas.DataFrame")(X[:, X.mean(axis=0) > 0.029].toarray())
        return partial(find("mlxtend.frequent_patterns.apriori"), frame, 0.03, low_memory=True)

    def score(self, result):
        return len(result)


class AssociationRules(Benchmark):
    """Rules of confidence 90% among the itemsets of support 3% in 20,000 baskets."""

    params = [SIZES, ["fastml", "mlxtend"]]

    def prepare(self, size, library):
        itemsets = frequent_itemsets(baskets(size), 0.03)
        if library == "fastml":
            return partial(association_rules, itemsets, 0.9)
        frame = itemsets.to_frame().rename(columns={"items": "itemsets"})
        rules = find("mlxtend.frequent_patterns.association_rules")
        return partial(rules, frame, min_threshold=0.9, return_metrics=["confidence", "lift"])

    def score(self, result):
        return len(result)


class AllPairsOfWords(Benchmark):
    """Edit distances among 5,000 words of 3 to 14 letters."""

    params = [SIZES, ["fastml", "rapidfuzz"]]
    counts, lengths = {"small": 100, "large": 5000}, (3, 14)

    def prepare(self, size, library):
        A = texts(self.counts[size], *self.lengths)
        if library == "fastml":
            return partial(all_pairs, A)
        scorer = find("rapidfuzz.distance.Levenshtein.distance")
        return partial(find("rapidfuzz.process.cdist"), A, A, scorer=scorer, workers=-1)

    def score(self, result):
        return -result.mean()


class AllPairsOfLines(AllPairsOfWords):
    """Edit distances among 2,000 lines of 50 to 150 letters."""

    counts, lengths = {"small": 50, "large": 2000}, (50, 150)


class EditDistance(Benchmark):
    """The edit distance of two texts of 50,000 letters."""

    params = [SIZES, ["fastml", "rapidfuzz"]]

    def prepare(self, size, library):
        length = {"small": 100, "large": 50_000}[size]
        peer = "rapidfuzz.distance.Levenshtein.distance"
        measure = edit_distance if library == "fastml" else find(peer)
        return partial(measure, *texts(2, length, length))

    def score(self, result):
        return -result


class EditAlignment(Benchmark):
    """The alignment of two texts of 20,000 letters, read as a list."""

    params = [SIZES, ["fastml", "rapidfuzz"]]

    def prepare(self, size, library):
        length = {"small": 100, "large": 20_000}[size]
        self.pair = pair = texts(2, length, length)
        if library == "fastml":
            return lambda: edit_distance(*pair, return_alignment=True).positions
        align = find("rapidfuzz.distance.Levenshtein.editops")
        return lambda: align(*pair).as_list()

    def score(self, result):
        a, b = self.pair
        return -sum(len(step) == 3 or None in step or a[step[0]] != b[step[1]] for step in result)


class LocalAlignment(Benchmark):
    """The best local score of two texts of 20,000 letters, with a cost for opening gaps."""

    params = [SIZES, ["fastml"]]

    def prepare(self, size, library):
        length = {"small": 100, "large": 20_000}[size]
        return partial(local_alignment, *texts(2, length, length), gap_opening=-2)

    def score(self, result):
        return result


class MarkovChainFit(Benchmark):
    """Counting a chain from 10,000 sequences of 200 steps among 5,000 states."""

    params = [SIZES, ["fastml"]]

    def prepare(self, size, library):
        shape = {"small": 20, "large": 10_000}[size], 200
        self.X = (5000 ** np.random.default_rng(0).random(shape)).astype(int)
        return partial(MarkovChain(0.01).fit, self.X)

    def score(self, result):
        return result.score(self.X)


class MarkovChainPath(MarkovChainFit):
    """The most probable path of 200 steps in that chain of 5,000 states."""

    def prepare(self, size, library):
        self.chain = super().prepare(size, library)()
        return partial(self.chain.most_probable_path, 200, known={100: self.X[0, 0]})

    def score(self, result):
        return self.chain.score([result])


class BeliefNetworkFit(Benchmark):
    """Counting the tables of a 12 x 12 grid of binary variables from 100,000 rows."""

    params = [SIZES, ["fastml"]]

    def prepare(self, size, library):
        side, n_rows = {"small": (4, 300), "large": (12, 100_000)}[size]
        self.X = np.random.default_rng(0).integers(2, size=(side**2, n_rows), dtype=np.int8).T
        across = [(i - 1, i) for i in range(side**2) if i % side]
        down = [(i - side, i) for i in range(side, side**2)]
        return partial(BeliefNetwork(across + down).fit, self.X)

    def score(self, result):
        return result.score(self.X)


class BeliefNetworkQuery(BeliefNetworkFit):
    """The exact distribution of one corner of that 12 x 12 grid, given the opposite one."""

    def prepare(self, size, library):
        network = super().prepare(size, library)()
        return partial(network.query, 0, {network.n_features_in_ - 1: 1})

    def score(self, result):
        return result[1]


class ItemToItemFit(Benchmark):
    """The 20 nearest of each of 10,000 items, bought by 20,000 users."""

    params = [SIZES, ["fastml", "sklearn"]]

    def prepare(self, size, library):
        X, _ = documents(*{"small": (300, 200), "large": (20_000, 10_000)}[size])
        if library == "fastml":
            return lambda: ItemToItem().fit(X).similarities_.data
        search = find("sklearn.neighbors.NearestNeighbors")(metric="cosine", n_jobs=-1)
        return lambda: 1 - search.fit(sparse.csr_array(X.T)).kneighbors(None, 20)[0]

    def score(self, result):
        return result.sum()


class ItemToItemRecommend(Benchmark):
    """Ten recommendations among 10,000 items for each of 300 users, one call each."""

    params = [SIZES, ["fastml"]]

    def prepare(self, size, library):
        X, _ = documents(*{"small": (300, 200), "large": (20_000, 10_000)}[size])
        model = ItemToItem().fit(X)
        return lambda: [model.recommend(user, return_scores=True)[1] for user in range(300)]

    def score(self, result):
        return np.concatenate(result).mean()
