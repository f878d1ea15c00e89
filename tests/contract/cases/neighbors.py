from fastml.neighbors import (
    KNeighborsClassifier,
    LocalOutlierFactor,
    RadiusNeighborsClassifier,
    RadiusNeighborsRegressor,
)
from tests.contract.catalogue import Case

CASES = [
    Case(KNeighborsClassifier()),
    Case(
        RadiusNeighborsClassifier(),
        {"check_class_weight_classifiers": "no rows lie within the radius, so none vote"},
    ),
    Case(RadiusNeighborsRegressor()),
    Case(LocalOutlierFactor()),
    Case(LocalOutlierFactor(novelty=True)),
]
