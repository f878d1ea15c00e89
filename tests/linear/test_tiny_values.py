"""Values whose squares underflow are refused wherever they would change the answer."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

from fastml import linear_model as lm
from fastml.feature_selection import StepwiseSelector, signal_to_noise
from tests.linear.problems import classes, each_form, table

UNPENALISED = [
    lm.LinearRegression(),
    lm.LinearRegression(positive=True),
    lm.Lasso(0),
    lm.LogisticRegression(C=np.inf),
    lm.PoissonRegressor(alpha=0),
    lm.HuberRegressor(alpha=0),
    lm.QuantileRegressor(alpha=0),
    lm.ChebyshevRegressor(),
    lm.OrdinalRegression(C=np.inf),
    lm.PairwiseRanker(C=np.inf),
    StepwiseSelector(),
]


@each_form
@pytest.mark.parametrize("shape", [(50, 4), (20, 500)], ids=["tall", "wide"])
@pytest.mark.parametrize("fit", [*(model.fit for model in UNPENALISED), signal_to_noise])
def test_a_tiny_column_is_named_but_one_of_zeros_is_not(form, shape, fit):
    X, y, _ = table(*shape)
    X[:, :3] *= 0, 1, 1e-200
    with pytest.raises(ValueError, match=r"Column 2 .* underflow"):
        fit(form(X), classes(y, 3))


@pytest.mark.parametrize("model", [lm.Ridge(), lm.Lasso(0.01), lm.PoissonRegressor()], ids=repr)
def test_a_penalty_drowns_a_tiny_column(model):
    X, y, _ = table()
    tiny, y = np.c_[X, 1e-200 * y], classes(y, 3)
    assert_allclose(model.fit(tiny, y).predict(tiny), model.fit(X, y).predict(X), atol=1e-6)


def test_penalties_that_follow_the_data_down_drown_nothing():
    X, y, _ = table()
    with pytest.raises(ValueError, match=r"Column 0 .* underflow"):
        lm.LassoCV(alphas=3).fit(X * 1e-170, y)


@pytest.mark.parametrize(
    "model", [lm.LassoCV(alphas=3), lm.RidgeCV(), lm.HuberRegressor(), StepwiseSelector()], ids=repr
)
@pytest.mark.parametrize(("unit", "message"), [(1e-170, "underflow"), (1e170, "overflow")])
def test_targets_whose_squares_are_out_of_range_are_named(model, unit, message):
    X, y, _ = table()
    with pytest.raises(ValueError, match=message):
        model.fit(X, y * unit)
