"""Models stored in every format open whole, and answer as they did."""

import inspect
import pickle
from zipfile import ZipFile

import numpy as np
import pytest
from numpy.testing import assert_allclose

import fastml
from fastml._protocol.stored import FORMAT, Stored
from tests.contract.catalogue import PUBLIC
from tests.storage.fixtures import ARCHIVES, as_fitted, flat_answers, stored_classes, stored_models


@pytest.mark.parametrize(("version", "name"), list(stored_models()))
def test_a_stored_model_answers_as_it_did(version, name, tmp_path):
    with ZipFile(ARCHIVES / f"{version}.zip") as archive:
        from_file = fastml.load(archive.extract(f"{name}.fastml", tmp_path))
        from_pickle = pickle.loads(archive.read(f"{name}.pickle"))
        expected = dict(np.load(archive.extract(f"{name}.npz", tmp_path)))
    X = as_fitted(name, expected.pop("X"))
    for model in from_file, from_pickle:
        if hasattr(model, "fit"):
            assert vars(model).keys() >= vars(type(model)(**model.get_params(deep=False))).keys()
        found = flat_answers(model, X)
        for key in expected:  # another CPU rounds differently
            assert_allclose(found[key], expected[key], rtol=1e-4, atol=1e-5, err_msg=key)


def test_every_class_and_format_has_a_stored_model():
    storable = {k.__name__ for k in PUBLIC.values() if inspect.isclass(k) and issubclass(k, Stored)}
    assert storable - stored_classes() == set(), "run python -m tests.storage.fixtures"
    assert {version for version, _ in stored_models()} == set(range(1, FORMAT + 1))
