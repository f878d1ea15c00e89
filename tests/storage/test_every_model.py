"""Every estimator survives a model file, and no altered state gets as far as a kernel."""

import contextlib
import copy
import warnings

import numpy as np
import pandas as pd
import pytest
from scipy import sparse
from sklearn.utils import get_tags

import fastml
from fastml._protocol.codec import Decoder, Encoder
from fastml._protocol.stored import FORMAT
from tests.contract.catalogue import CASES, METHODS, answers, assert_same_answers
from tests.processes import in_fork

each_case = pytest.mark.parametrize("case", CASES, ids=str)
pytestmark = pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")


def inputs(case):
    X, y = case.data()
    yield pd.DataFrame(X, columns=None if case.own_data else list("abcde")), y
    if get_tags(case.estimator).input_tags.sparse:
        yield sparse.csr_array(X), y


@each_case
def test_a_model_comes_back_whole(case, tmp_path):
    for X, y in inputs(case):
        model = case.new().fit(X, y)
        fastml.save(model, tmp_path / "model")
        for mmap in False, True:
            loaded = fastml.load(tmp_path / "model", mmap=mmap)
            assert (repr(loaded), vars(loaded).keys()) == (repr(model), vars(model).keys())
            assert_same_answers(answers(loaded, X), answers(model, X))


def altered_arrays(array):
    if array.ndim > 0:
        yield from (array[:-1], array[:0], array[..., :-1].copy(), array[None])
    if array.dtype.kind in "iu" and array.size:
        for position in 0, array.size // 2, -1:
            for value in np.iinfo(array.dtype).max // 2, np.array(-3).astype(array.dtype), 0:
                changed = array.copy()
                changed.flat[position] = value
                yield changed
    if array.dtype.kind == "f":
        yield np.full_like(array, np.nan)
    if array.dtype.names and array.size:
        for field in array.dtype.names:
            for value in -3, 0, 30_000:
                changed = array.copy()
                changed[field] = np.array(value).astype(array[field].dtype)
                yield changed


def altered_descriptions(node):
    """Yield copies of a JSON value, each with one whole number changed."""
    if type(node) is int:
        yield from (-3, node + 1, 30_000)
    elif isinstance(node, list) or (isinstance(node, dict) and "array" not in node):
        for key in list(node if isinstance(node, dict) else range(len(node))[:3]):
            for member in altered_descriptions(node[key]):
                changed = copy.copy(node)
                changed[key] = member
                yield changed


def altered_models(model):
    encoder = Encoder()
    description, arrays = encoder.encode(model, "model"), encoder.arrays
    for i, array in enumerate(arrays[:40]):
        for changed in altered_arrays(array):
            yield (
                f"array {i}, now {changed!r}",
                description,
                [*arrays[:i], changed, *arrays[i + 1 :]],
            )
    for changed in altered_descriptions(description):
        yield str(changed), changed, arrays


def overruns(model, X):
    """Use each altered model that loads. A crash, a hang or a failed bounds check is a fault."""
    warnings.simplefilter("ignore")
    for change, description, arrays in altered_models(model):
        with contextlib.suppress(ValueError, TypeError):
            loaded = Decoder(arrays, FORMAT).decode(description)
            for name in METHODS:
                try:
                    getattr(loaded, name)(X)
                except Exception as error:
                    if str(error) == "index is out of bounds":  # Numba's words, not NumPy's
                        return f"{name} overran after a change to {change}"
    return None


@each_case
def test_altered_state_is_refused_or_harmless(case):
    for X, y in inputs(case):
        X = X if sparse.issparse(X) else X.to_numpy()
        model = case.new().fit(X, y)
        answers(model, X[:20])  # compile before forking
        assert in_fork(lambda: overruns(model, X[:20])) is None  # noqa: B023
