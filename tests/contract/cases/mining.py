import numpy as np

from fastml.belief import BeliefNetwork
from fastml.recommend import ItemToItem
from fastml.sequence import MarkovChain
from tests.contract.catalogue import Case


def tokens(n_columns, n_values):
    """Rows of ids, which serve as sequences, as states of variables, or as (user, item) pairs."""
    return lambda n_rows: np.random.default_rng(0).integers(n_values, size=(n_rows, n_columns))


CASES = [
    Case(MarkovChain(0.1), own_data=tokens(5, 30)),
    Case(BeliefNetwork([(0, 2), (1, 2)], alpha=0.1), own_data=tokens(4, 3)),
    Case(ItemToItem(5), own_data=tokens(2, 40)),
]
