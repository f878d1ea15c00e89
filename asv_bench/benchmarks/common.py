"""What all benchmarks share.

A benchmark's parameters are `size`, whose first value is the smallest, and `library`: fastml and
its peers. A peer that is not installed is skipped.
"""

import os
import warnings
from abc import ABC, abstractmethod
from importlib import import_module

SIZES = ["small", "large"]
CORES = os.cpu_count()


def find(path):
    """Return the object at a dotted path, or skip the benchmark if a peer is not installed."""
    module, name = path.rsplit(".", 1)
    try:
        return getattr(import_module(module), name)
    except ModuleNotFoundError:
        if path.startswith("fastml"):
            raise
        raise NotImplementedError(f"{module} is not installed") from None


class Benchmark(ABC):
    """Time, peak memory and quality of one call. A subclass sets `params`."""

    param_names = ["size", "library"]
    rounds = 1
    repeat = (2, 10, 3.0)
    warmup_time = 0

    @abstractmethod
    def prepare(self, size, library):
        """Do the untimed work, and return the call to measure."""

    @abstractmethod
    def score(self, result):
        """Rate the call's result; higher is better."""

    def setup(self, size, library):
        if getattr(self, "prepared_for", None) == (size, library):
            return  # asv calls this again before each sample
        warnings.simplefilter("ignore")
        self.prepared_for = size, library
        self.call = self.prepare(size, library)
        if library == "fastml":
            self.call()  # compiles; the start-up benchmarks measure that

    def time_call(self, size, library):
        self.call()

    def peakmem_call(self, size, library):
        self.call()

    def track_score(self, size, library):
        return float(self.score(self.call()))

    track_score.unit = "score"
