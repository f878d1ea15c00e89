"""Classifiers that take the features to be independent within each class."""

from fastml.naive_bayes._categorical import CategoricalNB
from fastml.naive_bayes._counts import BernoulliNB, MultinomialNB
from fastml.naive_bayes._gaussian import GaussianNB

__all__ = ["BernoulliNB", "CategoricalNB", "GaussianNB", "MultinomialNB"]
