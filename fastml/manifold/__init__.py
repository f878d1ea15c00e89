"""Low-dimensional maps of data that lies on a curved surface."""

from fastml.manifold._spectral import SpectralEmbedding, spectral_embedding

__all__ = ["SpectralEmbedding", "spectral_embedding"]
