"""Aligning sequences, and walking Markov chains."""
