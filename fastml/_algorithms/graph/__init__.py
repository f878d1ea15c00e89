"""Drivers for graphs: the Laplacian eigensolver, cuts, PageRank and label diffusion."""
