"""Low-dimensional maps of data that lies on a curved surface."""

from fastml.manifold._isomap import Isomap
from fastml.manifold._mds import MDS, Sammon
from fastml.manifold._scaling import ClassicalMDS
from fastml.manifold._spectral import SpectralEmbedding, spectral_embedding
from fastml.manifold._tsne import TSNE

__all__ = [
    "MDS",
    "TSNE",
    "ClassicalMDS",
    "Isomap",
    "Sammon",
    "SpectralEmbedding",
    "spectral_embedding",
]
