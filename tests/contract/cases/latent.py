import numpy as np

from fastml.decomposition import NMF, PCA, DictionaryLearning, SparseCoder, SparsePCA, TruncatedSVD
from fastml.manifold import MDS, TSNE, ClassicalMDS, Isomap, Sammon
from fastml.recommend import MatrixFactorization
from tests.contract.cases.mining import tokens
from tests.contract.catalogue import Case


def five_columns(n_rows):
    """A given dictionary fixes the width, which scikit-learn's checks vary."""
    return np.random.default_rng(0).normal(size=(n_rows, 5))


CASES = [
    Case(PCA(whiten=True)),
    Case(TruncatedSVD(1)),
    Case(NMF(2, max_iter=20)),
    Case(SparsePCA(2, max_iter=3)),
    Case(DictionaryLearning(2, max_iter=20, tol=1e-6, transform_algorithm="lasso_cd")),
    Case(SparseCoder(np.eye(3, 5).tolist()), own_data=five_columns),
    Case(MatrixFactorization(3), own_data=tokens(2, 40)),
    Case(ClassicalMDS(1)),
    Case(MDS(max_iter=2)),
    Case(Sammon(1, max_iter=2)),
    Case(Isomap(n_components=1)),
    Case(TSNE(perplexity=2, max_iter=250, angle=0.8)),
]
