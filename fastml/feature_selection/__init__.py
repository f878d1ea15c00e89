"""Choosing the columns that predict a target."""

from fastml.feature_selection._signal_to_noise import signal_to_noise
from fastml.feature_selection._stepwise import StepwiseSelector

__all__ = ["StepwiseSelector", "signal_to_noise"]
