"""Says what to time: a `Subject` is one public name under one setting, beside its peer."""

from collections.abc import Callable, Iterator
from copy import deepcopy
from dataclasses import dataclass
from functools import partial

import numpy as np
from sklearn.base import is_classifier
from sklearn.utils import get_tags

from asv_bench.benchmarks.common import find
from asv_bench.sweep.tables import DENSE, FORMS, Shape, make_table

SMALL = 300
METHODS = (
    "predict",
    "predict_proba",
    "decision_function",
    "transform",
    "score_samples",
    "kneighbors",
    "apply",
)
# The other methods, by what they take. They share the checks of input with those above.
_OF_ROWS = (
    *METHODS,
    "predict_log_proba",
    "predict_joint_log_proba",
    "predict_quantiles",
    "decision_path",
    "kneighbors_graph",
    "radius_neighbors",
    "radius_neighbors_graph",
    "aic",
    "expected_loss",
    "staged_predict",
    "staged_predict_proba",
    "staged_decision_function",
)
_OF_ROWS_AND_TARGETS = "score", "average_loss", "staged_score"
_OF_NEW_MODELS = "fit_predict", "fit_transform"


@dataclass(frozen=True)
class Subject:
    """`ours` and `peer` take a table, do any untimed work, and return {method: call}.

    A method that the peer lacks is timed alone. A peer that is not installed raises
    NotImplementedError, as `find` does.
    """

    path: str  # within fastml, such as "svm.SVC"
    ours: Callable
    peer: Callable | None
    setting: str = ""  # what is off the default path
    large: int = 100_000  # fewer rows only where the algorithm's cost forbids these
    columns: tuple[int, ...] = (10, 200)
    forms: tuple[str, ...] = DENSE
    classes: int = 0  # in y; none makes it a number
    content: Callable | None = None  # changes X, as those of tables.py do
    power: float = 1  # the algorithm's time grows as this power of the rows

    def __str__(self):
        return f"{self.path}[{self.setting}]" if self.setting else self.path

    def shapes(self):
        """Yield what to time. A large polars frame or wide pandas one would tell nothing new."""
        for rows in SMALL, self.large:
            for columns in self.columns:
                for form in self.forms:
                    is_new = form != "polars" and (form != "pandas" or columns == self.columns[0])
                    if rows == SMALL or is_new:
                        yield Shape(rows, columns, form)

    def table(self, shape):
        return make_table(shape, self.classes, self.content)


def estimator(
    path,
    setting="",
    *,
    params=None,
    peer="same",
    peer_params=None,
    weighted=False,
    model_rows=3_000,
    methods=METHODS,
    more=None,
    **options,
):
    """Return the subject of an estimator's fit, its other methods, and its answer for one row.

    Without a `setting` it is timed in every form, narrow and wide, and through its rarer methods
    on narrow float64 tables. With one, it gets only those tables, unless `options` (those of
    `Subject`) say otherwise.

    `peer` is a class's dotted path, a function that makes an estimator from the parameters, or
    None. It gets `peer_params` in place of `params`, and all cores. Methods other than fit use a
    model of the first `model_rows` rows. `more` maps further names to `call(model, table)`.
    """
    params = params or {}
    model = find(f"fastml.{path}")(**params)
    if setting:
        options = {"columns": (10,), "forms": ("float64",)} | options
    options.setdefault("forms", FORMS if get_tags(model).input_tags.sparse else DENSE)
    options.setdefault("classes", 2 if is_classifier(model) else 0)
    narrow = None if setting else options.get("columns", Subject.columns)[0]
    calls = partial(_calls, weighted, model_rows, methods, more or {}, narrow)
    peer = f"sklearn.{path}" if peer == "same" else peer
    ours = partial(calls, f"fastml.{path}", params)
    theirs = peer and partial(calls, peer, params if peer_params is None else peer_params)
    return Subject(path, ours, theirs, setting, **options)


def _calls(weighted, model_rows, methods, more, narrow, kind, params, table):
    make = find(kind) if isinstance(kind, str) else kind
    usual = {"random_state": 0} if "fastml" in str(kind) else {"random_state": 0, "n_jobs": -1}
    known = make(**params).get_params(deep=False)
    usual = {name: value for name, value in usual.items() if name in known and name not in params}
    new = (lambda: make(**params).set_params(**usual)) if usual else partial(make, **params)

    def fit(rows):
        return new().fit(rows.X, rows.y, **{"sample_weight": rows.weights} if weighted else {})

    calls, X = {}, table.X
    is_narrow = isinstance(X, np.ndarray) and (X.dtype, X.shape[1]) == (np.float64, narrow)
    if is_narrow or more or any(hasattr(new(), name) for name in methods):
        model = fit(table.head(model_rows))
        calls |= _rarer_calls(model, new(), table) if is_narrow else {}
        names = [name for name in methods if hasattr(model, name)]
        calls |= {
            f"{name} one row": partial(getattr(model, name), table.X[:1]) for name in names[:1]
        }
        calls |= {name: partial(getattr(model, name), table.X) for name in names}
        calls |= {name: partial(call, model, table) for name, call in more.items()}
    return calls | {"fit": partial(fit, table)}


def _rarer_calls(model, unfitted, table):
    def call(method, *arguments):
        answer = method(*arguments)
        return list(answer) if isinstance(answer, Iterator) else answer

    both = table.X, table.y
    groups = [
        (model, _OF_ROWS, [table.X]),
        (model, _OF_ROWS_AND_TARGETS, both),
        (model, ["sample"], [len(table.y)]),
        (deepcopy(model), ["partial_fit"], both),
        (unfitted, _OF_NEW_MODELS, both),
    ]
    return {
        name: partial(call, getattr(owner, name), *arguments)
        for owner, names, arguments in groups
        for name in names
        if hasattr(owner, name)
    }


def function(path, call, setting="", *, peer="same", peer_call=None, **options):
    """Return the subject of `call(function, table)`; the peer's is `peer_call`, if that differs.

    `peer` is a dotted path or None. To keep some preparation untimed, write a `Subject`.
    """

    def calls(dotted, call, table):
        return {"call": partial(call, find(dotted), table)}

    peer = f"sklearn.{path}" if peer == "same" else peer
    theirs = peer and partial(calls, peer, peer_call or call)
    return Subject(path, partial(calls, f"fastml.{path}", call), theirs, setting, **options)
