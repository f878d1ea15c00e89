import numpy as np
import pytest

from fastml._protocol.estimator import Estimator, fitting
from fastml._protocol.parameters import ARRAY, POSITIVE, draw_seed, integer, one_of, real


@pytest.mark.parametrize(
    ("rule", "accepted", "refused"),
    [
        (integer(1), [1, np.int8(5)], [0, 1.0, True, "1", None, 2**63]),
        (real(0, 1), [0, 1, np.float32(0.5)], [-0.1, np.nan, True]),
        (real(0, 1e100), [np.float32(2)], [np.float32(-2)]),
        (POSITIVE, [1e-300, 7], [0, np.inf]),
        (real(0, np.inf, "(]"), [np.inf], [0]),
        (one_of("auto", None), ["auto", None], ["Auto", np.array(["auto", "auto"]), 0]),
        (ARRAY | one_of("random"), [[1], np.ones(2), "random"], ["other", 3, np.float64(3), {}]),
    ],
)
def test_rules(rule, accepted, refused):
    assert all(map(rule.accepts, accepted))
    assert not any(map(rule.accepts, refused))


def test_the_message_names_the_parameter_the_choices_and_the_advice():
    rule = (integer(1) | one_of("auto")).advising({"warn": "Use 'auto'."})
    with pytest.raises(ValueError, match="n_init must be an integer of at least 1 or 'auto'; got "):
        rule.check("n_init", 0)
    with pytest.raises(ValueError, match=r"got 'warn'\. Use 'auto'\."):
        rule.check("n_init", "warn")


@pytest.mark.parametrize("make", [np.random.RandomState, np.random.default_rng])
def test_a_generator_gives_repeatable_but_changing_seeds(make):
    generator = make(0)
    assert draw_seed(make(0)) == draw_seed(generator) != draw_seed(generator)


def test_a_narrow_integer_does_not_wrap_and_stays_the_users():
    class Doubler(Estimator):
        _rules = {"n": integer(0)}

        def __init__(self, n):
            self.n = n

        @fitting
        def fit(self):
            self.twice_ = 2 * self.n
            return self

    model = Doubler(np.uint8(200)).fit()
    assert (model.twice_, type(model.n)) == (400, np.uint8)
