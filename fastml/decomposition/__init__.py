"""Matrix decompositions."""

from fastml.decomposition._kernel_pca import KernelPCA

__all__ = ["KernelPCA"]
