"""The layer engine: products, layers, losses and the training step."""
