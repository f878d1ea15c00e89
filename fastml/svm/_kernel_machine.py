"""What SVC, SVR and OneClassSVM share."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

from fastml._algorithms.gram import (
    Gram,
    Kernel,
    count_rows,
    far_origin,
    fit_kernel,
    gram,
    in_batches,
    shifted,
)
from fastml._algorithms.svm.block import Matrix
from fastml._algorithms.svm.committee import Committee
from fastml._algorithms.svm.dual import UNLIMITED, Problem, Settings
from fastml._algorithms.svm.linear import hyperplanes, linear_sums
from fastml._algorithms.svm.problems import Machines, solve_one
from fastml._algorithms.svm.vast import shrink
from fastml._protocol.estimator import warn_not_converged
from fastml._protocol.kernels import KERNEL_RULES, KernelEstimator
from fastml._protocol.parameters import BOOLEAN, POSITIVE, VERBOSE, integer, real
from fastml._protocol.sparse import as_graph
from fastml._protocol.state import require, require_array, require_csr, require_indices
from fastml._runtime.memory import memory_limit
from fastml._runtime.progress import Advance, progress_bar

COST = real(0, np.inf, "(]")
MACHINE_RULES = {
    **KERNEL_RULES,
    "tol": POSITIVE,
    "shrinking": BOOLEAN,
    "cache_size": POSITIVE,
    "verbose": VERBOSE,
    "max_iter": integer(-1),
}


class Training(NamedTuple):
    """A fit in progress. The kernel matrix is that of `centred`, which is X - origin, shrunk.

    Only the linear kernel needs an origin here: its machines are the same from any one.
    """

    X: Any
    centred: Any
    origin: np.ndarray
    matrix: Matrix
    settings: Settings
    advance: Advance

    def solve(self, problem: Problem) -> Machines:
        """Return the machine of a lone problem."""
        return solve_one(self.matrix, problem, self.settings, self.advance)


def row_costs(C: float, weights: np.ndarray) -> np.ndarray:
    """Return C times the weights, where a weight of zero wins over an infinite C."""
    return np.where(weights > 0, C, 0.0) * weights


class KernelMachine(KernelEstimator):
    """A weighted sum of kernel values with support vectors, for each of one or more machines."""

    tol: float
    shrinking: bool
    cache_size: float
    verbose: int
    max_iter: int
    n_iter_: Any
    dual_coef_: Any

    @property
    def coef_(self) -> Any:
        """The weights of the features in each machine. Only a linear kernel has them."""
        if "_coef_" not in vars(self):
            raise AttributeError("coef_ is only available after a fit with a linear kernel")
        return self._coef_

    @contextmanager
    def _training(
        self, X: Any, weights: np.ndarray, softness: float | None = None
    ) -> Iterator[Training]:
        """Set up a fit. `softness` is as for `shrink`, for machines whose weights sum to zero."""
        kernel = fit_kernel(self, X, weights)
        self._kernel_ = kernel._asdict()
        self.shape_fit_ = getattr(X, "shape", None) or (len(X),)
        origin = far_origin(X) if kernel.name == "linear" else np.zeros(1)
        centred = shifted(X, origin)
        max_iter = min(int(self.max_iter), UNLIMITED) if self.max_iter >= 0 else UNLIMITED
        cache_bytes = min(float(self.cache_size) * 2**20, memory_limit() / 2)
        settings = Settings(float(self.tol), max_iter, self.shrinking, cache_bytes)
        matrix = Matrix.of(gram(kernel, centred))
        if kernel.name == "linear" and softness is not None:
            machine_rows = weights.size / max(self._n_groups() / 2, 1)
            centred, matrix = shrink(centred, matrix, softness, machine_rows)
        with progress_bar(self.verbose, type(self).__name__, None, "step") as advance:
            yield Training(X, centred, origin, matrix, settings, advance)

    def _store(
        self,
        training: Training,
        machines: Machines,
        codes: np.ndarray | None = None,
        weight_sum: float = 0.0,
    ) -> None:
        """Set the attributes that all machines have, and warn if any fell short of tol."""
        if not np.isfinite(machines.violations).all():
            raise ValueError("The coefficients overflowed. Scale X and y with StandardScaler.")
        X, committee = training.X, Committee.of(machines, codes)
        support, self.n_support_, coefficients, self.intercept_ = committee
        held = _as_users_hold if sparse.issparse(X) and not callable(self.kernel) else np.asarray
        self.support_ = support.astype(np.int32)
        self.support_vectors_ = self._kept_rows(X, support)
        self.dual_coef_ = held(coefficients)
        if self.kernel == "linear":
            normals = committee.normals(training.centred[support]).reshape(-1, X.shape[1])
            vast = training.matrix.vast, machines.offsets
            coef, shifts = hyperplanes(normals, training.origin, weight_sum, *vast)
            self._coef_, self.intercept_ = held(coef), self.intercept_ + shifts
        n_steps = machines.n_steps
        self.n_iter_ = int(n_steps[0]) if codes is None else n_steps.astype(np.int32)
        self.kkt_violation_ = float(machines.violations.max())
        self.fit_status_ = int(self.kkt_violation_ > self.tol)
        if self.fit_status_:
            is_cut_short = n_steps.max() == self.max_iter
            advice = "Raise max_iter" if is_cut_short else "Raise tol, lower any large C"
            warn_not_converged(
                self,
                f"the KKT conditions hold to {self.kkt_violation_:.2g}, not to tol={self.tol:g}. "
                f"{advice}, or scale the columns with StandardScaler.",
            )

    def _in_batches(self, X: Any, answer: Callable[[Any], np.ndarray]) -> np.ndarray:
        """Check X and answer for a batch of its rows at a time, to bound scratch space."""
        cells = self.intercept_.size + self.support_.size * callable(self._kernel_["name"])
        return in_batches(self._check_rows(X, reset=False), cells, answer)

    def _gram(self, X: Any) -> Gram:
        return gram(Kernel(**self._kernel_), X, self.support_vectors_)

    def _committee(self) -> Committee:
        """Return the machines, as columns of `_gram`. Users may have replaced their attributes."""
        self._check_shapes()
        is_precomputed = self._kernel_["name"] == "precomputed"
        columns = self.support_.astype(np.intp) if is_precomputed else np.arange(self.support_.size)
        weights = self.dual_coef_.toarray() if sparse.issparse(self.dual_coef_) else self.dual_coef_
        return Committee(columns, self.n_support_, weights, self.intercept_)

    def _sums(self, X: Any) -> np.ndarray:
        """Return each machine's value for each checked row, without its intercept."""
        if self._kernel_["name"] == "linear":
            return linear_sums(self._coef_, X)
        return self._committee().sums(self._gram(X), None)

    def _values(self, X: Any) -> np.ndarray:
        """Return the only machine's value for each row."""
        return self._in_batches(X, lambda rows: self._sums(rows)[0] + self.intercept_[0])

    def _check_shapes(self) -> None:
        counts, n_vectors = self.n_support_.tolist(), self.support_.size
        n_rivals = max(len(counts) - 1, 1)
        require(min(counts) >= 0 and sum(counts) == n_vectors, "n_support_ counts support_")
        require(self.dual_coef_.shape == (n_rivals, n_vectors), "dual_coef_ matches support_")
        n_machines = n_rivals * (n_rivals + 1) // 2
        require(self.intercept_.shape == (n_machines,), "each machine has an intercept_")
        if self._kernel_["name"] == "precomputed":
            require_indices("support_", self.support_, 0, self.n_features_in_)
        elif not callable(self._kernel_["name"]):
            shape = n_vectors, self.n_features_in_
            require(self.support_vectors_.shape == shape, "support_vectors_ matches support_")
        else:
            require(count_rows(self.support_vectors_) == n_vectors, "support_ lists every vector")

    def _n_groups(self) -> int:
        return 1

    def _check_state(self) -> None:
        require_array("support_", self.support_, np.int32, None)
        require_array("n_support_", self.n_support_, np.int32, self._n_groups())
        self._check_kernel("support_vectors_", self.support_vectors_, self.support_.size)
        _require_matrix("intercept_", self.intercept_, None)
        _require_matrix("dual_coef_", self.dual_coef_, None, None)
        if self._kernel_["name"] == "linear":
            _require_matrix("coef_", self._coef_, self.intercept_.size, self.n_features_in_)
        self._check_shapes()


def _as_users_hold(matrix: Any) -> Any:
    """Return a matrix in the sparse class that scikit-learn would."""
    matrix = matrix if sparse.issparse(matrix) else sparse.csr_array(matrix)
    return as_graph(matrix.data, matrix.indices, matrix.indptr, matrix.shape[1])


def _require_matrix(name: str, matrix: Any, *shape: int | None) -> None:
    if sparse.issparse(matrix) and len(shape) == 2:
        require_csr(name, matrix, *shape)
    else:
        require(isinstance(matrix, np.ndarray), f"{name} is an array")
        require_array(name, np.asarray(matrix, order="C"), (np.float64, np.float32), *shape)
