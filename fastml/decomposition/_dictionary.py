"""Dictionary learning, and sparse PCA, which is the same problem on the transpose."""

from collections.abc import Callable, Mapping
from typing import Any, ClassVar, Self

import numpy as np

from fastml._algorithms.latent.dictionary import (
    Dictionary,
    Lasso,
    learn,
    ridge_axes,
    singular_start,
)
from fastml._algorithms.latent.products import project
from fastml._protocol.estimator import fitted, fitting, warn_not_converged
from fastml._protocol.inputs import check_features
from fastml._protocol.parameters import (
    ARRAY,
    BOOLEAN,
    CALLABLE,
    N_JOBS,
    NONE,
    RANDOM_STATE,
    VERBOSE,
    Rule,
    draw_seed,
    integer,
    one_of,
    real,
)
from fastml._protocol.state import require
from fastml._runtime.progress import progress_bar
from fastml.decomposition._coding import CODING_RULES, Coder
from fastml.decomposition._factors import FactorModel, check_shaped, rebuilt

_LEARNING_RULES = {
    "n_components": integer(1) | NONE,
    "alpha": real(0),
    "max_iter": integer(0),
    "tol": real(0),
    "n_jobs": N_JOBS,
    "verbose": VERBOSE,
    "random_state": RANDOM_STATE,
}
_SOLVER = one_of("lars", "cd")
_CALLBACK_STEPS = 5


def _learn(
    model: Any,
    X: np.ndarray,
    start: tuple[Any, Any],
    lasso: Lasso,
    positive_atoms: bool = False,
    callback: Callable[[dict[str, Any]], object] | None = None,
) -> Dictionary:
    """Fit a model's dictionary to X, from first codes and atoms that may each be None."""
    (codes, atoms), X = start, np.ascontiguousarray(X, np.float64)
    n_atoms = int(model.n_components or model.n_features_in_)
    if atoms is None and codes is None:
        codes, atoms = singular_start(X, n_atoms)
    elif atoms is None:
        atoms = project(X.T, ridge_axes(codes.T.astype(np.float64), 0)).T
    elif codes is None:
        codes = np.empty((len(X), 0))
    random = np.random.RandomState(draw_seed(model.random_state))
    with progress_bar(model.verbose, type(model).__name__, model.max_iter, "step") as advance:

        def report(state: dict[str, Any]) -> None:
            advance(1)
            if callback is not None and state["ii"] % _CALLBACK_STEPS == 0:
                callback(state)

        stopping = model.tol, model.max_iter
        found = learn(X, (codes, atoms), n_atoms, lasso, positive_atoms, stopping, random, report)
    if not found.converged:
        warn_not_converged(model, "the objective was still falling. Raise max_iter or tol.")
    model.error_, model.n_iter_ = found.costs, len(found.costs)
    return found


def _given(matrix: Any, name: str, *shape: int | None) -> Any:
    return None if matrix is None else check_shaped(matrix, name, *shape)


class DictionaryLearning(Coder):
    """Learns atoms of which each row is a sparse combination.

    It minimises |X - codes @ atoms|**2 / 2 + alpha |codes|, with atoms no longer than 1.

    Parameters
    ----------
    n_components : int, default=None
        The number of atoms. None means n_features.
    alpha : float, default=1
        The L1 penalty on the codes.
    max_iter : int, default=1000
        The most updates of codes and atoms.
    tol : float, default=1e-8
        Stop when an update gains less than this share of the objective.
    fit_algorithm : {"lars", "cd"}, default="lars"
        Both stand for the lasso's solution, which is found by the fastest method.
    transform_algorithm, transform_n_nonzero_coefs, transform_max_iter, split_sign : optional
        As in `SparseCoder`.
    transform_alpha : float, default=None
        As in `SparseCoder`. None means `alpha`.
    n_jobs : int, default=None
        The number of threads. None uses every core.
    code_init, dict_init : array, default=None
        The first codes and atoms. With neither, the fit starts from singular vectors.
    callback : callable, default=None
        Called every five steps with a dict of "ii", "code", "dictionary" and "current_cost".
    verbose : bool, default=False
        Whether to show a progress bar.
    random_state : int, random generator or None, default=None
        Seeds the replacement of unused atoms.
    positive_code, positive_dict : bool, default=False
        Whether the codes, or the atoms, must be non-negative.

    Attributes
    ----------
    components_ : ndarray of shape (n_components, n_features)
        The atoms.
    error_ : list of float
        The objective after each step.
    n_iter_ : int

    Examples
    --------
    >>> from fastml.decomposition import DictionaryLearning
    >>> DictionaryLearning(1).fit([[3, 4], [6, 8]]).components_.round(2)
    array([[0.6, 0.8]])
    """

    _rules: ClassVar[Mapping[str, Rule]] = {
        **_LEARNING_RULES,
        **CODING_RULES,
        "fit_algorithm": _SOLVER,
        "code_init": ARRAY | NONE,
        "dict_init": ARRAY | NONE,
        "callback": CALLABLE | NONE,
        "positive_dict": BOOLEAN,
    }

    def __init__(
        self,
        n_components: int | None = None,
        *,
        alpha: float = 1,
        max_iter: int = 1000,
        tol: float = 1e-8,
        fit_algorithm: str = "lars",
        transform_algorithm: str = "omp",
        transform_n_nonzero_coefs: int | None = None,
        transform_alpha: float | None = None,
        n_jobs: int | None = None,
        code_init: Any = None,
        dict_init: Any = None,
        callback: Any = None,
        verbose: bool = False,
        split_sign: bool = False,
        random_state: Any = None,
        positive_code: bool = False,
        positive_dict: bool = False,
        transform_max_iter: int = 1000,
    ) -> None:
        self.n_components = n_components
        self.alpha = alpha
        self.max_iter = max_iter
        self.tol = tol
        self.fit_algorithm = fit_algorithm
        self.transform_algorithm = transform_algorithm
        self.transform_n_nonzero_coefs = transform_n_nonzero_coefs
        self.transform_alpha = transform_alpha
        self.n_jobs = n_jobs
        self.code_init = code_init
        self.dict_init = dict_init
        self.callback = callback
        self.verbose = verbose
        self.split_sign = split_sign
        self.random_state = random_state
        self.positive_code = positive_code
        self.positive_dict = positive_dict
        self.transform_max_iter = transform_max_iter

    def fit(self, X: Any, y: Any = None) -> Self:
        """Learn the atoms. y is not used."""
        self.fit_transform(X)
        return self

    @fitting
    def fit_transform(self, X: Any, y: Any = None) -> np.ndarray:
        """Learn the atoms, and return the lasso codes that were learnt with them."""
        X = check_features(self, X, reset=True)
        codes = _given(self.code_init, "code_init", len(X), None)
        atoms = _given(self.dict_init, "dict_init", None, X.shape[1])
        lasso = Lasso(self.alpha, self.positive_code, self.transform_max_iter)
        found = _learn(self, X, (codes, atoms), lasso, self.positive_dict, self.callback)
        self.components_ = found.atoms.astype(X.dtype)
        return self._finished(found.codes, X.dtype)

    @fitted
    def transform(self, X: Any) -> np.ndarray:
        """Return each row's code, by `transform_algorithm`."""
        return self._encode(check_features(self, X, reset=False), self.alpha)

    @fitted
    def inverse_transform(self, X: Any) -> np.ndarray:
        """Return the rows that these codes stand for."""
        return self._decode(X)


class SparsePCA(FactorModel):
    """Components that each involve only a few features.

    It minimises |X - mean - U @ V|**2 / 2 + alpha |V|, with U's columns no longer than 1.

    Parameters
    ----------
    n_components : int, default=None
        How many to find. None means n_features.
    alpha : float, default=1
        The L1 penalty. A greater one gives sparser components.
    ridge_alpha : float, default=0.01
        The penalty of the ridge regression by which `transform` finds coordinates.
    max_iter : int, default=1000
        The most updates of U and V.
    tol : float, default=1e-8
        Stop when an update gains less than this share of the objective.
    method : {"lars", "cd"}, default="lars"
        Both stand for the lasso's solution, which is found by the fastest method.
    n_jobs : int, default=None
        The number of threads. None uses every core.
    U_init, V_init : array, default=None
        The first U and V. With neither, the fit starts from singular vectors.
    verbose : bool, default=False
        Whether to show a progress bar.
    random_state : int, random generator or None, default=None
        Seeds the replacement of unused components.

    Attributes
    ----------
    components_ : ndarray of shape (n_components, n_features)
        The rows of V, scaled to unit length.
    mean_ : ndarray of shape (n_features,)
    error_ : list of float
        The objective after each step.
    n_components_, n_iter_ : int

    Examples
    --------
    >>> from fastml.decomposition import SparsePCA
    >>> SparsePCA(1).fit([[0, 0.1], [5, 0], [10, 0.2]]).components_
    array([[1., 0.]])
    """

    _rules: ClassVar[Mapping[str, Rule]] = _LEARNING_RULES | {
        "ridge_alpha": real(0),
        "method": _SOLVER,
        "U_init": ARRAY | NONE,
        "V_init": ARRAY | NONE,
    }

    def __init__(
        self,
        n_components: int | None = None,
        *,
        alpha: float = 1,
        ridge_alpha: float = 0.01,
        max_iter: int = 1000,
        tol: float = 1e-8,
        method: str = "lars",
        n_jobs: int | None = None,
        U_init: Any = None,
        V_init: Any = None,
        verbose: bool = False,
        random_state: Any = None,
    ) -> None:
        self.n_components = n_components
        self.alpha = alpha
        self.ridge_alpha = ridge_alpha
        self.max_iter = max_iter
        self.tol = tol
        self.method = method
        self.n_jobs = n_jobs
        self.U_init = U_init
        self.V_init = V_init
        self.verbose = verbose
        self.random_state = random_state

    @fitting
    def fit(self, X: Any, y: Any = None) -> Self:
        """Find the components. y is not used."""
        X = check_features(self, X, reset=True)
        U = _given(self.U_init, "U_init", len(X), None)
        V = _given(self.V_init, "V_init", None, X.shape[1])
        start, mean = (V if V is None else V.T, U if U is None else U.T), X.mean(0, np.float64)
        rows = _learn(self, (X - mean).T, start, Lasso(self.alpha, False, 1000)).codes.T
        peaks = rows[np.arange(len(rows)), abs(rows).argmax(axis=1)]
        lengths = np.where(peaks != 0, np.sign(peaks) * np.linalg.norm(rows, axis=1), 1)
        # Adding zero turns -0.0 into 0.0.
        self.components_ = np.ascontiguousarray(rows / lengths[:, None] + 0.0, X.dtype)
        self.mean_, self.n_components_ = mean.astype(X.dtype), len(rows)
        return self

    @fitted
    def transform(self, X: Any) -> np.ndarray:
        """Return each row's coordinates on the components, which need not be orthogonal."""
        components = self._components()
        self._rules["ridge_alpha"].check("ridge_alpha", self.ridge_alpha)
        axes = ridge_axes(components.astype(np.float64), self.ridge_alpha)
        return self._coordinates(X, axes.astype(components.dtype), self.mean_, accept_sparse=False)

    @fitted
    def inverse_transform(self, X: Any) -> np.ndarray:
        """Return the rows that have these coordinates."""
        return rebuilt(X, self._components(), self.mean_)

    def _check_state(self) -> None:
        require(np.shape(self.mean_) == self._components().shape[1:], "mean_ fits components_")
