"""Building blocks that kernels of any family may use."""
