from fractions import Fraction

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import optimize, sparse
from sklearn import svm
from sklearn.exceptions import ConvergenceWarning

from fastml._algorithms.linear import svm as solvers
from fastml.svm import LinearSVC, LinearSVR
from tests.linear.problems import classes, each_form, table, violation

SHAPES = pytest.mark.parametrize("shape", [(150, 5, 1.0), (60, 1500, 0.03)], ids=["tall", "wide"])


def parts(model, X, y):
    """Return the rows with a constant, the parameters, and each row's sign and residual."""
    rows = np.c_[X, np.full(len(X), model.intercept_scaling)]
    coef = np.append(model.coef_, model.intercept_ / model.intercept_scaling)
    if isinstance(model, LinearSVC):
        return rows, coef, 2.0 * y - 1, 1 - (2 * y - 1) * (rows @ coef)
    return rows, coef, np.sign(y - rows @ coef), abs(y - rows @ coef) - model.epsilon


def machines(loss, **params):
    shared = {"C": 0.7, "intercept_scaling": 2.0, "tol": 1e-7, "random_state": 0} | params
    return [
        LinearSVC(loss=f"{loss}hinge", **shared),
        LinearSVR(loss=f"{loss}epsilon_insensitive", epsilon=0.2, **shared),
    ]


@each_form
@SHAPES
@pytest.mark.parametrize("penalty", ["l1", "l2"])
def test_squared_losses_leave_no_gradient(form, shape, penalty):
    X, target, weights = table(*shape)
    pairs = zip(machines("squared_", penalty=penalty), (classes(target, 2), target), strict=True)
    for model, y in pairs:
        rows, coef, signs, residuals = parts(model.fit(form(X), y, weights), X, y)
        gradient = -2 * model.C * (weights * signs * np.maximum(residuals, 0)) @ rows
        assert violation(gradient + coef * (penalty == "l2"), coef, penalty == "l1") < 1e-4


@each_form
@SHAPES
@pytest.mark.parametrize("penalty", ["l1", "l2"])
def test_losses_with_kinks_have_duals_that_prove_the_optimum(form, shape, penalty):
    X, target, weights = table(*shape)
    for model, y in zip(machines("", penalty=penalty), (classes(target, 2), target), strict=True):
        rows, coef, signs, residuals = parts(model.fit(form(X), y, weights), X, y)
        pulls = (model.C * weights * signs)[:, None] * rows
        on_kink, used = abs(residuals) < 1e-4, (coef != 0) | (penalty == "l2")
        wanted = (coef if penalty == "l2" else np.sign(coef)) - pulls[residuals >= 1e-4].sum(0)
        duals = optimize.lsq_linear(pulls[on_kink].T[used], wanted[used], (0, 1), "bvls").x
        gradient = -pulls[residuals >= 1e-4].sum(0) - duals @ pulls[on_kink]
        assert violation(gradient + coef * (penalty == "l2"), coef, penalty == "l1") < 5e-3


@pytest.mark.parametrize("n_classes", [2, 3])
@pytest.mark.parametrize("params", [{"class_weight": {0: 3, 1: 0.5}}, {"fit_intercept": False}])
def test_the_model_is_scikit_learns(n_classes, params):
    X, y, weights = table()
    y = classes(y, n_classes)
    ours, theirs = (
        kind(tol=1e-8, **params).fit(X, y, weights) for kind in (LinearSVC, svm.LinearSVC)
    )
    assert_allclose(ours.decision_function(X), theirs.decision_function(X), atol=1e-5)


@pytest.mark.parametrize("loss", ["hinge", "squared_hinge"])
def test_badly_scaled_columns_reach_the_optimum(loss):
    X, y, _ = table()
    y = classes(y, 2)
    scales = np.logspace(2, 7, 6)  # so large that the penalty hardly matters
    wild = LinearSVC(loss=loss).fit(X * scales, y).decision_function(X * scales)
    assert_allclose(
        wild, LinearSVC(loss=loss).fit(X * 100, y).decision_function(X * 100), atol=0.02
    )


def test_too_few_iterations_get_advice():
    X, y, _ = table()
    with pytest.warns(ConvergenceWarning, match="max_iter.*StandardScaler"):
        LinearSVR(max_iter=1).fit(X, y)


def test_refusals_name_the_cause():
    X, y, _ = table()
    with pytest.raises(ValueError, match="only one class"):
        LinearSVC().fit(X, y > 0, y > 0)
    with pytest.raises(ValueError, match="LogisticRegression"):
        LinearSVC(multi_class="crammer_singer").fit(X, y > 0)
    with pytest.raises(ValueError, match="overflow"):
        LinearSVC().fit(X * 1e200, y > 0)


def test_sparsified_coefficients_predict_the_same():
    X, y, _ = table()
    model = LinearSVC(penalty="l1", C=0.02).fit(X, classes(y, 3))
    scores = model.decision_function(X)
    assert sparse.issparse(model.sparsify().coef_)
    assert_allclose(model.decision_function(X), scores)
    assert isinstance(model.densify().coef_, np.ndarray)


@pytest.mark.parametrize("loss", ["hinge", "squared_hinge"])
def test_machines_fitted_side_by_side_are_those_fitted_alone(loss):
    X, y, weights = table(90, 1500, 0.03)
    X, y = sparse.csr_array(X), classes(y, 7)
    together = LinearSVC(loss=loss, tol=1e-9, class_weight={2: 0, 3: 4}).fit(X, y, weights)
    for k, factor in enumerate([1, 1, 0, 4, 1, 1, 1]):
        alone = LinearSVC(loss=loss, tol=1e-9, class_weight={True: factor}).fit(X, y == k, weights)
        assert_allclose(together.decision_function(X)[:, k], alone.decision_function(X), atol=1e-3)


def test_a_constant_target_is_fitted_by_the_intercept():
    X, _, _ = table(120)
    assert_allclose(LinearSVR().fit(X, np.full(120, 2.0)).predict(X), 2, rtol=1e-4)


def two_timestamps(n_rows=200):
    rng = np.random.default_rng(0)
    Z = rng.normal(size=(n_rows, 4))
    return Z + np.array([1.7e9, 0, -1.6e9, 0]), Z @ [1, 1, 2, 1] + rng.normal(size=n_rows)


def exact_ridge(X, y, bias):
    """Minimise |w|**2 / 2 + |y - [X, bias] w|**2 in rational numbers."""
    A = np.vectorize(Fraction)(np.column_stack([X, np.full(len(y), float(bias)), y]))
    system = A[:, :-1].T @ A + np.eye(A.shape[1] - 1, A.shape[1], dtype=int) * Fraction(1, 2)
    for j in range(len(system)):
        pivot = system[j] / system[j, j]
        system -= np.outer(system[:, j], pivot)
        system[j] = pivot
    return system[:-1, -1].astype(float), float(system[-1, -1]) * bias


@pytest.mark.parametrize("form", [np.asfortranarray, sparse.csr_array])
@pytest.mark.parametrize(
    ("columns", "bias"), [([0, 1, 2, 3], 1), ([0, 2], 0), ([0, 1, 2], 1e12), ([0, 1], 1e9)]
)
def test_distant_columns_keep_their_differences(form, columns, bias):
    X, y = two_timestamps()
    X, weights = X[:, columns], np.append(0, np.ones(len(y) - 1))
    X[0] = 0
    model = LinearSVR(loss="squared_epsilon_insensitive", fit_intercept=bias > 0)
    model.set_params(intercept_scaling=bias or 1).fit(form(X), y, weights)
    coef, intercept = exact_ridge(X[1:], y[1:], bias)
    assert_allclose(model.coef_, coef, atol=1e-5)
    assert_allclose(model.predict(X[1:]), X[1:] @ coef + intercept, atol=1e-4)


def least_l1_hinge(X, signs, bias):
    """Return the optimum of the linear program in centred columns, a level, and its tie."""
    (n, d), origin = X.shape, X[0]
    rows = np.c_[X - origin, np.zeros(n)] * signs[:, None]
    tie = np.append(origin, bias)
    return optimize.linprog(
        np.append(np.ones(2 * d + 2 + n), 0),
        -np.c_[rows, -rows, np.eye(n), signs],
        -np.ones(n),
        np.r_[tie, -tie, np.zeros(n), -1][None] / abs(tie).max() * 1e4,
        [0],
        [(0, None)] * (2 * d + 2 + n) + [(None, None)],
    ).fun


@each_form
@pytest.mark.parametrize(("columns", "bias"), [([0, 1, 2, 3], 1), ([0, 1], 1e9), ([0, 2], 0)])
def test_an_l1_hinge_tells_distant_columns_apart(form, columns, bias):
    X, y = two_timestamps()
    X, signs = X[:, columns], np.sign(y - 1)
    model = LinearSVC("l1", "hinge", fit_intercept=bias > 0, intercept_scaling=bias or 1)
    losses = np.maximum(1 - signs * model.fit(form(X), signs).decision_function(X), 0)
    value = losses.sum() + abs(model.coef_).sum() + abs(model.intercept_[0]) / (bias or 1)
    assert_allclose(value, least_l1_hinge(X, signs, bias), rtol=1e-4)


@pytest.mark.parametrize("kind", [0, 1], ids=["classifier", "regressor"])
def test_an_l1_penalty_finds_a_duration_between_two_timestamps(kind):
    rng = np.random.default_rng(0)
    starts, ends, noise = rng.normal(size=(3, 200))
    y = ends - starts + noise + 2
    y, model = y if kind else y > 2.5, machines("squared_", penalty="l1")[kind]
    X = 1.7e9 + np.c_[starts, ends]
    scores = model.predict if kind else model.decision_function
    found = model.fit(X, y).coef_.ravel(), scores(X)
    # Either stamp is a free intercept. Their coefficients cancel, so the duration's costs double.
    durations = X[:, 1:] - X[:, :1]
    model.set_params(C=model.C / 2, intercept_scaling=1e6).fit(durations, y)
    assert_allclose(found[0], model.coef_.ravel() * [-1, 1], rtol=1e-5)
    assert_allclose(found[1], scores(durations), atol=1e-5)


def test_an_l1_tie_lets_the_farthest_column_carry_the_intercept():
    Z, y = two_timestamps()
    X = Z - [1.7e9, 0, -1.6e9, 0] + [1e7, 1e11, 3e4, 0]
    rough, fine = (LinearSVC("l1", C=0.01, tol=tol).fit(X, y > 1) for tol in (1e-4, 1e-7))
    assert_allclose(rough.decision_function(X), fine.decision_function(X), atol=1e-3)


@each_form
@pytest.mark.parametrize("kind", [0, 1], ids=["classifier", "regressor"])
@pytest.mark.parametrize("fit_intercept", [True, False])
def test_interior_points_and_multipliers_agree(monkeypatch, form, kind, fit_intercept):
    X, y, weights = table(150, 20)
    X, y = form(X), y if kind else classes(y, 2)
    inside, outside = (machines("", fit_intercept=fit_intercept)[kind] for _ in range(2))
    assert inside.fit(X, y, weights).n_iter_ < 30
    monkeypatch.setattr(solvers, "_INTERIOR_ROWS", 0)
    assert_allclose(inside.coef_, outside.fit(X, y, weights).coef_, atol=1e-4)


@pytest.mark.parametrize("epsilon", [0, 0.05])
def test_momentum_cuts_the_sweeps_when_most_duals_are_free(monkeypatch, epsilon):
    rng = np.random.default_rng(0)
    X = sparse.csr_array(rng.poisson(2 / np.arange(1, 1001) ** 0.8, (1500, 1000)) / 3)
    y = X @ rng.normal(size=1000) / 3 + 0.3 * rng.normal(size=1500)
    fast, slow = (LinearSVR(epsilon=epsilon, random_state=0, max_iter=9000) for _ in range(2))
    fast.fit(X, y)
    monkeypatch.setattr(solvers, "_PLAIN_SWEEPS", np.inf)
    assert fast.n_iter_ < slow.fit(X, y).n_iter_ / 2
    assert_allclose(fast.predict(X), slow.predict(X), atol=0.01)


def test_wide_fits_are_not_stalled_by_two_columns_like_years():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(400, 3000)) * (rng.random((400, 3000)) < 0.01)
    X[:, :2] = rng.normal(2000, 1, (400, 2))
    y, X = X[:, 0] - X[:, 1] + 0.3 * rng.normal(size=400) > 0, sparse.csr_array(X)
    rough, fine = (LinearSVC(loss="hinge", tol=tol).fit(X, y) for tol in (1e-4, 1e-7))
    assert_allclose(rough.coef_, fine.coef_, atol=0.01)
