import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse

from fastml.graph import fiedler_vector, spectral_bisection, sweep_cut
from tests.reference import graph as naive


@given(
    st.integers(2, 70),
    st.sampled_from([0, 80]),
    st.sampled_from(["sparsity", "conductance"]),
    st.integers(0, 99),
)
def test_every_prefix_has_the_score_of_its_definition(n, decades, criterion, seed):
    rng = np.random.default_rng(seed)
    A = naive.joined(*rng.integers(n, size=(2, n)), 10 ** rng.uniform(-decades, 0, n), n)
    vector, masses = rng.integers(n, size=n), 10 ** rng.uniform(-decades, 1, n)
    cut = sweep_cut(A, vector, masses, criterion=criterion)

    assert_allclose(cut.profile, naive.sweep_profile(A, vector, masses, criterion), rtol=1e-12)
    assert cut.score == cut.profile.min()
    first = np.argsort(vector, kind="stable")[: cut.profile.argmin() + 1]
    assert_array_equal(np.flatnonzero(cut.side), np.sort(first))
    assert_allclose(cut.weight, A[cut.side][:, ~cut.side].sum(), rtol=1e-12)


@pytest.mark.parametrize(
    "A", [naive.grid(40, 25), naive.expander(900), naive.power_law(900, 1), naive.star(30)]
)
def test_cheegers_inequality_holds(A):
    masses = naive.degrees(A)
    value = naive.energy(A, fiedler_vector(A, masses))
    conductance = spectral_bisection(A, masses, criterion="conductance").score
    assert value / 2 <= conductance <= np.sqrt(2 * value)


def test_a_side_without_mass_is_never_chosen():
    cut = sweep_cut(naive.grid(4), [0, 1, 2, 3], [0, 1, 1, 0])
    assert_array_equal(cut.profile, [np.inf, 1, np.inf])


def split_in_halves(A):
    """Return the same matrix, with each entry stored as two that differ."""
    halves = np.outer(A.data, [1.5, -0.5]).ravel()
    return sparse.csr_array((halves, A.indices.repeat(2), 2 * A.indptr), shape=A.shape)


def with_wide_indices(A):
    A = A.copy()
    A.indices, A.indptr = A.indices.astype(np.int64), A.indptr.astype(np.int64)
    return A


FORMS = {
    "dense": lambda A: A.toarray(),
    "lists": lambda A: A.toarray().tolist(),
    "negative zeros": lambda A: np.where(A.toarray() > 0, 1, -0.0),
    "boolean": lambda A: A.astype(bool),
    "float32": lambda A: sparse.csr_matrix(A, dtype=np.float32),
    "coo": sparse.coo_array,
    "csc": sparse.csc_matrix,
    "int64": with_wide_indices,
    "repeated entries": split_in_halves,
    "loops": lambda A: A + 7 * sparse.eye_array(A.shape[0]),
    "rounded": lambda A: A + 1e-15 * sparse.triu(A),
}


@pytest.mark.parametrize("form", FORMS.values(), ids=FORMS)
def test_every_form_of_a_graph_gives_the_same_cut(form):
    A = naive.grid(12, 7)
    masses = np.arange(1.0, 85)
    held = form(A)
    before = naive.dense(held).copy()
    assert_allclose(fiedler_vector(held, masses), fiedler_vector(A, masses), atol=1e-10)
    assert_allclose(sweep_cut(held, masses).profile, sweep_cut(A, masses).profile)
    assert_array_equal(naive.dense(held), before)


def test_masses_may_be_the_row_sums_of_a_scipy_matrix():
    A = sparse.csr_matrix(naive.grid(5, 3, decades=1))
    assert_array_equal(fiedler_vector(A, A.sum(axis=1)), fiedler_vector(A, A.sum(axis=1).A1))


PATH = naive.grid(4).toarray()


@pytest.mark.parametrize("hold", [np.asarray, sparse.csr_array])
@pytest.mark.parametrize(
    ("A", "message"),
    [
        (np.triu(PATH), r"must be symmetric.*\(A \+ A.T\) / 2"),
        (np.roll(np.eye(4), 1, axis=0), "must be symmetric"),
        (PATH + np.triu(PATH), "must be symmetric"),
        (-PATH, "must be non-negative. Clip"),
        (np.where(PATH, np.nan, 0), "NaN"),
        (np.where(PATH, np.inf, 0), "infinity"),
        (PATH[:3], "must be square"),
        (PATH[:0, :0], "0 sample"),
        (PATH[:1, :1], "At least 2 of the vertices"),
    ],
)
def test_a_bad_matrix_gets_a_clear_error(A, message, hold):
    for call in fiedler_vector, spectral_bisection, lambda A: sweep_cut(A, np.zeros(A.shape[0])):
        with pytest.raises(ValueError, match=message):
            call(hold(A))


@pytest.mark.parametrize(("part", "value"), [("indices", 4), ("indices", -1), ("indptr", 99)])
def test_a_malformed_matrix_is_refused(part, value):
    A = sparse.csr_array(PATH)
    getattr(A, part)[2] = value
    with pytest.raises(ValueError, match="malformed"):
        fiedler_vector(A)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"masses": [1, -1, 1, 1]}, "masses must be non-negative"),
        ({"masses": [0, 0, 0, 1]}, "At least 2 of the vertices"),
        ({"masses": [1, 1]}, r"masses must have the shape \(4,\)"),
        ({"vector": [0, 1, np.nan, 2]}, "vector contains NaN"),
        ({"criterion": "ratio"}, "criterion must be one of"),
    ],
)
def test_a_bad_argument_gets_a_clear_error(arguments, message):
    with pytest.raises(ValueError, match=message):
        sweep_cut(PATH, **{"vector": np.arange(4)} | arguments)
