"""Train a convolutional network to over 90% on Fashion-MNIST (Xiao, Rasul and Vollgraf, 2017).

python examples/fashion_mnist.py /usr/share/datasets/fashion-mnist
"""

import argparse
import gzip
from pathlib import Path

import numpy as np

from fastml.neural_network import ConvNetClassifier

HOW_TO_GET_IT = (
    "On Debian or Ubuntu, `apt-get install dataset-fashion-mnist` puts the data in "
    "/usr/share/datasets/fashion-mnist. Elsewhere, download the four .gz files from "
    "https://github.com/zalandoresearch/fashion-mnist into a folder."
)
LAYERS = [
    ("conv", 32, 3),
    ("max_pool", 2),
    ("conv", 64, 3),
    ("max_pool", 2),
    ("dropout", 0.25),
    ("dense", 128),
]


def load(folder, part):
    """Return the images and the labels of "train" or "t10k"."""

    def read(name, header):
        content = gzip.decompress((folder / f"{part}-{name}-ubyte.gz").read_bytes())
        return np.frombuffer(content, np.uint8, offset=header)

    return read("images-idx3", 16).reshape(-1, 28, 28), read("labels-idx1", 8)


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0], epilog=HOW_TO_GET_IT)
    parser.add_argument("folder", type=Path, help="where the four .gz files are")
    parser.add_argument("--epochs", type=int, default=3)
    arguments = parser.parse_args()
    try:
        train, test = load(arguments.folder, "train"), load(arguments.folder, "t10k")
    except FileNotFoundError as error:
        parser.error(f"{error.filename} is missing. {HOW_TO_GET_IT}")

    model = ConvNetClassifier(LAYERS, max_iter=arguments.epochs, random_state=0, verbose=True)
    print(f"Test accuracy: {model.fit(*train).score(*test):.1%}")


if __name__ == "__main__":
    main()
