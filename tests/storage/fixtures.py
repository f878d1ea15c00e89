"""Models as each format stored them: `python -m tests.storage.fixtures` adds those of new classes.

formats/<version>.zip holds a model file, a pickle and the answers of each. Nothing in it is ever
replaced, since the point is that later releases open what earlier ones wrote. A later archive holds
only new classes and new forms: name the classes whose state changed as arguments.
"""

import io
import pickle
import sys
import tempfile
import warnings
from pathlib import Path
from zipfile import ZIP_DEFLATED, ZipFile

import numpy as np
from scipy import sparse
from sklearn.utils import get_tags

import fastml
from fastml._protocol.stored import FORMAT
from fastml.ensemble import (
    ExtraTreesClassifier,
    ExtraTreesRegressor,
    RandomForestClassifier,
    RandomForestRegressor,
)
from fastml.svm import SVC
from tests.contract.catalogue import CASES, answers

ARCHIVES = Path(__file__).with_name("formats")


def flat_answers(model, X):
    """Return a model's answers as named dense arrays."""
    if not hasattr(model, "fit"):
        return dict(zip(("distances", "indices"), model.query(X, k=2), strict=True))
    said = answers(model, X)
    if hasattr(model, "predict_quantiles"):
        said["predict_quantiles"] = model.predict_quantiles(X)
    return {
        f"{name}.{i}": part.toarray() if sparse.issparse(part) else np.asarray(part)
        for name, value in said.items()
        for i, part in enumerate(value if isinstance(value, tuple | list) else [value])
    }


def as_fitted(name, X):
    """Return stored rows in the form that the model of this name was fitted on."""
    return sparse.csr_array(X) if name.endswith("-sparse") else X


def models(known):
    """Yield the name, model and rows of each case whose class is not among the `known`."""
    for number, case in enumerate(CASES):
        if type(case.estimator).__name__ in known:
            continue
        X, y = case.data(45)
        name = f"{type(case.estimator).__name__}-{number}"
        for form in ["", "-sparse"] if get_tags(case.estimator).input_tags.sparse else [""]:
            yield name + form, case.new().fit(as_fitted(form, X), y), X
    X = np.random.default_rng(0).normal(size=(200, 3))
    for name, metric in ("KDTree", "minkowski"), ("BallTree", "manhattan"):
        if name not in known:
            yield f"{name}-0", getattr(fastml.neighbors, name)(X, metric=metric), X[:20]


def packed_forests():
    """Yield a forest in each form that format 2 added."""
    rng = np.random.default_rng(0)
    X = rng.integers(9, size=(150, 3)).astype(float)
    y, weights = X @ [1, 2, 3] + rng.normal(size=150), rng.integers(1, 4, 150) / 3
    X[rng.random(X.shape) < 0.05] = np.nan
    outputs, labels = np.column_stack([y + rng.normal(size=150) for _ in range(9)]), y // 3
    rising = {"monotonic_cst": [0, 1, 1], "max_depth": 3}
    for name, model, data in [
        ("cells", RandomForestRegressor(12, max_depth=3, categorical_features=[1]), (y, weights)),
        ("drawn", RandomForestRegressor(12, max_depth=3), (outputs,)),
        ("gaps", RandomForestRegressor(1, max_depth=3, criterion="absolute_error"), (y,)),
        ("means", ExtraTreesRegressor(4, min_samples_leaf=2), (outputs, weights)),
        ("amounts", RandomForestClassifier(3, max_depth=1), (labels,)),
        ("inner", ExtraTreesClassifier(3, **rising), (y > 24, weights)),
    ]:
        rows = np.nan_to_num(X) if name == "inner" else X
        model.set_params(random_state=0).fit(rows, *data)
        yield f"{type(model).__name__}-{name}", model, rows[:20]


def rescaled_kernels():
    """Yield a model whose kernel has the unit that format 2 added."""
    X = np.random.default_rng(0).normal(size=(45, 3)) * 1e-200
    model = SVC().fit(X, X[:, 0] > 0)
    assert model._kernel_["params"]["unit"] < 1e-199
    yield "SVC-unit", model, X


def stored_models():
    """Yield the format and the name of every stored model."""
    for path in sorted(ARCHIVES.glob("*.zip")):
        with ZipFile(path) as archive:
            files = [name for name in archive.namelist() if name.endswith(".fastml")]
        yield from ((int(path.stem), name.removesuffix(".fastml")) for name in files)


def stored_classes():
    return {name.split("-")[0] for _, name in stored_models()}


def main(changed):
    warnings.simplefilter("ignore")
    known, names = stored_classes() - set(changed), {name for _, name in stored_models()}
    current = {name for version, name in stored_models() if version == FORMAT}
    new = [entry for entry in (*packed_forests(), *rescaled_kernels()) if entry[0] not in names]
    new += [entry for entry in models(known) if entry[0] not in current]
    with ZipFile(ARCHIVES / f"{FORMAT}.zip", "a", ZIP_DEFLATED) as archive:
        for name, model, X in new:
            with tempfile.TemporaryDirectory() as folder:
                fastml.save(model, f"{folder}/model")
                archive.write(f"{folder}/model", f"{name}.fastml")
            archive.writestr(f"{name}.pickle", pickle.dumps(model, protocol=5))
            np.savez(said := io.BytesIO(), X=X, **flat_answers(model, as_fitted(name, X)))
            archive.writestr(f"{name}.npz", said.getvalue())
            print("added", name)


if __name__ == "__main__":
    main(sys.argv[1:])
