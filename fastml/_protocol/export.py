"""`fastml.to_sklearn`: fitted models as scikit-learn's own classes, for tools that know only those.

scikit-learn has no public way to set fitted state, so this fills in its private attributes too.
"""

import copy
from collections.abc import Iterator
from importlib import import_module
from inspect import signature
from typing import Any

import numpy as np
from scipy import sparse
from sklearn.preprocessing import LabelBinarizer
from sklearn.tree._tree import NODE_DTYPE, Tree
from sklearn.utils.validation import check_is_fitted

from fastml._protocol.estimator import Estimator, is_fitted_name
from fastml._protocol.stored import ModelError, is_ours

_FLOAT32_DIGITS = 6  # decimals of so many significant digits stay distinct in float32


def to_sklearn(model: Any) -> Any:
    """Return the fitted scikit-learn estimator that predicts what `model` does.

    Tools such as SHAP, skl2onnx and Treelite accept the result. It shares no memory with `model`.

    Parameters
    ----------
    model : estimator
        A fitted tree, forest, support vector machine, k-means or linear model of fastml's.

    Returns
    -------
    estimator
        The scikit-learn class of the same name.

    Raises
    ------
    ValueError
        If scikit-learn cannot express the model. The message names what stands in the way.

    Examples
    --------
    >>> import fastml
    >>> model = fastml.tree.DecisionTreeClassifier().fit([[0], [1]], ["no", "yes"])
    >>> type(fastml.to_sklearn(model)).__module__
    'sklearn.tree._classes'
    """
    if not (isinstance(model, Estimator) and is_ours(type(model))):
        raise TypeError(f"model must be one of fastml's own estimators; got {model!r:.80}.")
    model = model._stored_form()
    name, family = type(model).__name__, type(model).__module__.split(".")[1]
    if name not in _COMPLETIONS:
        raise _refusal(model, f"only these are converted: {', '.join(_COMPLETIONS)}")
    check_is_fitted(model)
    twin = _unfitted(model, getattr(import_module(f"sklearn.{family}"), name))
    for attribute, value in vars(model).items():
        if is_fitted_name(attribute) and attribute[0] != "_" and attribute not in _REBUILT:
            vars(twin)[attribute] = _copied(value)
    if "_sklearn_output_config" in vars(model):
        twin._sklearn_output_config = copy.deepcopy(model._sklearn_output_config)
    _COMPLETIONS[name](model, twin)
    return twin


def _refusal(model: Any, reason: str) -> ModelError:
    return ModelError(f"This {type(model).__name__} cannot become scikit-learn's: {reason}.")


def _unfitted(model: Any, kind: type) -> Any:
    return kind(**{name: _copied(getattr(model, name)) for name in signature(kind).parameters})


def _copied(value: Any) -> Any:
    if isinstance(value, Iterator):  # splits given as cv, which the fit has used up
        return []
    return np.array(value, order="C") if isinstance(value, np.ndarray) else copy.deepcopy(value)


def _tree(model: Any, twin: Any, owner: Any = None) -> None:
    owner, tree = owner or model, model.tree_
    names = getattr(owner, "feature_names_in_", np.arange(tree.n_features))
    if categorical := [j for j, levels in enumerate(owner.categories_ or []) if levels is not None]:
        raise _refusal(
            owner,
            f"it has no categorical splits, as on the columns {names[categorical].tolist()}. "
            "One-hot encode them and fit again",
        )
    if tree.needs_float64.size:
        raise _refusal(
            owner,
            f"its trees read X as float32, which cannot separate the values at a split on the "
            f"columns {names[tree.needs_float64].tolist()}. Subtract any large offset from them, "
            "or fit on X.astype('float32')",
        )
    nodes = np.zeros(tree.node_count, NODE_DTYPE)
    aliases = {"left_child": "children_left", "right_child": "children_right"}
    for field in NODE_DTYPE.names:
        nodes[field] = getattr(tree, aliases.get(field, field))
    nodes["threshold"] = _for_float32(tree.threshold)
    twin.tree_ = Tree(tree.n_features, tree.n_classes.astype(np.intp), tree.n_outputs)
    sizes = {"max_depth": tree.max_depth, "node_count": tree.node_count}
    twin.tree_.__setstate__({**sizes, "nodes": nodes, "values": _copied(tree.value)})


def _for_float32(thresholds: np.ndarray) -> np.ndarray:
    """Return thresholds that send a short decimal the same way once it is rounded to float32.

    A split between 0.1 and 0.3 lies within float64's rounding of 0.2, which other rows hold.
    """
    size = abs(thresholds).clip(1e-15, 10.0**_FLOAT32_DIGITS)
    scale = 10 ** (_FLOAT32_DIGITS - 1 - np.floor(np.log10(size)))
    decimals = np.round(thresholds * scale) / scale
    is_decimal = (scale >= 1) & np.isclose(decimals, thresholds, rtol=1e-12, atol=0)
    rounded = np.where(is_decimal, decimals, 0).astype(np.float32)
    moved = np.where(decimals <= thresholds, rounded, np.nextafter(rounded, -np.inf))
    return np.where(is_decimal, moved, thresholds)


def _forest(model: Any, twin: Any) -> None:
    twin._validate_estimator()
    twin.estimators_ = []
    for member in model.estimators_:
        tree = twin._make_estimator()
        for name in "n_features_in_", "n_outputs_", "max_features_", "classes_", "n_classes_":
            if hasattr(member, name):
                setattr(tree, name, _copied(getattr(member, name)))
        _tree(member, tree, model)
    twin.n_estimators = len(twin.estimators_)  # Treelite counts the trees by it


def _kernel_machine(model: Any, twin: Any) -> None:
    kernel = model._kernel_
    if callable(kernel["name"]):
        raise _refusal(model, "it keeps all training rows for a callable kernel. Precompute it")
    if getattr(model, "temperature_", None) is not None:
        raise _refusal(
            model,
            "it calibrates probability=True in another way. Fit without that, and wrap the result "
            "in CalibratedClassifierCV(method='temperature')",
        )
    twin.set_params(kernel=kernel["name"], degree=int(kernel["degree"]), coef0=kernel["coef0"])
    twin._gamma, twin._sparse = kernel["gamma"], sparse.issparse(twin.support_vectors_)
    twin.support_vectors_ = twin.support_vectors_.astype(np.float64)
    twin._effective_probability, twin._probA, twin._probB = False, np.empty(0), np.empty(0)
    counts = vars(twin).pop("n_support_")
    twin._n_support = counts if hasattr(model, "classes_") else counts.repeat(2)
    if twin._sparse:  # LIBSVM reads only the data, so the zeros must be there too
        coefficients = twin.dual_coef_.toarray()
        twin.dual_coef_ = sparse.csr_array(np.ones_like(coefficients))
        twin.dual_coef_.data = coefficients.ravel()
    sign = -1 if len(counts) == 2 else 1  # LIBSVM's positive class is the first
    twin._dual_coef_, twin._intercept_ = sign * twin.dual_coef_, sign * twin.intercept_


def _kmeans(model: Any, twin: Any) -> None:
    if model._is_cosine_:
        raise _refusal(model, "it has no metric='cosine'")
    if isinstance(model.init, str) and model.init == "random-partition":
        twin.init = "random"
    twin._n_features_out, twin._n_threads = len(twin.cluster_centers_), 1


def _linear(model: Any, twin: Any) -> None:
    """Leave it: coef_, intercept_ and classes_ are all that predictions read."""


def _ridge_classifier(model: Any, twin: Any) -> None:
    y = np.eye(len(twin.classes_), dtype=int) if model._is_multilabel_ else twin.classes_
    twin._label_binarizer = LabelBinarizer(neg_label=-1).fit(y)


def _poisson(model: Any, twin: Any) -> None:
    twin._base_loss = twin._get_loss()


_REBUILT = {"tree_", "estimator_", "estimators_", "categories_"}
_COMPLETIONS = {
    name: complete
    for complete, names in [
        (_tree, "DecisionTreeClassifier DecisionTreeRegressor"),
        (_forest, "RandomForestClassifier RandomForestRegressor"),
        (_forest, "ExtraTreesClassifier ExtraTreesRegressor"),
        (_kernel_machine, "SVC SVR OneClassSVM"),
        (_kmeans, "KMeans MiniBatchKMeans"),
        (_linear, "LinearSVC LinearSVR LinearRegression Ridge RidgeCV Lasso LassoCV ElasticNet"),
        (_linear, "LogisticRegression HuberRegressor QuantileRegressor"),
        (_linear, "Perceptron SGDClassifier SGDRegressor"),
        (_ridge_classifier, "RidgeClassifier"),
        (_poisson, "PoissonRegressor"),
    ]
    for name in names.split()
}
