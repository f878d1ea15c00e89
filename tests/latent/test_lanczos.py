import numpy as np
import pytest
from numpy.testing import assert_allclose

from fastml._algorithms.latent.lanczos import lanczos, leading_eigenpairs

N = 300
SPECTRA = {
    "falling": 0.9 ** np.arange(N),
    "repeated": np.r_[np.full(5, 2.0), 0.8 ** np.arange(N - 5)],
    "indefinite": np.r_[-50, 0.8 ** np.arange(N - 1)],
    "low rank": np.r_[3, 1, np.zeros(N - 2)],
    "zero": np.zeros(N),
}


@pytest.mark.parametrize("name", SPECTRA)
@pytest.mark.parametrize(("width", "scale"), [(2, 1), (8, 1e-200), (3, 1e200)])
def test_pairs_are_those_of_the_operator_projected_off_the_known_rows(name, width, scale):
    turn = np.linalg.qr(np.random.default_rng(1).normal(size=(N, N)))[0]
    matrix, known = turn * SPECTRA[name] @ turn.T, np.full((1, N), N**-0.5)
    values, rows, converged = lanczos(lambda block: block @ matrix * scale, known, 6, width=width)
    centred = (np.eye(N) - 1 / N) @ matrix @ (np.eye(N) - 1 / N)
    assert converged
    assert_allclose(values / scale, np.linalg.eigvalsh(centred)[:-7:-1], atol=1e-11)
    assert_allclose(rows @ centred, values[:, None] / scale * rows, atol=1e-11)
    assert_allclose(rows @ np.r_[rows, known].T, np.eye(6, 7), atol=1e-11)


@pytest.mark.parametrize(
    "spectrum",
    [*SPECTRA.values(), np.linspace(1, 2, N), np.r_[np.full(30, -9), 0.5 ** np.arange(N - 30)]],
)
@pytest.mark.parametrize("scale", [1, 1e-200, 1e200])
def test_a_small_matrix_gives_its_greatest_pairs_whatever_its_spectrum(spectrum, scale):
    turn = np.linalg.qr(np.random.default_rng(1).normal(size=(N, N)))[0]
    matrix = turn * spectrum @ turn.T
    values, rows = leading_eigenpairs(matrix * scale, 6, 1e-8)
    assert_allclose(values / scale, np.sort(spectrum)[:-7:-1], atol=1e-12)
    assert_allclose(rows @ matrix, values[:, None] / scale * rows, atol=1e-8)
    assert_allclose(rows @ rows.T, np.eye(6), atol=1e-12)


def test_the_search_says_when_it_stops_short():
    spectrum, known = 1 - np.linspace(0, 1, N) ** 2, np.empty((0, N))
    assert not lanczos(lambda block: block * spectrum, known, 3, width=2, max_iter=1).converged
    assert lanczos(lambda block: block * spectrum, known, 3, width=4) is None
