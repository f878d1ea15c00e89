"""Trains fastml's five core learners beside scikit-learn's, on real handwritten digits.

The digits ship with scikit-learn (E. Alpaydin and C. Kaynak, UCI Machine Learning Repository).
"""

import time
import warnings
from importlib import import_module

import numpy as np
from numba.core.event import install_timer
from sklearn.datasets import load_digits
from sklearn.manifold import spectral_embedding
from sklearn.model_selection import train_test_split

from fastml.graph import fiedler_vector, sweep_cut


def with_shifts(images, labels):
    """Return each image as it is and moved by one pixel in each direction."""
    padded = np.pad(images, ((0, 0), (1, 1), (1, 1)))
    corners = (1, 1), (0, 1), (2, 1), (1, 0), (1, 2)
    moved = np.concatenate([padded[:, i : i + 8, j : j + 8] for i, j in corners])
    return moved.reshape(-1, 64), np.tile(labels, len(corners))


digits = load_digits()
train, test = train_test_split(np.arange(len(digits.target)), random_state=0)
X, y = with_shifts(digits.images[train], digits.target[train])
X_test, y_test = with_shifts(digits.images[test], digits.target[test])


def classify(family, name, **params):
    def run(library):
        model = getattr(import_module(f"{library}.{family}"), name)(**params)
        return np.mean(model.fit(X, y).predict(X_test) == y_test)

    return run


def cluster(library):
    kmeans = import_module(f"{library}.cluster").KMeans(50, n_init=3, random_state=0)
    return kmeans.fit(X).inertia_ / len(X)


def bisect(library):
    links = import_module(f"{library}.neighbors").kneighbors_graph(X, 10)
    graph = links + links.T
    degrees = np.ravel(graph.sum(axis=1))
    if library == "fastml":
        vector = fiedler_vector(graph, masses=degrees)
    else:  # scikit-learn finds the vector, but has no sweep cut
        vector = spectral_embedding(graph, n_components=1, random_state=0)[:, 0]
    return sweep_cut(graph, vector, masses=degrees, criterion="conductance").score


JOBS = [
    ("Nearest neighbours", "accuracy", classify("neighbors", "KNeighborsClassifier")),
    ("Decision tree", "accuracy", classify("tree", "DecisionTreeClassifier", random_state=0)),
    ("Support vectors", "accuracy", classify("svm", "SVC")),
    ("k-means", "inertia a row", cluster),
    ("Spectral cut", "conductance", bisect),
]


def measure(job, library):
    """Return a job's quality, its best time of two, and the time a first run spent compiling."""
    compiling, seconds = [], []
    with install_timer("numba:compile", compiling.append):
        job(library)
    for _ in range(2):
        start = time.perf_counter()
        quality = job(library)
        seconds.append(time.perf_counter() - start)
    return quality, min(seconds), sum(compiling)


warnings.filterwarnings("ignore", module="sklearn")
print(f"{len(X):,} training and {len(X_test):,} test images of 8 x 8 pixels\n")
print(f"{'':35}{'quality':>15}{'milliseconds':>23}")
print(f"{'':35}{'fastml':>10}{'sklearn':>10}{'fastml':>10}{'sklearn':>10}   faster   compiling")
for title, measure_name, job in JOBS:
    ours, our_time, compile_time = measure(job, "fastml")
    theirs, their_time, _ = measure(job, "sklearn")
    print(
        f"{title:20}{measure_name:15}{ours:10.4g}{theirs:10.4g}"
        f"{1e3 * our_time:10.1f}{1e3 * their_time:10.1f}"
        f"{their_time / our_time:8.1f}x{compile_time:10.1f} s"
    )
print("\nKernels compile once; later runs load them from the cache.")
