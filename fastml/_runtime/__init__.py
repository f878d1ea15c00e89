"""Compilation, threads, memory and progress bars. Imports nothing else from fastml."""
