"""Neural networks."""

import numpy as np

from . import data
from .common import SIZES, Benchmark, find


class MLPFitImages(Benchmark):
    """MLPClassifier, 5 epochs on 60,000 float32 images of 784 pixels."""

    params = [SIZES, ["fastml", "sklearn"]]
    estimator, max_iter = "MLPClassifier", 5

    def load(self, size):
        return data.images(*{"small": (500, 8), "large": (60_000, 28)}[size])

    def prepare(self, size, library):
        self.X, self.y = self.load(size)
        kind = find(f"{library}.neural_network.{self.estimator}")
        return lambda: kind(max_iter=self.max_iter, random_state=0).fit(self.X, self.y)

    def score(self, model):
        return model.score(self.X, self.y)


class MLPFitTable(MLPFitImages):
    """MLPRegressor, 30 epochs on 20,000 x 16 float64."""

    estimator, max_iter = "MLPRegressor", 30

    def load(self, size):
        return data.table({"small": 500, "large": 20_000}[size], 16)


class MLPFitSparse(MLPFitImages):
    """MLPClassifier, 2 epochs on 10,000 sparse documents of 20,000 words."""

    max_iter = 2

    def load(self, size):
        return data.documents(*{"small": (500, 500), "large": (10_000, 20_000)}[size])


class MLPPredict(MLPFitImages):
    """MLPClassifier.predict on 60,000 float32 images of 784 pixels."""

    max_iter = 1

    def prepare(self, size, library):
        model = super().prepare(size, library)()
        return lambda: model.predict(self.X)

    def score(self, labels):
        return np.mean(labels == self.y)


def torch_convnet(side):
    """Return ConvNetClassifier's default network."""
    nn = find("torch.nn")
    find("torch.manual_seed")(0)
    return nn.Sequential(
        *(nn.Conv2d(1, 32, 3, padding=1), nn.ReLU(inplace=True), nn.MaxPool2d(2)),
        *(nn.Conv2d(32, 64, 3, padding=1), nn.ReLU(inplace=True), nn.MaxPool2d(2)),
        *(nn.Dropout(0.25), nn.Flatten(), nn.Linear(64 * (side // 4) ** 2, 128)),
        *(nn.ReLU(inplace=True), nn.Linear(128, 10)),
    ).to(memory_format=find("torch.channels_last"))  # its faster layout on a CPU


def torch_epoch(images, labels):
    """Train that network for one epoch; return the mean loss."""
    nn, as_tensor = find("torch.nn"), find("torch.as_tensor")
    network = torch_convnet(images.shape[1])
    optimiser = find("torch.optim.Adam")(network.parameters(), lr=0.002, fused=True)
    images, labels, total = as_tensor(images)[:, None], as_tensor(labels), 0.0
    for batch in find("torch.randperm")(len(labels)).split(64):
        optimiser.zero_grad()
        loss = nn.functional.cross_entropy(network(images[batch]), labels[batch])
        loss.backward()
        optimiser.step()
        total += loss.item() * len(batch)
    return total / len(labels)


class ConvNetEpoch(Benchmark):
    """ConvNetClassifier, one epoch of the Fashion-MNIST example's network on 60,000 images."""

    params = [SIZES, ["fastml", "torch"]]
    timeout = 300

    def prepare(self, size, library):
        X, y = data.images({"small": 256, "large": 60_000}[size], 28)
        images = ((X - X.mean()) / X.std()).reshape(-1, 28, 28)  # as fastml would
        if library == "torch":
            torch_epoch(images[:64], y[:64])  # loads its libraries
            return lambda: torch_epoch(images, y)
        kind = find("fastml.neural_network.ConvNetClassifier")
        return lambda: (
            kind(max_iter=1, learning_rate="constant", random_state=0).fit(images, y).loss_
        )

    def score(self, loss):
        return -loss


class ConvNetPredict(Benchmark):
    """ConvNetClassifier.predict on 10,000 images of 28 x 28 pixels."""

    params = [SIZES, ["fastml"]]

    def prepare(self, size, library):
        X, self.y = data.images({"small": 256, "large": 10_000}[size], 28)
        model = find("fastml.neural_network.ConvNetClassifier")(max_iter=1, random_state=0)
        model.fit(X, self.y)
        return lambda: model.predict(X)

    def score(self, labels):
        return np.mean(labels == self.y)


class AutoencoderFitTransform(Benchmark):
    """Autoencoder, 5 epochs on 10,000 images of 784 pixels, then encoding and decoding them."""

    params = [SIZES, ["fastml"]]

    def prepare(self, size, library):
        self.X, _ = data.images(*{"small": (500, 8), "large": (10_000, 28)}[size])
        model = find("fastml.neural_network.Autoencoder")(16, max_iter=5, random_state=0)
        return lambda: model.inverse_transform(model.fit_transform(self.X))

    def score(self, rebuilt):
        return -np.mean((rebuilt - self.X) ** 2)


class GANFitSample(Benchmark):
    """GAN, 5,000 steps on 10,000 rows of eight clusters in the plane, then as many samples."""

    params = [SIZES, ["fastml"]]

    def prepare(self, size, library):
        self.X, _ = data.blobs(10_000, 2, 8, np.float32)
        n_steps = {"small": 50, "large": 5000}[size]
        model = find("fastml.neural_network.GAN")(n_steps=n_steps, random_state=0)
        return lambda: model.fit(self.X).sample(len(self.X), random_state=0)

    def score(self, samples):
        return -np.mean(abs(np.sort(samples, axis=0) - np.sort(self.X, axis=0)))
