"""Runs each asv benchmark once at its smallest size, so that none rots."""

import inspect
import pkgutil
from importlib import import_module

import numpy as np
import pytest

from asv_bench import benchmarks
from asv_bench.benchmarks.common import Benchmark


def smallest_runs():
    for file in pkgutil.iter_modules(benchmarks.__path__):
        for name, kind in vars(import_module(f"{benchmarks.__name__}.{file.name}")).items():
            if (
                inspect.isclass(kind)
                and issubclass(kind, Benchmark)
                and not inspect.isabstract(kind)
            ):
                sizes, libraries = kind.params
                for library in {"fastml", "sklearn", "scipy"}.intersection(libraries):
                    yield f"{file.name}.{name}-{library}", (kind, sizes[0], library)


RUNS = dict(sorted(smallest_runs()))


@pytest.mark.parametrize(("kind", "size", "library"), RUNS.values(), ids=RUNS)
def test_benchmark_runs(kind, size, library):
    benchmark = kind()
    benchmark.setup(size, library)
    assert np.isfinite(benchmark.track_score(size, library))
