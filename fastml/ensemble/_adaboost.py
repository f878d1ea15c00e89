"""AdaBoost for classes (SAMME) and for numbers (AdaBoost.R2)."""

import math
from collections import deque
from collections.abc import Iterator
from typing import Any

import numpy as np

from fastml._algorithms.tree.predict import likeliest_classes
from fastml._protocol.ecosystem import ClassifierMixin, RegressorMixin
from fastml._protocol.parameters import one_of
from fastml._protocol.state import require
from fastml._protocol.targets import check_labels, check_targets
from fastml._protocol.trees import accuracy_score, r2_score
from fastml._runtime.pool import run_blocks
from fastml.ensemble._boosting import BOOSTING_RULES, EPSILON, Boosting, is_tree
from fastml.tree import DecisionTreeClassifier, DecisionTreeRegressor


class AdaBoostClassifier(ClassifierMixin, Boosting):
    """AdaBoost for any number of classes, with the exponential loss's own probabilities.

    Parameters
    ----------
    estimator : classifier, default=None
        The weak learner; a tree of one split by default. fastml's trees encode the columns once
        for all rounds. One that takes no `sample_weight` is given a weighted resample of the rows.
    n_estimators : int, default=50
        The most rounds.
    learning_rate : float, default=1.0
        Multiplies each learner's say.
    random_state : int, RandomState or Generator, default=None
        Seeds the learners and any resampling.

    Attributes
    ----------
    estimators_ : list
        The fitted learners.
    estimator_weights_, estimator_errors_ : ndarray of shape (n_estimators,)
        Each round's say and weighted error; 0 and 1 for rounds that were not needed.
    classes_, n_classes_ : ndarray and int
        The sorted labels, and how many they are.
    feature_importances_ : ndarray of shape (n_features,)
        The learners' importances, averaged by their say.

    Examples
    --------
    >>> from fastml.ensemble import AdaBoostClassifier
    >>> X, y = [[0], [1], [2], [3], [4], [5]], [0, 0, 1, 1, 0, 0]
    >>> AdaBoostClassifier().fit(X, y).predict(X).tolist()
    [0, 0, 1, 1, 0, 0]
    """

    _rules = BOOSTING_RULES
    _default_tree = DecisionTreeClassifier, 1

    def __init__(
        self,
        estimator: Any = None,
        *,
        n_estimators: int = 50,
        learning_rate: float = 1.0,
        random_state: Any = None,
    ) -> None:
        self.estimator = estimator
        self.n_estimators = n_estimators
        self.learning_rate = learning_rate
        self.random_state = random_state

    def _read_y(self, y: Any, n_rows: int) -> tuple[np.ndarray, np.ndarray]:
        self.classes_, codes = check_labels(y, n_rows)
        self.n_classes_ = len(self.classes_)
        return self.classes_[codes], codes

    def _answer(self, learner: Any, rows: Any) -> np.ndarray:
        if is_tree(learner):
            return likeliest_classes(learner._trees, rows)
        return self.classes_.searchsorted(np.ravel(learner.predict(rows)))

    def _judge(
        self, said: np.ndarray, y: np.ndarray, weights: np.ndarray
    ) -> tuple[float, float, Any]:
        is_wrong = said != y
        error = float((weights * is_wrong).sum() / weights.sum())
        odds = (1 - error) * max(self.n_classes_ - 1, 1) / max(error, EPSILON)
        say = self.learning_rate * math.log(odds) if odds > 1 + 1e-12 else 0.0
        return error, say, np.array([math.exp(-say), 1]).take(is_wrong)

    def _votes(self, X: Any) -> Iterator[np.ndarray]:
        """Yield after each learner the say won, as one array (class, row) that changes."""
        for turn, (said, say) in enumerate(self._answers(X)):
            if turn == 0:
                votes, rows = np.zeros((self.n_classes_, len(said))), np.arange(len(said))
            np.add.at(votes.ravel(), said * len(said) + rows, say)
            yield votes

    def _final_votes(self, X: Any) -> np.ndarray:
        return deque(self._votes(X), maxlen=1)[0]

    def _label(self, votes: np.ndarray) -> np.ndarray:
        return self.classes_.take(votes.argmax(axis=0))

    def _decision(self, votes: np.ndarray) -> np.ndarray:
        shares, n_classes = votes / votes.sum(axis=0), self.n_classes_
        if n_classes == 2:
            return 2 * (shares[1] - shares[0])
        return np.ascontiguousarray((n_classes * shares.T - 1) / max(n_classes - 1, 1))

    def predict(self, X: Any) -> np.ndarray:
        """Return the class with the most say for each row of X."""
        return self._label(self._final_votes(X))

    def decision_function(self, X: Any) -> np.ndarray:
        """Return the classes' centred shares of the say; for two classes, the second's lead."""
        return self._decision(self._final_votes(X))

    def predict_log_proba(self, X: Any) -> np.ndarray:
        """Return the logarithm of `predict_proba`."""
        return _log_posterior(self._final_votes(X))

    def predict_proba(self, X: Any) -> np.ndarray:
        """Return the posterior that minimises the exponential loss: the softmax of the says won.

        For two classes that is 1 / (1 + exp(-2 M)), where M sums votes of plus or minus 1,
        each weighted by half its learner's log-odds.
        """
        return np.exp(self.predict_log_proba(X))

    def staged_predict(self, X: Any) -> Iterator[np.ndarray]:
        """Yield `predict` after each round."""
        yield from map(self._label, self._votes(X))

    def staged_decision_function(self, X: Any) -> Iterator[np.ndarray]:
        """Yield `decision_function` after each round."""
        yield from map(self._decision, self._votes(X))

    def staged_predict_proba(self, X: Any) -> Iterator[np.ndarray]:
        """Yield `predict_proba` after each round."""
        yield from map(np.exp, map(_log_posterior, self._votes(X)))

    def staged_score(self, X: Any, y: Any, sample_weight: Any = None) -> Iterator[float]:
        """Yield the accuracy after each round."""
        for said in self.staged_predict(X):
            yield accuracy_score(y, said, sample_weight=sample_weight)

    def _check_state(self) -> None:
        super()._check_state()
        require(np.shape(self.classes_) == (self.n_classes_,), "n_classes_ counts classes_")


def _log_posterior(votes: np.ndarray) -> np.ndarray:
    behind = votes - votes.max(axis=0)
    return np.ascontiguousarray((behind - np.log(np.exp(behind).sum(axis=0))).T)


class AdaBoostRegressor(RegressorMixin, Boosting):
    """AdaBoost.R2: learners fitted to weighted resamples, which predict by their weighted median.

    Parameters
    ----------
    estimator : regressor, default=None
        The weak learner; a tree of depth 3 by default. fastml's trees encode the columns once for
        all rounds.
    n_estimators : int, default=50
        The most rounds.
    learning_rate : float, default=1.0
        Multiplies each learner's say.
    loss : {"linear", "square", "exponential"}, default="linear"
        How a row's error, as a share of the largest, counts.
    random_state : int, RandomState or Generator, default=None
        Seeds the resampling and the learners.

    Attributes
    ----------
    estimators_, estimator_weights_, estimator_errors_ : see `AdaBoostClassifier`
        The fitted learners, their says and their mean losses.
    feature_importances_ : ndarray of shape (n_features,)
        The learners' importances, averaged by their say.

    Examples
    --------
    >>> from fastml.ensemble import AdaBoostRegressor
    >>> X, y = [[0], [1], [2], [3]] * 10, [0, 1, 4, 9] * 10
    >>> AdaBoostRegressor(random_state=0).fit(X, y).predict([[2]]).tolist()
    [4.0]
    """

    _rules = BOOSTING_RULES | {"loss": one_of("linear", "square", "exponential")}
    _default_tree = DecisionTreeRegressor, 3

    def __init__(
        self,
        estimator: Any = None,
        *,
        n_estimators: int = 50,
        learning_rate: float = 1.0,
        loss: str = "linear",
        random_state: Any = None,
    ) -> None:
        self.estimator = estimator
        self.n_estimators = n_estimators
        self.learning_rate = learning_rate
        self.loss = loss
        self.random_state = random_state

    def _read_y(self, y: Any, n_rows: int) -> tuple[np.ndarray, np.ndarray]:
        y = check_targets(y, n_rows)
        return y, y

    def _answer(self, learner: Any, rows: Any) -> np.ndarray:
        return np.ravel(learner._means(rows) if is_tree(learner) else learner.predict(rows))

    def _judge(
        self, said: np.ndarray, y: np.ndarray, weights: np.ndarray
    ) -> tuple[float, float, Any]:
        losses = abs(said - y) * (weights > 0)
        losses /= losses.max() or 1
        if self.loss != "linear":
            losses = losses**2 if self.loss == "square" else -np.expm1(-losses)
        error = float((weights * losses).sum())
        if not 0 < error < 0.5:
            return error, float(error == 0), 1
        say = self.learning_rate * math.log((1 - error) / error)
        return error, say, np.exp(say * (losses - losses.max()))

    def _all_answers(self, X: Any) -> tuple[np.ndarray, np.ndarray]:
        answers, says = zip(*self._answers(X), strict=True)
        return np.array(answers), np.array(says)

    def predict(self, X: Any) -> np.ndarray:
        """Return the median of the learners' predictions for each row, weighted by their say."""
        return _weighted_medians(*self._all_answers(X))

    def staged_predict(self, X: Any) -> Iterator[np.ndarray]:
        """Yield `predict` after each round."""
        answers, says = self._all_answers(X)
        for n_learners in range(1, len(says) + 1):
            yield _weighted_medians(answers[:n_learners], says)

    def staged_score(self, X: Any, y: Any, sample_weight: Any = None) -> Iterator[float]:
        """Yield R squared after each round."""
        for said in self.staged_predict(X):
            yield r2_score(y, said, sample_weight=sample_weight)


def _weighted_medians(answers: np.ndarray, says: np.ndarray) -> np.ndarray:
    """Return the median of each column of `answers`."""

    def of_block(start: int, stop: int) -> np.ndarray:
        block, rows = answers[:, start:stop].T.copy(), np.arange(stop - start)
        order = block.argsort(axis=1)
        running = says[order].cumsum(axis=1)
        return block[rows, order[rows, (running >= running[:, -1:] / 2).argmax(axis=1)]]

    return np.concatenate(run_blocks(of_block, answers.shape[1], 50 + 15 * len(answers)))
