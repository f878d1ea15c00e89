"""The convolutional network, the autoencoder and the GAN."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.datasets import load_digits
from sklearn.decomposition import PCA
from sklearn.exceptions import ConvergenceWarning

import fastml
from fastml.neural_network import GAN, Autoencoder, ConvNetClassifier

DIGITS = load_digits()
IMAGES, LABELS = DIGITS.images / 16, DIGITS.target
PIXELS = DIGITS.data.astype(np.float32)
brief = pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")


def test_the_default_convnet_learns_digits():
    model = ConvNetClassifier(max_iter=15, random_state=0).fit(IMAGES[::2], LABELS[::2])
    assert model.score(IMAGES[1::2], LABELS[1::2]) > 0.94
    shapes = [(3, 3, 1, 32), (3, 3, 32, 64), (256, 128), (128, 10)]
    assert [weights.shape for weights in model.coefs_] == shapes


def test_a_convnet_that_few_images_leave_half_trained_says_so():
    model, images, labels = ConvNetClassifier(random_state=0), IMAGES[:60], LABELS[:60]
    with pytest.warns(ConvergenceWarning, match="Raise max_iter"):
        assert model.fit(images, labels).loss_ > 0.5
    assert model.set_params(max_iter=100).fit(images, labels).loss_ < 0.1


@pytest.mark.usefixtures("four_cores")
@brief
def test_the_form_and_range_of_images_and_the_threads_change_no_bit():
    def probabilities(images, threads=1, **options):
        with fastml.set_threads(threads):
            model = ConvNetClassifier(max_iter=1, random_state=0, **options)
            return model.fit(images, LABELS[:193]).predict_proba(images)

    images = IMAGES[:193]  # the last batch has fewer rows than there are shards
    expected = probabilities(images)
    for same in images[..., None], images.reshape(-1, 64), images.tolist(), np.uint8(16 * images):
        assert_array_equal(probabilities(same, threads=3), expected)
    assert_array_equal(
        probabilities(images.reshape(-1, 64), image_shape=(4, -1, 2)),
        probabilities(images.reshape(-1, 4, 8, 2)),
    )


@pytest.mark.parametrize(
    ("scale", "origin"), [(1e-200, 0), (1e200, 0), (1e-60, 0), (1e60, 0), (1, 1e9)]
)
@brief
def test_units_and_origin_of_pixels_do_not_change_the_convnet(scale, origin):
    model, images = ConvNetClassifier(max_iter=1, random_state=0), IMAGES[:64]
    expected = model.fit(images, LABELS[:64]).predict_proba(images)
    images = images * scale + origin
    assert_allclose(model.fit(images, LABELS[:64]).predict_proba(images), expected, atol=1e-3)


@brief
def test_weightless_images_do_not_change_the_convnet():
    model, images = ConvNetClassifier(max_iter=1, random_state=0), IMAGES[:80].copy()
    expected = model.fit(images[:64], LABELS[:64]).predict_proba(IMAGES[:9])
    images[64:] = -9999
    model.fit(images, LABELS[:80], sample_weight=np.arange(80) < 64)
    assert_allclose(model.predict_proba(IMAGES[:9]), expected, atol=1e-6)


@pytest.mark.parametrize(
    ("options", "images", "message"),
    [
        ({}, np.zeros((2, 60)), "not square images. Pass image_shape"),
        ({"image_shape": (8, 8)}, np.zeros((2, 60)), r"\(60,\), but this network takes \(8, 8\)"),
        ({"image_shape": (8, 8, 3)}, np.zeros((2, 3, 8, 8)), "height, width, channels"),
        ({}, np.zeros((2, 1, 8, 8)), "only 1 x 8 pixels"),
        ({}, np.zeros((2, 4, 4, 4, 4)), "at most three axes"),
        ({}, [np.zeros((8, 8)), np.zeros((8, 9))], "must all have one shape"),
        ({"image_shape": (-1, -1)}, IMAGES[:2], "image_shape must be"),
        ({"layers": [("conv", 8)]}, IMAGES[:2], "layers must be a list of"),
        ({"layers": ["dense"]}, IMAGES[:2], "layers must be a list of"),
    ],
)
def test_wrong_images_or_layers_get_a_clear_error(options, images, message):
    with pytest.raises(ValueError, match=message):
        ConvNetClassifier(**options).fit(images, [0, 1])


@pytest.mark.parametrize("shape", [(4, 16), (8, 8, 3), (9, 9)])
@brief
def test_images_must_keep_the_fitted_shape(shape):
    model = ConvNetClassifier(max_iter=1).fit(IMAGES[:20], LABELS[:20])
    with pytest.raises(ValueError, match=r"but this network takes \(8, 8, 1\)"):
        model.predict(np.zeros((2, *shape)))


def error(model, seen, wanted):
    return np.mean((model.inverse_transform(model.transform(seen)) - wanted) ** 2)


@pytest.mark.parametrize("n_components", [2, 16])
def test_the_autoencoder_rebuilds_unseen_digits_better_than_pca(n_components):
    train, test = PIXELS[::2], PIXELS[1::2]
    model = Autoencoder(n_components, max_iter=60, random_state=0).fit(train)
    assert error(model, test, test) < 0.85 * error(PCA(n_components).fit(train), test, test)
    assert len(model.get_feature_names_out()) == n_components
    with pytest.raises(ValueError, match=f"a code has {n_components}"):
        model.inverse_transform(test)


def test_training_with_noise_teaches_it_to_remove_noise():
    train, test = PIXELS[::2], PIXELS[1::2]
    noisy = test + 5 * np.random.default_rng(0).standard_normal(test.shape, np.float32)
    plain, denoising = (
        error(Autoencoder(32, noise=noise, max_iter=40, random_state=0).fit(train), noisy, test)
        for noise in (0, 5)
    )
    assert denoising < 0.8 * plain


@pytest.mark.parametrize(("scale", "origin"), [(1e-200, 0), (1e200, 0), (1e-12, 0), (1, 1e9)])
@brief
def test_units_and_origin_do_not_change_the_codes(scale, origin):
    model = Autoencoder(3, (8,), max_iter=3, early_stopping=True, random_state=0)
    expected = model.fit_transform(DIGITS.data)
    assert_allclose(model.fit_transform(DIGITS.data * scale + origin), expected, atol=1e-4)


@pytest.mark.parametrize("scale", [1e-200, 1e200])
def test_units_do_not_change_the_gan(scale):
    model, X = GAN(2, (8,), n_steps=5, random_state=0), DIGITS.data[:50, 20:23]
    expected = model.fit(X).sample(9, random_state=0)
    assert_allclose(model.fit(X * scale).sample(9, random_state=0) / scale, expected)


def test_the_gan_covers_every_mode_of_a_ring():
    rng, angles = np.random.default_rng(0), np.arange(8) * np.pi / 4
    modes = 2 * np.column_stack([np.cos(angles), np.sin(angles)])
    X = rng.normal(modes.repeat(500, axis=0), 0.05).astype(np.float32)
    samples = GAN(random_state=0).fit(X).sample(4000, random_state=0)
    is_close = np.linalg.norm(samples[:, None] - modes, axis=2) < 0.2
    assert is_close.mean(axis=0).min() > 1 / 16


def test_the_gan_ignores_weightless_rows_and_keeps_constant_columns():
    X = np.random.default_rng(0).normal(1e9, 1, (400, 2))
    X[:, 1], X[::2] = 0.1, -5
    model = GAN(2, (8,), n_steps=300, random_state=0).fit(X, sample_weight=np.arange(400) % 2)
    samples = model.sample(500, random_state=1)
    assert abs(samples[:, 0].mean() - 1e9) < 1
    assert set(samples[:, 1]) == {0.1}
    assert_array_equal(model.sample(500, random_state=1), samples)
    with pytest.raises(ValueError, match="n_samples must be"):
        model.sample(0)
