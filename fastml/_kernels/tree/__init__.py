"""Kernels of decision trees: encoding columns, searching splits, growing and walking."""
