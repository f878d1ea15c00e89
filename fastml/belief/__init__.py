"""Belief networks over discrete variables."""

from fastml.belief._network import BeliefNetwork

__all__ = ["BeliefNetwork"]
