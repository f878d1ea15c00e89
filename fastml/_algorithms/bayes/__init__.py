"""Drivers of the probabilistic models: Gaussians, counts and Bayes' rule."""
