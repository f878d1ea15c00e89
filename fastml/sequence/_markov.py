"""The Markov chain estimator."""

from collections.abc import Mapping
from typing import Any, ClassVar, Self

import numpy as np
from scipy import sparse

from fastml._algorithms.sequence import markov
from fastml._algorithms.sequence.stationary import NotUnique, stationary_distribution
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
from fastml._protocol.sparse import canonical_csr
from fastml._protocol.state import require, require_array, require_csr
from fastml._protocol.targets import check_weights
from fastml._protocol.tokens import (
    as_sequences,
    as_tokens,
    check_vocabulary,
    encode,
    find_known,
    listed,
    require_vocabulary,
)
from fastml._runtime.memory import require_memory


class MarkovChain(DensityMixin, Estimator):
    """A chain in which the next state depends only on the present one, learnt by counting.

    Parameters
    ----------
    alpha : float, default=0.0
        Added to the count of every step and of every first state, so that none is impossible.
        A state that was never left goes to all states alike.
    states : sequence, optional
        All states, in the order wanted. By default those that `fit` sees, sorted.

    Attributes
    ----------
    states_ : ndarray of shape (n_states,)
    initial_ : ndarray of shape (n_states,)
        The distribution of the first state.
    transition_matrix_ : ndarray of shape (n_states, n_states)
        Row i is the distribution of the state after `states_[i]`. It is built when read: the
        chain itself stores only the steps that it saw.

    Examples
    --------
    >>> from fastml.sequence import MarkovChain
    >>> chain = MarkovChain().fit([["sun", "sun", "sun", "rain", "sun"], ["sun", "sun"]])
    >>> chain.states_.tolist(), chain.stationary_distribution()
    (['rain', 'sun'], array([0.2, 0.8]))
    >>> chain.most_probable_path(4, known={2: "rain"}).tolist()
    ['sun', 'sun', 'rain', 'sun']
    """

    _rules: ClassVar[Mapping[str, Rule]] = {"alpha": real(0, 1e100), "states": ARRAY | NONE}

    def __init__(self, alpha: float = 0.0, *, states: Any = None) -> None:
        self.alpha = alpha
        self.states = states

    @classmethod
    def from_matrix(cls, transitions: Any, *, states: Any = None, initial: Any = None) -> Self:
        """Return a fitted chain with a given transition matrix, whose rows sum to 1.

        `states` are numbered from 0 and `initial` is uniform unless they are given.
        """
        if sparse.issparse(transitions):
            raise TypeError("transitions must be dense; pass transitions.toarray().")
        chain = cls(states=states)
        chain.states_ = check_vocabulary(
            range(len(transitions)) if states is None else states, "states"
        )
        size = len(chain.states_)
        matrix = check_distributions(transitions, "transitions", (size, size))
        initial = np.full(size, 1 / size) if initial is None else initial
        chain.initial_ = check_distributions(initial, "initial", (size,))
        chain._steps_, chain._spread_ = canonical_csr(sparse.csr_array(matrix)), np.zeros(size)
        return chain

    @fitting
    def fit(self, X: Any, y: None = None, sample_weight: Any = None) -> Self:
        """Count the steps in X, a list of strings or of sequences of states. Each has a weight."""
        tokens, offsets = as_sequences(X, "X")
        lengths = offsets[1:] - offsets[:-1]
        weights = check_weights(sample_weight, len(lengths)).repeat(lengths)
        starts = offsets[:-1][lengths > 0]
        if sample_weight is not None and not weights.all():
            is_kept = weights > 0
            starts = is_kept.cumsum()[starts[is_kept[starts]]] - 1
            tokens, weights = tokens[is_kept], weights[is_kept]
        if not len(tokens):
            raise ValueError("X holds no states; at least one sequence must not be empty.")
        if self.states is None:
            self.states_, codes = encode(tokens, "X")
        else:
            self.states_ = check_vocabulary(self.states, "states")
            codes = self._codes(tokens, "X")

        size, alpha = len(self.states_), float(self.alpha)
        counts = np.bincount(codes[starts], weights[starts], size) + alpha
        self.initial_ = counts / counts.sum()
        weights[starts] = 0  # no step leads there
        self._steps_, self._spread_ = markov.count_steps(codes, weights, size, alpha)
        return self

    @property
    @fitted
    def transition_matrix_(self) -> np.ndarray:
        """The probability of each step, with a row for each state that is left."""
        return self._chain().dense()

    @fitted
    def score_samples(self, X: Any) -> np.ndarray:
        """Return the log-probability of each sequence given its length; -inf if impossible."""
        tokens, offsets = as_sequences(X, "X")
        codes = self._codes(tokens, "X")
        return markov.log_probabilities(self._chain(), self._first(None), codes, offsets)

    def score(self, X: Any, y: None = None) -> float:
        """Return the mean log-probability of the sequences."""
        if not len(scores := self.score_samples(X)):
            raise ValueError("X is empty; at least one sequence is needed.")
        return float(scores.mean())

    @fitted
    def sample(
        self,
        length: int,
        n_samples: int | None = None,
        *,
        start: Any = None,
        random_state: Any = None,
    ) -> np.ndarray:
        """Draw a sequence, or `n_samples` of them as rows. `start` fixes the first state."""
        integer(1).check("length", length)
        (integer(1) | NONE).check("n_samples", n_samples)
        RANDOM_STATE.check("random_state", random_state)
        n_paths = n_samples or 1
        require_memory(20.0 * length * n_paths, "The sample", "Draw fewer or shorter sequences.")
        rng = np.random.default_rng(draw_seed(random_state))
        paths = markov.sample_paths(self._chain(), self._first(start), n_paths, length, rng)
        return self.states_[paths[0] if n_samples is None else paths]

    @fitted
    def marginal(self, t: int, *, start: Any = None) -> np.ndarray:
        """Return the distribution over `states_` after t steps from `initial_`, or from `start`."""
        integer(0).check("t", t)
        return markov.advance(self._chain(), self._first(start), int(t))

    @fitted
    def stationary_distribution(self) -> np.ndarray:
        """Return the distribution over `states_` that a step leaves unchanged, if it is unique."""
        try:
            return stationary_distribution(self._chain())
        except NotUnique as error:
            one, other = listed(self.states_[list(error.args[:2])])
            raise ValueError(
                f"This chain has no unique stationary distribution: it has {len(error.args)} "
                f"groups of states that are never left, such as those of {one!r} and {other!r}. "
                "Fit with alpha > 0, or use marginal to see where it goes from a given start."
            ) from None

    @fitted
    def most_probable_path(
        self, length: int, *, known: Mapping[int, Any] | None = None
    ) -> np.ndarray:
        """Return the most probable sequence of this length.

        `known` maps positions, negative ones from the end, to their states. A known first state
        replaces `initial_`.
        """
        integer(1).check("length", length)
        (instance("a dict from positions to states", Mapping) | NONE).check("known", known)
        what = f"A path of {length:,} steps among {len(self.states_):,} states"
        require_memory((4.0 * len(self.states_) + 60) * length, what, "Split it at a known state.")
        length, known = int(length), known or {}
        states = np.full(length, -1)
        codes = self._codes(as_tokens(known.values(), "known"), "known")
        for position, code in zip(known, codes, strict=True):
            integer(-length, length - 1).check("A position in known", position)
            if states[position] not in (-1, code):
                raise ValueError(f"known gives two states for the position {position % length}.")
            states[position] = code
        first = self._first(None if states[0] < 0 else self.states_[states[0]])
        if (path := markov.best_path(self._chain(), first, states)) is None:
            raise ValueError(
                f"The known states {known!r:.200} are impossible: no path of this length passes "
                "through them all. Fit with alpha > 0 to allow steps that were never seen."
            )
        return self.states_[path]

    def _chain(self) -> markov.Chain:
        require(len(self.states_) == len(self._spread_), "states_ names each state")
        return markov.Chain(self._steps_, self._spread_)

    def _codes(self, tokens: np.ndarray, name: str) -> np.ndarray:
        return find_known(self.states_, tokens, name, "state")

    def _first(self, start: Any) -> np.ndarray:
        size = len(self._spread_)
        if start is None:
            return check_distributions(self.initial_, "initial_", (size,))
        return np.eye(1, size, self._codes(as_tokens([start], "start"), "start")[0])[0]

    def _check_state(self) -> None:
        size = require_vocabulary("states_", self.states_)
        check_distributions(self.initial_, "initial_", (size,))
        require_csr("the steps", self._steps_, size, size)
        require_array("the spread", self._spread_, np.float64, size)
        for part in self._steps_.data, self._spread_:
            require(((part >= 0) & (part <= 1)).all(), "the steps are probabilities")
        totals = self._steps_.sum(axis=1) + size * self._spread_
        require(np.allclose(totals, 1), "the steps from each state sum to 1")

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.categorical = tags.input_tags.string = True
        return tags
