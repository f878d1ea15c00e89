"""Clustering."""

from fastml.cluster._kmeans import KMeans, kmeans_plusplus
from fastml.cluster._spectral import SpectralClustering, spectral_clustering

__all__ = ["KMeans", "SpectralClustering", "kmeans_plusplus", "spectral_clustering"]
