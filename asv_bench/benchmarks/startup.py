"""What a new process pays for its first result."""

import os
import subprocess
import sys
import tempfile
from functools import partial

from .common import Benchmark

SCRIPT = """
from sklearn.datasets import load_wine
from {library}.{family} import {name}
X, y = load_wine(return_X_y=True)
print({name}().fit(X, y).score(X, y))
"""


class FirstResult(Benchmark):
    """Start Python, import an estimator, fit and score it, with a full compile cache."""

    params = [
        [
            "neighbors.KNeighborsClassifier",
            "tree.DecisionTreeClassifier",
            "svm.SVC",
            "cluster.KMeans",
        ],
        ["fastml", "sklearn"],
    ]
    peakmem_call = None  # the work is in another process

    def prepare(self, size, library):
        family, name = size.split(".")
        return partial(self.run, SCRIPT.format(library=library, family=family, name=name))

    def run(self, script, **environment):
        return subprocess.check_output([sys.executable, "-c", script], env=os.environ | environment)

    def score(self, result):
        return result


class FirstResultEver(FirstResult):
    """Start Python, import an estimator, fit and score it, with an empty compile cache."""

    def run(self, script):
        with tempfile.TemporaryDirectory() as empty:
            return super().run(script, NUMBA_CACHE_DIR=empty)
