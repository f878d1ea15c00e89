"""The belief network estimator."""

import math
from collections.abc import Mapping
from itertools import product
from typing import Any, ClassVar, Self

import numpy as np

from fastml._algorithms.belief.elimination import joint_logs
from fastml._algorithms.belief.tables import cells, count_table, draw_states
from fastml._protocol.ecosystem import DensityMixin, Tags
from fastml._protocol.estimator import Estimator, fitted, fitting
from fastml._protocol.parameters import (
    ARRAY,
    NONE,
    RANDOM_STATE,
    Rule,
    draw_seed,
    instance,
    integer,
    real,
)
from fastml._protocol.probabilities import check_distributions
from fastml._protocol.state import require
from fastml._protocol.targets import check_weights
from fastml._protocol.tokens import (
    as_tokens,
    check_vocabulary,
    encode,
    find_known,
    listed,
    require_vocabulary,
)
from fastml._runtime.memory import require_memory
from fastml.belief._structure import column_tokens, named_columns, parents_first, parents_of

_OPTIONAL_DICT = instance("a dict", Mapping) | NONE
_ANSWER_BYTES = 200  # an entry of a dict, with its key and value


class BeliefNetwork(DensityMixin, Estimator):
    """Discrete variables, each of which depends only on its parents in a given acyclic graph.

    Parameters
    ----------
    edges : list of (parent, child), default=()
        The graph. Variables are the columns of X, by name or, in an array, by number. One that no
        edge touches is independent of the rest.
    alpha : float, default=0.0
        Added to the count of every cell of every table, so that nothing is impossible. Under
        parents' states that never occur together, all of a child's states are equally likely.
    states : dict, optional
        All states of some variables, in the order wanted. By default those that `fit` sees, sorted.

    Attributes
    ----------
    parents_ : dict of list
        Each variable's parents, in the order of `edges`.
    states_ : dict of ndarray
        Each variable's states.
    tables_ : dict of ndarray
        Each variable's probabilities, with an axis for each parent and a last one for itself.
    n_features_in_ : int

    Examples
    --------
    >>> from fastml.belief import BeliefNetwork
    >>> days = {"rain": [1, 1, 0, 0, 0], "grass": ["wet", "wet", "wet", "dry", "dry"]}
    >>> network = BeliefNetwork([("rain", "grass")]).fit(days)
    >>> network.query("rain", {"grass": "wet"})
    {0: 0.333..., 1: 0.666...}
    """

    _rules: ClassVar[Mapping[str, Rule]] = {
        "edges": Rule("a list of (parent, child) pairs", ARRAY.accepts),
        "alpha": real(0, 1e100),
        "states": _OPTIONAL_DICT,
    }

    def __init__(self, edges: Any = (), *, alpha: float = 0.0, states: Any = None) -> None:
        self.edges = edges
        self.alpha = alpha
        self.states = states

    @classmethod
    def from_tables(cls, edges: Any, tables: Mapping[Any, Any], *, states: Any = None) -> Self:
        """Return a fitted network with the given tables, laid out as in `tables_`.

        A variable's states are numbered from 0 unless `states` lists them.
        """
        network = cls(edges, states=states)
        network._check_parameters()
        if not (isinstance(tables, Mapping) and tables and all(map(np.ndim, tables.values()))):
            raise ValueError("tables must be a dict with an array for each variable.")
        network.parents_ = parents_of(tables, edges, "tables")
        numbered = {variable: np.arange(np.shape(table)[-1]) for variable, table in tables.items()}
        network.states_ = numbered | network._listed_states("tables")
        network.tables_ = dict(tables)
        network.tables_ = {variable: network._table(variable) for variable in tables}
        network.n_features_in_ = len(tables)
        return network

    @fitting
    def fit(self, X: Any, y: None = None, sample_weight: Any = None) -> Self:
        """Count the tables from a frame, a dict of columns or an array, with no missing values."""
        columns = named_columns(X)
        all_tokens = column_tokens(columns, columns)
        weights = check_weights(sample_weight, len(all_tokens[0]))
        rows = slice(None) if weights.all() else weights > 0
        self.parents_ = parents_of(columns, self.edges, "X")
        given, codes = self._listed_states("X"), {}
        self.states_ = {}
        for variable, tokens in zip(columns, all_tokens, strict=True):
            if variable in given:
                self.states_[variable] = given[variable]
                codes[variable] = self._codes(variable, tokens[rows])
            else:
                name = f"Column {variable!r}"
                self.states_[variable], codes[variable] = encode(tokens[rows], name)

        sizes = {variable: math.prod(self._shape(variable)) for variable in columns}
        largest = max(sizes, key=sizes.__getitem__)
        advice = f"Give {largest!r} fewer parents, or bin columns that have many values."
        require_memory(16 * min(sum(sizes.values()), 10**30), "Fitting the tables", advice)
        self.tables_ = {
            variable: count_table(
                [codes[member] for member in self._family(variable)],
                self._shape(variable),
                weights[rows],
                self.alpha,
            )
            for variable in columns
        }
        self.n_features_in_ = len(columns)
        return self

    @fitted
    def score_samples(self, X: Any) -> np.ndarray:
        """Return the log-probability of each row; -inf if it is impossible."""
        variables = list(self.parents_)
        all_tokens = column_tokens(named_columns(X, variables), variables)
        codes = dict(zip(variables, map(self._codes, variables, all_tokens), strict=True))
        scores = np.zeros(len(all_tokens[0]))
        for variable in variables:
            table = self._table(variable)
            places = cells([codes[member] for member in self._family(variable)], table.shape)
            with np.errstate(divide="ignore"):
                scores += np.log(table).take(places)
        return scores

    def score(self, X: Any, y: None = None) -> float:
        """Return the mean log-probability of the rows."""
        return float(self.score_samples(X).mean())

    @fitted
    def sample(self, n_samples: int = 1, *, random_state: Any = None) -> Any:
        """Draw independent rows, as a pandas frame."""
        import pandas as pd

        integer(1).check("n_samples", n_samples)
        RANDOM_STATE.check("random_state", random_state)
        require_memory(20.0 * n_samples * (len(self.states_) + 2), "The sample", "Draw fewer rows.")
        rng = np.random.default_rng(draw_seed(random_state))
        codes: dict[Any, np.ndarray] = {}
        for variable in parents_first(self.parents_):
            parents = [codes[parent] for parent in self.parents_[variable]]
            codes[variable] = draw_states(self._table(variable), parents, rng.random(n_samples))
        return pd.DataFrame({name: states[codes[name]] for name, states in self.states_.items()})

    @fitted
    def query(self, variables: Any, evidence: Mapping[Any, Any] | None = None) -> dict[Any, float]:
        """Return the exact distribution of a variable, given the states of others in `evidence`.

        The result maps each state to its probability. For a list of variables, it maps each tuple
        of their states.
        """
        _OPTIONAL_DICT.check("evidence", evidence)
        variables = variables.tolist() if hasattr(variables, "tolist") else variables
        asked, evidence = variables if isinstance(variables, list) else [variables], evidence or {}
        number = {variable: i for i, variable in enumerate(self.parents_)}
        if strangers := [name for name in [*asked, *evidence] if name not in number]:
            raise ValueError(
                f"The network has no variable {strangers[0]!r}. It has {list(number)!r:.200}."
            )
        if not 0 < len(asked) == len(set(asked)):
            raise ValueError(f"variables must list one or more, each once; got {variables!r}.")
        states = [listed(self.states_[variable]) for variable in asked]
        n_entries = min(math.prod(map(len, states)), 10**30)
        require_memory(_ANSWER_BYTES * n_entries, "This query", "Ask about fewer variables.")

        logs = joint_logs(
            [[number[parent] for parent in parents] for parents in self.parents_.values()],
            [self._table(variable) for variable in number],
            [number[variable] for variable in asked],
            {
                number[variable]: int(self._codes(variable, as_tokens([state], "evidence"))[0])
                for variable, state in evidence.items()
            },
        )
        if logs.max() == -np.inf:
            raise ValueError(
                f"The evidence {dict(evidence)!r:.200} is impossible: its probability is zero. "
                "Fit with alpha > 0 to allow combinations that were never seen."
            )
        odds = np.exp(logs - logs.max()).ravel()
        keys = product(*states) if asked is variables else states[0]
        return dict(zip(keys, (odds / odds.sum()).tolist(), strict=True))

    def _family(self, variable: Any) -> list[Any]:
        return [*self.parents_[variable], variable]

    def _shape(self, variable: Any) -> tuple[int, ...]:
        return tuple(len(self.states_[member]) for member in self._family(variable))

    def _table(self, variable: Any) -> np.ndarray:
        """Return a checked table, since users may assign their own."""
        name = f"The table of {variable!r}, whose parents are {self.parents_[variable]},"
        return check_distributions(self.tables_[variable], name, self._shape(variable))

    def _codes(self, variable: Any, tokens: Any) -> np.ndarray:
        return find_known(self.states_[variable], tokens, f"The variable {variable!r}", "state")

    def _listed_states(self, source: str) -> dict[Any, np.ndarray]:
        given = self.states or {}
        if strangers := [variable for variable in given if variable not in self.parents_]:
            raise ValueError(f"states names the variable {strangers[0]!r}, which {source} lacks.")
        return {name: check_vocabulary(given[name], f"states[{name!r}]") for name in given}

    def _check_state(self) -> None:
        parts = self.parents_, self.states_, self.tables_
        require(all(type(part) is dict for part in parts), "parents_, states_, tables_ are dicts")
        require(list(self.parents_) == list(self.states_) != [], "each variable has its states")
        parents_first(self.parents_)
        for variable, states in self.states_.items():
            require_vocabulary(f"states_[{variable!r}]", states)
            require(len(set(family := self._family(variable))) == len(family), "parents differ")
            self._table(variable)

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.categorical = tags.input_tags.string = True
        return tags
