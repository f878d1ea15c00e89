"""Each layer and loss against its definition, and each gradient against finite differences."""

import math
import threading

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse, stats

import fastml
from fastml._algorithms.neural import trainer as trainers
from fastml._algorithms.neural.adversarial import normal_rows
from fastml._algorithms.neural.network import lay_out
from fastml._algorithms.neural.prediction import predict
from fastml._algorithms.neural.solvers import Settings, lecun_start
from fastml._algorithms.neural.trainer import Data, Trainer
from tests.reference import neural as reference

ROW, IMAGE = (1, 1, 7), (7, 6, 2)
CONV = ("conv", (5, 3), "tanh")
HIDDEN = {
    **{name: (ROW, [("dense", 35, name)]) for name in ("identity", "relu", "logistic", "tanh")},
    "deep": ((1, 1, 210), [("dense", 203, "tanh"), ("dense", 5, "relu")]),
    "conv": (IMAGE, [CONV, ("conv", (18, 3), "relu")]),
    "even conv": (IMAGE, [CONV, ("conv", (3, 2), "tanh"), ("conv", (4, 1), "logistic")]),
    "conv wider than the image": ((2, 3, 1), [CONV, ("conv", (2, 5), "tanh")]),
    "max_pool": (IMAGE, [("conv", (19, 3), "tanh"), ("max_pool", 2, "identity")]),
    "tied max_pool": (IMAGE, [("conv", (4, 1), "tanh"), ("max_pool", 3, "identity")]),
    "average_pool": (IMAGE, [CONV, ("average_pool", 3, "identity"), CONV]),
    "pool first": (IMAGE, [("max_pool", 2, "identity"), CONV]),
    "dropout": (ROW, [("dense", 20, "tanh"), ("dropout", 0.4, "identity")]),
    "noise": (ROW, [("dense", 20, "tanh"), ("noise", 0.4, "identity")]),
}


def example(shape, layers, n_rows=9, dtype=np.float64):
    rng, network = np.random.default_rng(0), lay_out(shape, tuple(layers))
    parameters = lecun_start(network, rng, dtype) / 2
    parameters += 0.05 * rng.standard_normal(parameters.size, dtype)
    X = rng.standard_normal((n_rows, math.prod(shape)), dtype)
    X[0] = 1  # a flat image, whose maxima tie
    targets = rng.dirichlet(np.ones(network.n_outputs + (network.n_outputs == 1)), 4)
    targets = np.vstack([targets, np.eye(targets.shape[1])])[:, : network.n_outputs].astype(dtype)
    codes = rng.integers(len(targets), size=n_rows, dtype=np.int32)
    return network, parameters, Data(X, targets, codes, rng.random(n_rows) + 0.5)


def loss_and_gradient(network, parameters, data, n_trained=None, **penalty):
    moments = np.zeros((2, n_trained or parameters.size), parameters.dtype)
    rule, n_rows = Settings("lbfgs", **penalty).rule(), len(data.codes)
    trainer = Trainer(network, parameters, moments, data, rule, n_rows)
    return sum(trainer.run(np.arange(n_rows), np.zeros(1), seed=1)), moments[0]


def assert_gradient_is_the_slope(network, parameters, data, **penalty):
    _, gradient = loss_and_gradient(network, parameters, data, **penalty)
    rng, step = np.random.default_rng(1), 1e-6
    weights, biases = network.split(np.arange(parameters.size))
    for positions in *weights, *biases:
        for _ in range(2):
            direction = np.zeros(parameters.size)
            direction[positions] = rng.normal(size=positions.shape)
            direction /= np.linalg.norm(direction)
            up, down = (
                loss_and_gradient(network, parameters + move * direction, data, **penalty)[0]
                for move in (step, -step)
            )
            assert gradient @ direction == pytest.approx((up - down) / (2 * step), abs=1e-7)


@pytest.mark.parametrize(("shape", "hidden"), HIDDEN.values(), ids=HIDDEN)
def test_each_layers_gradient_is_the_slope_of_the_loss(shape, hidden):
    assert_gradient_is_the_slope(*example(shape, [*hidden, ("dense", 3, "softmax")]))


@pytest.mark.parametrize("width", [1, 19])
@pytest.mark.parametrize("activation", reference.LOSSES)
def test_each_loss_and_penalty_follows_its_definition_and_has_its_slope(activation, width):
    width += activation == "softmax"
    layers = [("dense", 6, "tanh"), ("dense", width, activation)]
    network, parameters, data = example(ROW, layers)
    weights, biases = network.split(parameters)
    outputs = reference.forward(data.X, layers, weights, biases)
    losses = reference.LOSSES[activation](outputs, data.targets[data.codes]).sum(axis=1)
    penalty = sum(0.3 * (0.25 * abs(w) + 0.75 * w**2 / 2).sum() for w in weights)

    found, _ = loss_and_gradient(network, parameters, data, alpha=0.3, l1_ratio=0.25)

    assert found == pytest.approx((data.weights @ losses + penalty) / len(losses), rel=1e-12)
    assert_gradient_is_the_slope(network, parameters, data, alpha=0.3, l1_ratio=0.25)


@given(
    shape=st.tuples(st.integers(3, 9), st.integers(3, 9), st.integers(1, 30)),
    conv=st.tuples(st.integers(1, 40), st.integers(1, 4)),
    pool=st.tuples(st.sampled_from(["max_pool", "average_pool"]), st.integers(1, 3)),
    activation=st.sampled_from(["identity", "relu", "logistic", "tanh"]),
    n_rows=st.integers(1, 20),
    dtype=st.sampled_from([np.float32, np.float64]),
)
def test_the_forward_pass_follows_the_definition(shape, conv, pool, activation, n_rows, dtype):
    layers = [("conv", conv, activation), (*pool, "identity"), ("dense", 21, "softmax")]
    network, parameters, data = example(shape, layers, n_rows, dtype)
    found = predict(network, *network.split(parameters), data.X)
    images = data.X.reshape(-1, *shape).astype(float)
    expected = reference.forward(images, layers, *network.split(parameters))
    assert_allclose(found, expected, atol=100 * np.finfo(dtype).eps)


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("depth", [63, 64, 101, 790, 3300])
@pytest.mark.parametrize("width", [2, 3, 5, 8, 33, 39, 66])
def test_units_left_over_by_the_tiles_follow_the_definition(depth, width, dtype):
    layers = [("dense", width, "identity")]
    network, parameters, data = example((1, 1, depth), layers, dtype=dtype)
    (weights,), (biases,) = network.split(parameters)
    found = predict(network, [weights], [biases], data.X)
    assert_allclose(found, data.X.astype(float) @ weights + biases, atol=300 * np.finfo(dtype).eps)


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_units_of_inputs_and_outputs_apply_to_every_chunk(dtype):
    network, parameters, data = example((1, 1, 19), [("dense", 21, "tanh")], 1100, dtype)
    model, mean, scale = (
        (network, *network.split(parameters)),
        data.X[1],
        np.arange(21, dtype=dtype),
    )
    found = predict(*model, data.X, input_units=(mean, 3.0), output_units=(5.0, scale))
    assert_array_equal(found, predict(*model, (data.X - mean) / 3) * scale + 5, strict=True)


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_latent_numbers_are_normal_and_independent(dtype):
    rows = normal_rows(0, 4001, 129, dtype)
    assert (rows.shape, rows.dtype) == ((4001, 129), dtype)
    assert stats.kstest(rows.ravel(), "norm").pvalue > 1e-3
    assert 4 < abs(rows).max() < 6
    assert len(np.unique(rows)) > 0.98 * rows.size
    for power in 1, 2:  # neighbours at any distance, among which are the two of a pair
        values = stats.zscore(rows.ravel().astype(float) ** power)
        assert max(abs(values[lag:] @ values[:-lag]) for lag in range(1, 70)) < 0.007 * rows.size


@pytest.mark.usefixtures("four_cores")
def test_shards_rounds_calls_and_threads_add_up_to_the_whole_gradient(monkeypatch):
    monkeypatch.setattr(trainers, "_CALL_NS", 5e6)
    network, parameters, data = example(IMAGE, [CONV, CONV, ("dense", 3, "softmax")], 5000)
    parts = [
        data._replace(X=data.X[rows], codes=data.codes[rows], weights=data.weights[rows])
        for rows in np.arange(5000).reshape(-1, 10)
    ]
    expected = np.mean([loss_and_gradient(network, parameters, part)[1] for part in parts], axis=0)
    found = []
    for threads in 1, 4:
        with fastml.set_threads(threads):
            found.append(loss_and_gradient(network, parameters, data)[1])
    assert_allclose(found[0], expected, atol=1e-12)
    assert_array_equal(*found)


@pytest.mark.usefixtures("four_cores")
def test_a_task_that_fails_leaves_no_thread_waiting_for_it(monkeypatch):
    train, first = trainers.train, threading.Lock()
    has_claimed, has_company = threading.Event(), threading.Event()

    def fail_in_the_first_task(*arguments):
        if first.acquire(blocking=False):
            arguments[-3][0] = 1  # the tally: one task is claimed
            has_claimed.set()
            has_company.wait(5)
            raise IndexError("out of bounds")
        has_claimed.wait()
        has_company.set()
        train(*arguments)

    monkeypatch.setattr(trainers, "train", fail_in_the_first_task)
    with pytest.raises(IndexError, match="out of bounds"):
        loss_and_gradient(*example(IMAGE, [CONV, CONV, ("dense", 3, "softmax")], 5000))
    assert has_company.is_set()


def test_sparse_rows_have_the_gradient_of_dense_ones():
    network, parameters, data = example(ROW, [("dense", 35, "tanh"), ("dense", 2, "exp")], 6000)
    data.X[data.X < 0.5] = 0
    found = loss_and_gradient(network, parameters, data._replace(X=sparse.csr_array(data.X)))
    assert_allclose(np.hstack(found), np.hstack(loss_and_gradient(network, parameters, data)))


def test_frozen_layers_pass_the_gradient_back():
    network, parameters, data = example(ROW, [("dense", 4, "tanh"), ("dense", 3, "softmax")])
    _, whole = loss_and_gradient(network, parameters, data)
    assert_array_equal(loss_and_gradient(network, parameters, data, n_trained=32)[1], whole[:32])


@pytest.mark.parametrize(("kind", "variance"), [("dropout", 0.3 / 0.7), ("noise", 0.3**2)])
def test_dropout_and_noise_keep_the_mean_and_have_the_stated_variance(kind, variance):
    network = lay_out((1, 1, 50), ((kind, 0.3, "identity"), ("dense", 50, "identity")))
    ones = np.ones((4000, 50))
    data = Data(ones, ones, np.zeros(4000, np.int32), np.ones(4000))
    loss, gradient = loss_and_gradient(network, np.append(np.eye(50), np.zeros(50)), data)
    (covariance,), (mean_error,) = network.split(gradient)
    assert 2 * loss / 50 == pytest.approx(variance, rel=0.02)
    assert_allclose(mean_error, 0, atol=0.05)
    assert_allclose(covariance - mean_error, variance * np.eye(50), atol=0.05)
