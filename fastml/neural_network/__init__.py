"""Modest neural networks for the CPU: perceptrons, convolutions, autoencoders and GANs."""

from fastml.neural_network._autoencoder import Autoencoder
from fastml.neural_network._convnet import ConvNetClassifier
from fastml.neural_network._gan import GAN
from fastml.neural_network._mlp import MLPClassifier, MLPRegressor

__all__ = ["GAN", "Autoencoder", "ConvNetClassifier", "MLPClassifier", "MLPRegressor"]
