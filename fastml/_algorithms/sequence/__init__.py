"""Drivers for alignments and Markov chains."""
