"""The parts of scikit-learn's protocol that estimators use as they are."""

from sklearn.base import (
    ClassifierMixin,
    ClassNamePrefixFeaturesOutMixin,
    ClusterMixin,
    DensityMixin,
    MetaEstimatorMixin,
    MultiOutputMixin,
    OutlierMixin,
    RegressorMixin,
    TransformerMixin,
    clone,
    is_classifier,
    is_regressor,
)
from sklearn.exceptions import ConvergenceWarning, DataConversionWarning, NotFittedError
from sklearn.utils import Bunch, Tags, get_tags
from sklearn.utils.class_weight import compute_class_weight, compute_sample_weight
from sklearn.utils.metaestimators import available_if
from sklearn.utils.validation import has_fit_parameter

__all__ = [
    "Bunch",
    "ClassNamePrefixFeaturesOutMixin",
    "ClassifierMixin",
    "ClusterMixin",
    "ConvergenceWarning",
    "DataConversionWarning",
    "DensityMixin",
    "MetaEstimatorMixin",
    "MultiOutputMixin",
    "NotFittedError",
    "OutlierMixin",
    "RegressorMixin",
    "Tags",
    "TransformerMixin",
    "available_if",
    "clone",
    "compute_class_weight",
    "compute_sample_weight",
    "get_tags",
    "has_fit_parameter",
    "is_classifier",
    "is_regressor",
]
