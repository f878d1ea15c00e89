"""Clustering."""

from fastml.cluster._agglomerative import AgglomerativeClustering, linkage
from fastml.cluster._cluster_count import InertiaCurve, choose_n_clusters
from fastml.cluster._consensus import ConsensusClustering
from fastml.cluster._dbscan import DBSCAN, dbscan
from fastml.cluster._kernel_kmeans import KernelKMeans
from fastml.cluster._kmeans import KMeans, k_means, kmeans_plusplus
from fastml.cluster._kmedoids import KMedoids
from fastml.cluster._minibatch import MiniBatchKMeans
from fastml.cluster._spectral import SpectralClustering, spectral_clustering

__all__ = [
    "DBSCAN",
    "AgglomerativeClustering",
    "ConsensusClustering",
    "InertiaCurve",
    "KMeans",
    "KMedoids",
    "KernelKMeans",
    "MiniBatchKMeans",
    "SpectralClustering",
    "choose_n_clusters",
    "dbscan",
    "k_means",
    "kmeans_plusplus",
    "linkage",
    "spectral_clustering",
]
