"""Regression, components, clusters and classifiers in a kernel's feature space."""
