"""What linear and quadratic discriminant analysis share."""

from typing import Any, ClassVar

import numpy as np

from fastml._algorithms.bayes.covariance import ledoit_wolf
from fastml._protocol.ecosystem import clone
from fastml._protocol.estimator import fitted, warn
from fastml._protocol.generative import BayesClassifier, check_priors, sampling_seed
from fastml._protocol.inputs import check_features, check_matrix
from fastml._protocol.parameters import ARRAY, BOOLEAN, ESTIMATOR, NONE, one_of, real
from fastml._protocol.targets import check_labels


class DiscriminantAnalysis(BayesClassifier):
    """A classifier with a Gaussian for each class."""

    shrinkage: Any
    priors: Any
    covariance_estimator: Any
    isotropic: bool

    _rules: ClassVar = {
        "shrinkage": real(0, 1) | one_of("auto", None),
        "priors": ARRAY | NONE,
        "store_covariance": BOOLEAN,
        "tol": real(0),
        "covariance_estimator": ESTIMATOR | NONE,
        "isotropic": BOOLEAN,
    }

    def _check_data(self, X: Any, y: Any) -> tuple[np.ndarray, np.ndarray]:
        """Return X and each row's class, having set `classes_` and `priors_`."""
        if self.isotropic + bool(self.shrinkage) + (self.covariance_estimator is not None) > 1:
            raise ValueError(
                "Only one of shrinkage, covariance_estimator and isotropic can be set, since each "
                "decides the covariance."
            )
        X = check_features(self, X, reset=True, min_rows=2)
        classes, codes = check_labels(y, len(X))
        priors = np.bincount(codes) / len(X)
        if self.priors is not None:
            priors = check_priors(self.priors, "priors", len(classes))
            if abs(priors.sum() - 1) > 1e-5:
                warn("The priors do not sum to 1. Renormalizing them.")
        self.classes_, self.priors_ = classes, priors / priors.sum()
        return X, codes

    @property
    def _needs_rows(self) -> bool:
        """Whether a class's covariance takes more than its moments."""
        return self.shrinkage == "auto" or self.covariance_estimator is not None

    def _covariance_from_rows(self, rows: np.ndarray) -> np.ndarray:
        if self.covariance_estimator is None:
            return ledoit_wolf(rows)
        estimator = clone(self.covariance_estimator, safe=False)
        estimator.fit(rows)
        if np.shape(getattr(estimator, "covariance_", ())) != (rows.shape[1],) * 2:
            raise ValueError(
                f"covariance_estimator, a {type(estimator).__name__}, does not have a covariance_ "
                "attribute with a row and a column for each feature."
            )
        return check_matrix(estimator.covariance_, "covariance_", dtypes=(np.float64,))

    def _draw(self, n_samples: int, seed: int) -> tuple[np.ndarray, np.ndarray]:
        """Return random rows and the positions of their classes."""
        raise NotImplementedError

    @fitted
    def decision_function(self, X: Any) -> np.ndarray:
        """Return log-posteriors up to a term for each row; with two classes, the log-odds."""
        scores = self._answer(self._joint().scores, X)
        if len(self.classes_) != 2:
            return scores
        return scores[:, 0] if scores.shape[1] == 1 else scores[:, 1] - scores[:, 0]

    @fitted
    def sample(self, n_samples: int = 1, random_state: Any = None) -> tuple[np.ndarray, np.ndarray]:
        """Return rows drawn from the model and their labels, in the order of the classes."""
        rows, codes = self._draw(n_samples, sampling_seed(n_samples, random_state))
        return rows, self.classes_.take(codes)
