"""Classifiers that learn from unlabelled rows too."""

from fastml.semi_supervised._label_propagation import LabelPropagation, LabelSpreading

__all__ = ["LabelPropagation", "LabelSpreading"]
