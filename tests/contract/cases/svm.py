from fastml.svm import SVC, SVR, OneClassSVM
from tests.contract.catalogue import Case


def weights_differ(reason):
    return {
        f"check_sample_weight_equivalence_on_{form}_data": reason for form in ("dense", "sparse")
    }


CASES = [
    Case(SVC(tol=1e-11)),
    Case(
        SVC(kernel="linear", C=0.01, probability=True),
        weights_differ("copies of a row fall into different folds"),
    ),
    Case(SVR(tol=1e-11)),
    Case(
        OneClassSVM(tol=1e-11), weights_differ("rounding picks the side of a row on the boundary")
    ),
]
