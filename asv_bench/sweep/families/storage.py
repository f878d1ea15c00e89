"""Model files beside joblib's of scikit-learn's models, and the export to scikit-learn."""

import tempfile
from functools import partial
from pathlib import Path

from asv_bench.benchmarks.common import find
from asv_bench.sweep.subject import Subject

_FOLDER = tempfile.TemporaryDirectory()
_FOREST = {"n_estimators": 5, "max_features": 1, "n_jobs": -1, "random_state": 0}
_MODELS = {
    "forest": ("ensemble.RandomForestRegressor", _FOREST),
    "forest of large leaves": ("ensemble.RandomForestRegressor", _FOREST | {"min_samples_leaf": 5}),
    "neighbours": ("neighbors.KNeighborsRegressor", {}),
}
_TOOLS = {"fastml": ("fastml.save", "fastml.load"), "sklearn": ("joblib.dump", "joblib.load")}


def _calls(action, library, kind, params, table):
    model = find(f"{library}.{kind}")(**params).fit(table.X, table.y)
    if action == "to_sklearn":
        return {"call": partial(find("fastml.to_sklearn"), model)}
    path, (save, load) = Path(_FOLDER.name, f"{library}-{len(table.y)}"), map(find, _TOOLS[library])
    save(model, path)
    return {"call": partial(save, model, path) if action == "save" else partial(load, path)}


def _subject(action, setting):
    ours, peer = (partial(_calls, action, library, *_MODELS[setting]) for library in _TOOLS)
    peer = None if action == "to_sklearn" else peer
    return Subject(action, ours, peer, setting, columns=(10,), forms=("float64",))


SUBJECTS = [
    *(_subject(action, setting) for action in ("save", "load") for setting in _MODELS),
    _subject("to_sklearn", "forest"),
]
