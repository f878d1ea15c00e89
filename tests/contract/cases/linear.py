from fastml import linear_model as lm
from fastml.feature_selection import StepwiseSelector
from fastml.svm import LinearSVC, LinearSVR
from tests.contract.catalogue import Case


def weights_differ(reason):
    forms = "dense", "sparse"
    return {f"check_sample_weight_equivalence_on_{form}_data": reason for form in forms}


STOCHASTIC = weights_differ("a weight scales one step, whereas repeated rows take several")

# scikit-learn compares weights with repeated rows to seven digits, hence the tolerances.
CASES = [
    Case(LinearSVC(tol=1e-10)),
    Case(LinearSVR(tol=1e-10)),
    Case(lm.LogisticRegression(tol=1e-10)),
    Case(lm.LogisticRegression(tol=1e-10, l1_ratio=0.5)),
    Case(lm.PoissonRegressor(tol=1e-10)),
    Case(lm.OrdinalRegression(tol=1e-10)),
    Case(lm.PairwiseRanker(tol=1e-10)),
    Case(lm.LassoCV(alphas=5)),
    Case(lm.SGDClassifier(), STOCHASTIC),
    Case(lm.SGDRegressor(), STOCHASTIC),
    Case(lm.Perceptron(), STOCHASTIC),
    Case(lm.ChebyshevRegressor(), weights_differ("with more columns than rows, many fits tie")),
    Case(StepwiseSelector()),
]
