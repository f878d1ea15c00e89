"""Neural networks: their layout, training loops and prediction."""
