"""Matrix decompositions."""

from fastml.decomposition._coding import SparseCoder
from fastml.decomposition._dictionary import DictionaryLearning, SparsePCA
from fastml.decomposition._kernel_pca import KernelPCA
from fastml.decomposition._nmf import NMF
from fastml.decomposition._pca import PCA
from fastml.decomposition._truncated_svd import TruncatedSVD

__all__ = [
    "NMF",
    "PCA",
    "DictionaryLearning",
    "KernelPCA",
    "SparseCoder",
    "SparsePCA",
    "TruncatedSVD",
]
