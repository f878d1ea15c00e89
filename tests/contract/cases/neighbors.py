from fastml.neighbors import (
    KNeighborsClassifier,
    LocalOutlierFactor,
    RadiusNeighborsClassifier,
    RadiusNeighborsRegressor,
)
from tests.contract.catalogue import Case

CASES = [
    Case(KNeighborsClassifier()),
    Case(RadiusNeighborsClassifier(outlier_label="most_frequent")),
    Case(RadiusNeighborsRegressor()),
    Case(LocalOutlierFactor()),
    Case(LocalOutlierFactor(novelty=True)),
]
