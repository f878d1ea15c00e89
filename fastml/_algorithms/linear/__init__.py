"""Drivers of the linear models: designs, losses, penalties and solvers."""
