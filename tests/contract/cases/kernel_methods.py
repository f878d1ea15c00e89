from fastml.cluster import KernelKMeans
from fastml.decomposition import KernelPCA
from fastml.kernel_methods import (
    KernelLogisticRegression,
    KernelNeighborsClassifier,
    KernelPerceptron,
)
from fastml.kernel_ridge import KernelRidge
from tests.contract.catalogue import Case

RANDOM_STARTS = {
    f"check_sample_weight_equivalence_on_{form}_data": "the seeds agree only in distribution"
    for form in ("dense", "sparse")
}

CASES = [
    Case(KernelRidge(kernel="rbf", gamma=0.02, alpha=0.01)),
    Case(KernelPCA(2, kernel="rbf", gamma=0.02)),
    Case(KernelPCA(2)),
    Case(KernelLogisticRegression(kernel="linear", tol=1e-10)),
    Case(KernelKMeans(3), RANDOM_STARTS),
    Case(KernelPerceptron(max_iter=5, average=True)),
    Case(KernelLogisticRegression(kernel="poly", degree=2, coef0=1, tol=1e-10)),
    Case(KernelNeighborsClassifier()),
    Case(KernelNeighborsClassifier(kernel="poly", coef0=1, weights="distance")),
]
