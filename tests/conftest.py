import numpy as np
import pytest
from hypothesis import HealthCheck, settings

from fastml._runtime import threads

# The first example compiles kernels, so it has no deadline.
settings.register_profile(
    "seeded",
    derandomize=True,
    database=None,
    deadline=None,
    max_examples=30,
    suppress_health_check=[HealthCheck.too_slow, HealthCheck.function_scoped_fixture],
)
settings.load_profile("seeded")


@pytest.fixture(autouse=True)
def seeded_global_generator():
    """Make `random_state=None` repeatable, as in the manual's snippets."""
    np.random.seed(0)  # noqa: NPY002


@pytest.fixture
def four_cores(monkeypatch):
    """Let `fastml.set_threads(n)` mean n threads for n up to four, on any machine."""
    monkeypatch.delenv("OMP_NUM_THREADS", raising=False)
    monkeypatch.setattr(threads, "_allotted_cores", lambda: 4)
