"""Inputs that any user has: seeded synthetic data, and the sets that ship with scikit-learn."""

import numpy as np
from scipy import ndimage, sparse
from sklearn.datasets import load_digits


def table(n_rows, n_features, seed=0):
    """Return correlated float64 columns, and a noisy target that is curved in the first six."""
    mixing = np.eye(n_features) + 0.15 * np.random.default_rng(0).normal(size=(n_features,) * 2)
    rng = np.random.default_rng([1, seed])
    X = rng.normal(size=(n_rows, n_features)) @ mixing
    signal = np.tanh(X[:, 0] * X[:, 1]) + np.cos(2 * X[:, 2]) + X[:, 3:6].sum(axis=1) / 3
    return X, signal + 0.3 * rng.normal(size=n_rows)


def classes(n_rows, n_features, n_classes=2, seed=0):
    """Return `table` with its target cut into classes of equal size."""
    X, target = table(n_rows, n_features, seed)
    return X, np.digitize(target, np.quantile(target, np.arange(1, n_classes) / n_classes))


def blobs(n_rows, n_features, n_blobs, dtype=np.float64, seed=0):
    """Return overlapping Gaussian clusters, and each row's cluster. Takes no spare memory."""
    centers = 2 * np.random.default_rng(0).standard_normal((n_blobs, n_features), dtype)
    rng = np.random.default_rng([1, seed])
    X = rng.standard_normal((n_rows, n_features), dtype)
    labels = rng.integers(n_blobs, size=n_rows, dtype=np.int32)
    for start in range(0, n_rows, 10_000):
        X[start : start + 10_000] += centers[labels[start : start + 10_000]]
    return X, labels


def images(n_rows, side=8, seed=0):
    """Return scikit-learn's handwritten digits, enlarged, shifted and noised, as float32 rows."""
    digits, rng = load_digits(), np.random.default_rng(seed)
    large = ndimage.zoom(digits.images.astype(np.float32) / 16, (1, side / 8, side / 8), order=1)
    picks = rng.integers(len(large), size=n_rows)
    shifts = rng.integers(-(side // 8), side // 8 + 1, (n_rows, 2))
    X = np.array([np.roll(large[i], shift, (0, 1)) for i, shift in zip(picks, shifts, strict=True)])
    X += 0.05 * rng.standard_normal(X.shape, np.float32)
    return X.reshape(n_rows, -1), digits.target[picks]


def documents(n_rows, n_words=20_000, n_topics=8, seed=0):
    """Return sparse unit-length word counts that follow Zipf's law, and each row's topic."""
    rng, length = np.random.default_rng(seed), 80
    topics = rng.integers(n_topics, size=n_rows)
    ranks = (n_words ** rng.random((n_rows, length))).astype(np.int32) - 1
    is_topical = rng.random(ranks.shape) < 0.15
    words = (ranks + is_topical * (topics[:, None] + 1) * (n_words // (n_topics + 1))) % n_words
    rows = np.arange(n_rows, dtype=np.int32).repeat(length)
    places = rows, words.ravel().astype(np.int32)
    X = sparse.csr_array((np.ones(words.size), places), shape=(n_rows, n_words))
    X.data /= np.sqrt((X * X).sum(axis=1)).repeat(np.diff(X.indptr))
    return X, topics
