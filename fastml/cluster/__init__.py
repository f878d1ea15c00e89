"""Clustering."""

from fastml.cluster._cluster_count import InertiaCurve, choose_n_clusters
from fastml.cluster._kernel_kmeans import KernelKMeans
from fastml.cluster._kmeans import KMeans, k_means, kmeans_plusplus
from fastml.cluster._kmedoids import KMedoids
from fastml.cluster._minibatch import MiniBatchKMeans
from fastml.cluster._spectral import SpectralClustering, spectral_clustering

__all__ = [
    "InertiaCurve",
    "KMeans",
    "KMedoids",
    "KernelKMeans",
    "MiniBatchKMeans",
    "SpectralClustering",
    "choose_n_clusters",
    "k_means",
    "kmeans_plusplus",
    "spectral_clustering",
]
