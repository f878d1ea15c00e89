from fastml.ensemble import (
    AdaBoostClassifier,
    AdaBoostRegressor,
    ExtraTreesClassifier,
    ExtraTreesRegressor,
    RandomForestClassifier,
    RandomForestRegressor,
)
from tests.contract.catalogue import Case

RESAMPLED = dict.fromkeys(
    [f"check_sample_weight_equivalence_on_{kind}_data" for kind in ("dense", "sparse")],
    "rows are drawn at random, so weights equal repeats only in distribution",
)

CASES = [
    Case(RandomForestClassifier(5), RESAMPLED),
    Case(RandomForestRegressor(5), RESAMPLED),
    Case(ExtraTreesClassifier(5)),
    Case(ExtraTreesRegressor(5)),
    Case(AdaBoostClassifier(n_estimators=5)),
    Case(AdaBoostRegressor(n_estimators=5), RESAMPLED),
]
