"""Neural networks, for an epoch or two: both sides take the same steps."""

from functools import partial

import numpy as np

from asv_bench.benchmarks.common import find
from asv_bench.benchmarks.neural import torch_convnet, torch_epoch
from asv_bench.sweep.subject import Subject, estimator

EPOCH = {"max_iter": 1}
STREAM = {"partial_fit": lambda model, table: model.partial_fit(table.X, table.y)}
FLOATS = "float64", "float32"
CLASSIFIER, REGRESSOR = "neural_network.MLPClassifier", "neural_network.MLPRegressor"
GAN_STEPS = 50


def perceptron(path, setting, params=None, **options):
    return estimator(path, setting, params=EPOCH | (params or {}), model_rows=300, **options)


def with_targets(path, setting, targets):
    def calls(library, table):
        kind, y = find(f"{library}.{path}"), targets(table)
        model = kind(random_state=0, **EPOCH).fit(table.X[:300], y[:300])
        return {
            "predict": partial(model.predict, table.X),
            "fit": lambda: kind(random_state=0, **EPOCH).fit(table.X, y),
        }

    shapes = {"columns": (10,), "forms": ("float64",)}
    return Subject(path, partial(calls, "fastml"), partial(calls, "sklearn"), setting, **shapes)


def autoencoder(table):
    new = partial(find("fastml.neural_network.Autoencoder"), random_state=0, **EPOCH)
    model = new().fit(table.X[:300])
    return {
        "transform one row": partial(model.transform, table.X[:1]),
        "transform": partial(model.transform, table.X),
        "inverse_transform": partial(model.inverse_transform, model.transform(table.X)),
        "fit": lambda: new().fit(table.X),
    }


def perceptrons_as_autoencoder(table):
    """The same layers as a regression of X on itself, and each half as a regression of its own."""
    new = partial(find(f"sklearn.{REGRESSOR}"), batch_size=64, random_state=0, **EPOCH)
    X, codes = table.X, np.asarray(table.X)[:, :2].copy()
    encoder = new(hidden_layer_sizes=256).fit(X[:300], codes[:300])
    decoder = new(hidden_layer_sizes=256).fit(codes[:300], X[:300])
    return {
        "transform one row": partial(encoder.predict, X[:1]),
        "transform": partial(encoder.predict, X),
        "inverse_transform": partial(decoder.predict, codes),
        "fit": lambda: new(hidden_layer_sizes=(256, 2, 256)).fit(X, X),
    }


def images_of(table):
    side = round(table.X.shape[1] ** 0.5)
    return table.X.reshape(-1, side, side)


def convnet(table):
    new = partial(find("fastml.neural_network.ConvNetClassifier"), random_state=0, **EPOCH)
    images = images_of(table)
    model = new().fit(images[:300], table.y[:300])
    return {
        "predict one row": partial(model.predict, images[:1]),
        "predict": partial(model.predict, images),
        "fit": lambda: new().fit(images, table.y),
    }


def torch_as_convnet(table):
    images = images_of(table).astype(np.float32)
    network, tensor = torch_convnet(images.shape[1]).eval(), find("torch.as_tensor")(images)

    @find("torch.inference_mode")()
    def predict(rows):
        return [network(batch).argmax(1) for batch in rows[:, None].split(256)]

    torch_epoch(images[:64], table.y[:64])  # loads its libraries
    return {
        "predict one row": partial(predict, tensor[:1]),
        "predict": partial(predict, tensor),
        "fit": partial(torch_epoch, images, table.y),
    }


def gan(table):
    new = partial(find("fastml.neural_network.GAN"), n_steps=GAN_STEPS, random_state=0)
    model = new().fit(table.X[:300])
    return {"sample": partial(model.sample, len(table.y)), "fit": lambda: new().fit(table.X)}


def torch_as_gan(table):
    torch, nn = find("torch.torch"), find("torch.nn")
    X = torch.as_tensor(table.X)

    def network(n_in, n_out):
        layers = nn.Linear(n_in, 128), nn.ReLU(), nn.Linear(128, 128), nn.ReLU()
        layers = nn.Sequential(*layers, nn.Linear(128, n_out)).to(X.dtype)
        return layers, torch.optim.Adam(layers.parameters(), fused=True)

    (generator, forging), (judge, judging) = network(16, X.shape[1]), network(X.shape[1], 1)

    def generate(n_rows):
        return generator(torch.randn(n_rows, 16, dtype=X.dtype))

    def step(optimiser, *log_odds_of_error):
        optimiser.zero_grad()
        nn.functional.softplus(torch.cat(log_odds_of_error)).mean().backward()
        optimiser.step()

    def fit():
        rows = (X - X.mean(0)) / X.std(0)
        for _ in range(GAN_STEPS):
            real = rows[torch.randint(len(X), (128,))]
            step(judging, -judge(real), judge(generate(128).detach()))
            step(forging, -judge(generate(128)))

    return {"sample": partial(torch.inference_mode()(generate), len(X)), "fit": fit}


SUBJECTS = [
    perceptron(CLASSIFIER, "", forms=(*FLOATS, "pandas", "polars"), classes=5),
    perceptron(REGRESSOR, "", forms=(*FLOATS, "pandas", "polars"), columns=(10,)),
    # A step moves the weights of every column, so 20,000 of those allow fewer rows.
    perceptron(CLASSIFIER, "sparse", forms=("sparse",), columns=(10, 200), large=10_000),
    perceptron(CLASSIFIER, "stream", more=STREAM, methods=()),
    perceptron(CLASSIFIER, "weights", weighted=True, methods=()),
    perceptron(CLASSIFIER, "100 classes", classes=100),
    perceptron(CLASSIFIER, "sgd, tanh", {"solver": "sgd", "activation": "tanh"}),
    perceptron(CLASSIFIER, "lbfgs", {"solver": "lbfgs", "max_iter": 3}, methods=()),
    perceptron(CLASSIFIER, "early stopping", {"early_stopping": True, "max_iter": 2}, methods=()),
    perceptron(
        REGRESSOR, "logistic, deep", {"activation": "logistic", "hidden_layer_sizes": [20] * 5}
    ),
    perceptron(REGRESSOR, "large batches", {"batch_size": 4096}, methods=(), columns=(200,)),
    # A row costs a million products.
    perceptron(
        REGRESSOR, "wide layers", {"hidden_layer_sizes": (1024, 1024)}, forms=FLOATS, large=5000
    ),
    with_targets(CLASSIFIER, "several labels", lambda table: table.X > 0),
    with_targets(REGRESSOR, "several targets", lambda table: np.sin(table.X)),
    # Batches of 64 rows through four layers: an epoch of 100,000 would take seconds.
    Subject("neural_network.Autoencoder", autoencoder, perceptrons_as_autoencoder, large=20_000),
    # An image of 16 x 16 costs two million products.
    Subject(
        "neural_network.ConvNetClassifier",
        convnet,
        torch_as_convnet,
        large=4000,
        columns=(64, 256),
        forms=("float32",),
        classes=10,
    ),
    Subject("neural_network.GAN", gan, torch_as_gan, forms=FLOATS),
]
