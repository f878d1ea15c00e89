from fastml.decision import MinimumRiskClassifier
from fastml.mixture import GaussianMixture
from fastml.naive_bayes import GaussianNB
from tests.contract.catalogue import Case

SEEDING = {"check_sample_weight_equivalence_on_dense_data": "the starts are random"}

CASES = [
    Case(GaussianMixture()),
    Case(GaussianMixture(2, covariance_type="diag"), SEEDING),
    Case(MinimumRiskClassifier(GaussianNB())),
]
