"""Models as each format stored them: `python -m tests.storage.fixtures` adds those of new classes.

formats/<version>.zip holds a model file, a pickle and the answers of each. Nothing in it is ever
replaced, since the point is that later releases open what earlier ones wrote.
"""

import io
import pickle
import tempfile
import warnings
from pathlib import Path
from zipfile import ZIP_DEFLATED, ZipFile

import numpy as np
from scipy import sparse
from sklearn.utils import get_tags

import fastml
from fastml._protocol.stored import FORMAT
from tests.contract.catalogue import CASES, answers

ARCHIVES = Path(__file__).with_name("formats")


def flat_answers(model, X):
    """Return a model's answers as named dense arrays."""
    if not hasattr(model, "fit"):
        return dict(zip(("distances", "indices"), model.query(X, k=2), strict=True))
    return {
        f"{name}.{i}": part.toarray() if sparse.issparse(part) else np.asarray(part)
        for name, value in answers(model, X).items()
        for i, part in enumerate(value if isinstance(value, tuple | list) else [value])
    }


def as_fitted(name, X):
    """Return stored rows in the form that the model of this name was fitted on."""
    return sparse.csr_array(X) if name.endswith("-sparse") else X


def models():
    for number, case in enumerate(CASES):
        X, y = case.data(45)
        name = f"{type(case.estimator).__name__}-{number}"
        for form in ["", "-sparse"] if get_tags(case.estimator).input_tags.sparse else [""]:
            yield name + form, case.new().fit(as_fitted(form, X), y), X
    X = np.random.default_rng(0).normal(size=(200, 3))
    yield "KDTree-0", fastml.neighbors.KDTree(X), X[:20]
    yield "BallTree-0", fastml.neighbors.BallTree(X, metric="manhattan"), X[:20]


def stored_classes(archive):
    return {name.split("-")[0] for name in archive.namelist()}


def main():
    warnings.simplefilter("ignore")
    ARCHIVES.mkdir(exist_ok=True)
    with ZipFile(ARCHIVES / f"{FORMAT}.zip", "a", ZIP_DEFLATED) as archive:
        known = stored_classes(archive)
        for name, model, X in models():
            if type(model).__name__ in known:
                continue
            with tempfile.TemporaryDirectory() as folder:
                fastml.save(model, f"{folder}/model")
                archive.write(f"{folder}/model", f"{name}.fastml")
            archive.writestr(f"{name}.pickle", pickle.dumps(model, protocol=5))
            np.savez(said := io.BytesIO(), X=X, **flat_answers(model, as_fitted(name, X)))
            archive.writestr(f"{name}.npz", said.getvalue())
            print("added", name)


if __name__ == "__main__":
    main()
