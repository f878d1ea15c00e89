"""How much a model owes to the luck of its training rows."""

from fastml.evaluation._bias_variance import BiasVariance, bias_variance
from fastml.evaluation._bootstrap import BootstrapResult, bootstrap

__all__ = ["BiasVariance", "BootstrapResult", "bias_variance", "bootstrap"]
