"""The screen in bytes gives the bits of the exact scan."""

import numpy as np
import pytest
from numpy.testing import assert_array_equal

from fastml._algorithms.neighbors import Index, Metric, build_index, nearest, screen, walk
from fastml._algorithms.neighbors.results import sort_runs

SHAPES = {
    "normal": lambda rng, size: rng.normal(size=size),
    "ties": lambda rng, size: rng.integers(2, size=size).astype(float),
    "outliers": lambda rng, size: rng.standard_cauchy(size),
    "far": lambda rng, size: rng.normal(size=size) + 1e9 * (rng.random((size[0], 1)) < 0.5),
    "identical": lambda rng, size: np.ones(size),
}


def assert_same(found, expected):
    for part, wanted in zip(found, expected, strict=True):
        assert_array_equal(part, wanted)


@pytest.mark.parametrize("shape", SHAPES)
@pytest.mark.parametrize(
    ("n_features", "k", "dtype", "tree"),
    [(3, 1, float, True), (17, 9, float, False), (17, 9, float, True), (70, 30, np.float32, False)],
)
def test_it_finds_what_the_walk_finds(shape, n_features, k, dtype, tree, monkeypatch):
    monkeypatch.setattr(screen, "_CHUNK_BYTES", 1 << 13)
    monkeypatch.setattr(screen, "_LIST_PAIRS", 600)
    data = SHAPES[shape](np.random.default_rng(0), (700, n_features)).astype(dtype)
    X, queries = np.split(data, [601])
    index = build_index(X, tree=True) if tree else Index(Metric(), X)
    batch, patience = walk.batch_of(index, queries), 1e7

    expected = walk.walk_nearest(index, batch, k, 0, 1)
    assert_same(screen.screen_nearest(index, batch, k, patience), expected)

    radii = expected.distances[:, -1]
    found = screen.screen_within(index, batch, radii, patience)
    sort_runs(found)
    sort_runs(expected := walk.walk_within(index, batch, radii, 1))
    assert_same(found, expected)
    assert_array_equal(screen.screen_counts(index, batch, radii, patience), np.diff(expected.edges))


def test_it_gives_way_to_the_walk_when_one_column_hides_the_rest():
    X = np.random.default_rng(0).normal(size=(2000, 40))
    X[:1000, 0] += 1.8e9
    index = build_index(X)
    batch = walk.batch_of(index, X)
    with pytest.raises(screen.Unselective):
        screen.screen_nearest(index, batch, 3, walk.forecast(index, batch, 3)[0])
    assert_same(nearest(index, X, 3), walk.walk_nearest(index, batch, 3, 0, 1))
