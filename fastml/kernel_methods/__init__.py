"""Classifiers that work in a kernel's feature space."""

from fastml.kernel_methods._logistic import KernelLogisticRegression
from fastml.kernel_methods._neighbors import KernelNeighborsClassifier
from fastml.kernel_methods._perceptron import KernelPerceptron

__all__ = ["KernelLogisticRegression", "KernelNeighborsClassifier", "KernelPerceptron"]
