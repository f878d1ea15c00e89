"""Decisions from probabilities and losses."""

from fastml.decision._minimum_risk import MinimumRiskClassifier

__all__ = ["MinimumRiskClassifier"]
