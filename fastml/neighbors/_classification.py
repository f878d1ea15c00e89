"""Classifiers that let the neighbours vote."""

from typing import Any, ClassVar, Self

import numpy as np

from fastml._algorithms.neighbors import Nearest, Within
from fastml._algorithms.neighbors.votes import shares, winners
from fastml._protocol.ecosystem import (
    ClassifierMixin,
    DataConversionWarning,
    MultiOutputMixin,
    Tags,
)
from fastml._protocol.estimator import fitted, fitting, warn
from fastml._protocol.parameters import ARRAY, CLASS_WEIGHT, NONE, instance
from fastml._protocol.state import require, require_array, require_indices
from fastml._protocol.targets import Labels, check_label_columns, class_weights
from fastml.neighbors._base import (
    NEAREST_RULES,
    RADIUS_RULES,
    IndexedEstimator,
    NearestEstimator,
    RadiusEstimator,
)
from fastml.neighbors._votes import WEIGHTS, neighbor_weights

_VOTE_RULES = {"weights": WEIGHTS, "class_weight": CLASS_WEIGHT | instance("a list of dicts", list)}


class _Classifier(ClassifierMixin, MultiOutputMixin, IndexedEstimator):
    weights: Any
    class_weight: Any

    def _learn(self, X: Any, y: Any) -> list[Labels]:
        X = self._check_rows(X)
        outputs, rank = check_label_columns(y, X.shape[0])
        if rank == 2 and len(outputs) == 1:
            message = "A column-vector y was passed when a 1d array was expected. Use y.ravel()."
            warn(message, DataConversionWarning)
        self.outputs_2d_ = len(outputs) > 1
        self.classes_ = [out.classes for out in outputs] if self.outputs_2d_ else outputs[0].classes
        self._codes_ = [output.codes for output in outputs]
        self._class_weights_ = self._weigh_classes(outputs)
        self._build_index(X)
        return outputs

    def _weigh_classes(self, outputs: list[Labels]) -> list[Any]:
        if self.class_weight is None:
            return [None] * len(outputs)
        given = self.class_weight
        if not isinstance(given, list):
            given = [given] * (len(outputs) if given == "balanced" else 1)
        if len(given) != len(outputs):
            raise ValueError(f"class_weight must be a list of {len(outputs)} dicts, one an output.")
        for choice in given:
            CLASS_WEIGHT.check("Each output's class_weight", choice)
        ones = np.ones(len(outputs[0].codes))
        return [class_weights(*pair, ones) for pair in zip(given, outputs, strict=True)]

    def _class_lists(self) -> Any:
        return self.classes_ if self.outputs_2d_ else [self.classes_]

    def _count(self, found: Nearest | Within, tally: Any) -> list[np.ndarray]:
        """Return `winners` or `shares` for each output."""
        weights = neighbor_weights(self.weights, found)
        outputs = zip(self._codes_, self._class_lists(), self._class_weights_, strict=True)
        return [
            tally(found, weights, codes, len(classes), factors)
            for codes, classes, factors in outputs
        ]

    def _joined(self, columns: list[np.ndarray]) -> np.ndarray:
        return np.column_stack(columns) if self.outputs_2d_ else columns[0]

    def _check_state(self) -> None:
        super()._check_state()
        outputs = zip(self._codes_, self._class_lists(), self._class_weights_, strict=True)
        require(len(self._codes_) > 0, "there is an output")
        for codes, classes, factors in outputs:
            require(isinstance(classes, np.ndarray) and classes.ndim == 1, "classes_ is a vector")
            require_array("codes", codes, np.int32, self.n_samples_fit_)
            require_indices("codes", codes, 0, len(classes))
            if factors is not None:
                require_array("class weights", factors, np.float64, len(classes))

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.classifier_tags.multi_label = True
        return tags


class KNeighborsClassifier(_Classifier, NearestEstimator):
    """Classify a row by the vote of its k nearest training rows.

    Parameters
    ----------
    n_neighbors : int, default=5
        The number of neighbours.
    weights : {"uniform", "distance"} or callable, default="uniform"
        Equal, the inverse of the distance, or a function from distances to weights.
    algorithm : {"auto", "ball_tree", "kd_tree", "brute"}, default="auto"
        All give the same answer, so the fastest method for the data is used.
    leaf_size : int, default=30
        The most distinct rows in a leaf of the tree. It affects only speed and memory.
    p : float, default=2
        The power of the Minkowski metric.
    metric : str, default="minkowski"
        "minkowski", "euclidean", "manhattan", "chebyshev", "sqeuclidean", "cosine", "haversine"
        (latitude and longitude in radians) or "precomputed".
    metric_params : dict, default=None
        For the Minkowski metric, "p" and the features' weights "w".
    n_jobs : int, default=None
        The number of threads. None uses every core.
    eps : float, default=0.0
        Search faster by letting each neighbour be up to 1 + eps times as far as the true one.
    boxsize : float or array of shape (n_features,), default=None
        The sides of a periodic box, in which distances wrap around.
    class_weight : dict, list of dicts or "balanced", default=None
        Multiplies the votes for each class. "balanced" divides by its share of the rows.

    Attributes
    ----------
    classes_ : ndarray of shape (n_classes,), or a list of them
        The labels of each output. A tied vote goes to the first.
    outputs_2d_ : bool
        Whether y has several columns.
    n_samples_fit_ : int
        The number of training rows.
    effective_metric_ : str
        The metric, with Minkowski's powers 1, 2 and infinity under their own names.
    effective_metric_params_ : dict
        Its parameters.

    Examples
    --------
    >>> from fastml.neighbors import KNeighborsClassifier
    >>> model = KNeighborsClassifier(3).fit([[0], [1], [2], [3]], ["low", "low", "high", "high"])
    >>> model.predict([[0.8], [2.4]]).tolist()
    ['low', 'high']
    """

    _rules = NEAREST_RULES | _VOTE_RULES

    def __init__(
        self,
        n_neighbors: int = 5,
        *,
        weights: Any = "uniform",
        algorithm: str = "auto",
        leaf_size: int = 30,
        p: float | None = 2,
        metric: str = "minkowski",
        metric_params: dict[str, Any] | None = None,
        n_jobs: int | None = None,
        eps: float = 0.0,
        boxsize: Any = None,
        class_weight: Any = None,
    ) -> None:
        self.n_neighbors = n_neighbors
        self.weights = weights
        self.algorithm = algorithm
        self.leaf_size = leaf_size
        self.p = p
        self.metric = metric
        self.metric_params = metric_params
        self.n_jobs = n_jobs
        self.eps = eps
        self.boxsize = boxsize
        self.class_weight = class_weight

    @fitting
    def fit(self, X: Any, y: Any) -> Self:
        """Index the rows of X and keep their labels, of one output or several."""
        self._learn(X, y)
        return self

    @fitted
    def predict(self, X: Any) -> np.ndarray:
        """Return each row's class. X=None predicts each training row from the others."""
        votes = zip(self._class_lists(), self._count(self._nearest(X), winners), strict=True)
        return self._joined([classes[best] for classes, best in votes])

    @fitted
    def predict_proba(self, X: Any) -> Any:
        """Return each class's share of the vote; a list of such arrays for several outputs."""
        outputs = self._count(self._nearest(X), shares)
        return outputs if self.outputs_2d_ else outputs[0]


class RadiusNeighborsClassifier(_Classifier, RadiusEstimator):
    """Classify a row by the vote of the training rows within a radius.

    Parameters
    ----------
    radius : float, default=1.0
        The distance within which rows are neighbours.
    weights : {"uniform", "distance"} or callable, default="uniform"
        Equal, the inverse of the distance, or a function from distances to weights.
    outlier_label : label, list of labels or "most_frequent", default=None
        The prediction for a row with no neighbours. None makes that an error.
    class_weight : dict, list of dicts or "balanced", default=None
        Multiplies the votes for each class. "balanced" divides by its share of the rows.
    algorithm, leaf_size, p, metric, metric_params, n_jobs, boxsize : object
        The distance and the search, as in `NearestNeighbors`.

    Attributes
    ----------
    classes_ : ndarray of shape (n_classes,), or a list of them
        The labels of each output. A tied vote goes to the first.
    outlier_label_ : list or None
        The label, for each output, of a row with no neighbours.
    outputs_2d_ : bool
        Whether y has several columns.
    n_samples_fit_, effective_metric_, effective_metric_params_ : object
        As in `NearestNeighbors`.

    Examples
    --------
    >>> from fastml.neighbors import RadiusNeighborsClassifier
    >>> model = RadiusNeighborsClassifier(1.5, outlier_label=-1).fit([[0], [1], [5]], [7, 7, 8])
    >>> model.predict([[0.5], [4], [20]])
    array([ 7,  8, -1])
    """

    _rules: ClassVar = {
        **RADIUS_RULES,
        **_VOTE_RULES,
        "outlier_label": instance("a label", str, int, float, np.generic) | ARRAY | NONE,
    }

    def __init__(
        self,
        radius: float = 1.0,
        *,
        weights: Any = "uniform",
        algorithm: str = "auto",
        leaf_size: int = 30,
        p: float | None = 2,
        metric: str = "minkowski",
        outlier_label: Any = None,
        metric_params: dict[str, Any] | None = None,
        n_jobs: int | None = None,
        boxsize: Any = None,
        class_weight: Any = None,
    ) -> None:
        self.radius = radius
        self.weights = weights
        self.algorithm = algorithm
        self.leaf_size = leaf_size
        self.p = p
        self.metric = metric
        self.outlier_label = outlier_label
        self.metric_params = metric_params
        self.n_jobs = n_jobs
        self.boxsize = boxsize
        self.class_weight = class_weight

    @fitting
    def fit(self, X: Any, y: Any) -> Self:
        """Index the rows of X and keep their labels, of one output or several."""
        self.outlier_label_ = self._outlier_labels(self._learn(X, y))
        return self

    def _outlier_labels(self, outputs: list[Labels]) -> list[Any] | None:
        given = self.outlier_label
        if given is None:
            return None
        if isinstance(given, str) and given == "most_frequent":
            return [classes[np.bincount(codes).argmax()] for classes, codes in outputs]
        labels = list(given) if ARRAY.accepts(given) else [given] * len(outputs)
        if len(labels) != len(outputs):
            raise ValueError(
                f"outlier_label must have one label for each of {len(outputs)} outputs."
            )
        for label, (classes, _) in zip(labels, outputs, strict=True):
            is_text = classes.dtype.kind == "U"
            if np.ndim(label) or (classes.dtype != object and isinstance(label, str) != is_text):
                raise TypeError(
                    f"outlier_label {label!r} is not of the type of the classes {classes}."
                )
        return labels

    def _neighborhoods(self, X: Any) -> tuple[Within, np.ndarray]:
        """Return the neighbours, and the queries that have none."""
        found = self._within(X)
        outliers = np.flatnonzero(np.diff(found.edges) == 0)
        if outliers.size and self.outlier_label_ is None:
            raise ValueError(
                f"No neighbors found for test samples {outliers}. Use a larger radius, or give "
                "such rows a label with outlier_label."
            )
        return found, outliers

    @fitted
    def predict(self, X: Any) -> np.ndarray:
        """Return each row's class. X=None predicts each training row from the others."""
        found, outliers = self._neighborhoods(X)
        columns = []
        for output, best in enumerate(self._count(found, winners)):
            labels = self._class_lists()[output]
            if self.outlier_label_ is not None:
                best[outliers] = len(labels)
                labels = np.append(labels, self.outlier_label_[output])
            columns.append(labels[best])
        return self._joined(columns)

    @fitted
    def predict_proba(self, X: Any) -> Any:
        """Return each class's share of the vote; a list of such arrays for several outputs."""
        found, outliers = self._neighborhoods(X)
        outputs = self._count(found, shares)
        if outliers.size and self.outlier_label_ is not None:
            parts = zip(outputs, self._class_lists(), self.outlier_label_, strict=True)
            for probabilities, classes, label in parts:
                probabilities[outliers] = classes == label
                if label not in classes:
                    warn(
                        f"Outlier label {label} is not in training classes, so outliers get zeros."
                    )
        return outputs if self.outputs_2d_ else outputs[0]
