"""A stored forest is small in every setting, and comes back bit for bit."""

import contextlib
import copy
import pickle
import zlib
from zipfile import ZipFile

import numpy as np
import pandas as pd
import pytest
import sklearn.ensemble
from numpy.testing import assert_array_equal, assert_equal
from sklearn.datasets import make_friedman1

import fastml
from fastml._algorithms.tree import member_packing, packing, problem, squeeze
from fastml._algorithms.tree.member_packing import PackedMembers
from fastml.ensemble import (
    ExtraTreesClassifier,
    ExtraTreesRegressor,
    RandomForestClassifier,
    RandomForestRegressor,
)
from fastml.tree import ObliqueTreeClassifier
from tests.processes import in_fork
from tests.storage.fixtures import ARCHIVES, flat_answers, packed_forests

X, Y = make_friedman1(1500, 5, noise=1, random_state=0)
NOISY = Y[:, None] + np.random.default_rng(0).normal(size=(1500, 20))
TARGETS = {"number": Y, "6 outputs": NOISY[:, :6], "20 outputs": NOISY, "2 classes": Y > 14}
TARGETS |= {"25 classes": NOISY[:, 0].clip(2, 26).astype(int), "3 labels": NOISY[:, :3] > 14}
LEAF, DEPTH, LEAVES = {"min_samples_leaf": 5}, {"max_depth": 6}, {"max_leaf_nodes": 40}
ABSOLUTE, RISING = {"criterion": "absolute_error"}, {"monotonic_cst": [0, 0, 0, 1, 1]}
BALANCED = {"class_weight": "balanced"}
GRID = [
    *(
        (RandomForestRegressor, "number", params)
        for params in [
            *({}, LEAF, DEPTH, LEAVES, {"ccp_alpha": 0.03}, {"max_samples": 0.2}),
            *(ABSOLUTE, ABSOLUTE | LEAF, RISING, RISING | LEAF, DEPTH | {"store_targets": False}),
        ]
    ),
    *((ExtraTreesRegressor, "number", params) for params in ({}, LEAF, DEPTH)),
    *((RandomForestRegressor, f"{n} outputs", params) for n in (6, 20) for params in ({}, LEAF)),
    *((RandomForestClassifier, "2 classes", p) for p in ({}, DEPTH | BALANCED, RISING | LEAF)),
    *((RandomForestClassifier, "25 classes", p) for p in (LEAF, {"max_depth": 3})),
    (RandomForestClassifier, "25 classes", DEPTH | {"class_weight": "balanced_subsample"}),
    (ExtraTreesClassifier, "25 classes", DEPTH | BALANCED),
    (ExtraTreesClassifier, "3 labels", DEPTH),
]


def assert_same_forest(loaded, model):
    assert vars(loaded).keys() == vars(model).keys()
    assert_equal(loaded._sample_, model._sample_)
    for name, field in vars(model._trees_).items():
        assert_array_equal(getattr(loaded._trees_, name), field, strict=True, err_msg=name)
    if getattr(model, "store_targets", False):
        assert_array_equal(loaded._members.counts, model._members.counts)
        assert_equal(loaded._members[2:], model._members[2:])
        leaves = np.arange(len(model._members.counts)).repeat(model._members.counts)
        rows = model._members.rows
        assert_array_equal(loaded._members.rows, rows[np.lexsort((rows, leaves))])


@pytest.mark.parametrize(
    ("kind", "target", "params"), GRID, ids=lambda value: getattr(value, "__name__", str(value))
)
def test_a_forest_takes_a_third_of_scikit_learns_bytes(kind, target, params, tmp_path):
    params = params | {"n_estimators": 30, "max_features": 2, "random_state": 0}
    model = kind(**params).fit(X, TARGETS[target])
    params.pop("store_targets", None)
    theirs = getattr(sklearn.ensemble, kind.__name__)(**params).fit(X, TARGETS[target])
    fastml.save(model, tmp_path / "forest")
    pickled, limit = pickle.dumps(model), len(pickle.dumps(theirs)) / 3
    assert max(len(pickled), (tmp_path / "forest").stat().st_size) <= limit
    assert_same_forest(fastml.load(tmp_path / "forest", mmap=True), model)
    assert len(pickle.dumps(pickle.loads(pickled))) <= limit


@pytest.mark.parametrize("bootstrap", [False, True])
def test_more_trees_add_no_bytes_for_each_row(bootstrap):
    rows = np.where(X > 0.95, np.nan, (X * 999).round() // [1, 1, 1, 30, 1])
    weights = np.arange(1500) % 4
    model = RandomForestRegressor(60, max_depth=3, max_features=2, bootstrap=bootstrap)
    model.set_params(categorical_features=[3], random_state=0).fit(rows, Y, weights)
    loaded = pickle.loads(pickle.dumps(model))
    assert squeeze.bytes_in(loaded._members_) < (8 + 5) * 1500
    assert_same_forest(loaded, model)
    assert_array_equal(loaded.predict_quantiles(rows), model.predict_quantiles(rows))


def test_members_that_cannot_be_guessed_come_back_too():
    frame = pd.DataFrame(X * 99).astype({3: int}).astype({3: "category"})
    model = RandomForestRegressor(9, max_depth=3, warm_start=True, random_state=0).fit(frame, Y)
    loaded = pickle.loads(pickle.dumps(model))
    assert isinstance(loaded._members_, PackedMembers)
    for forest in model, loaded:
        forest.set_params(n_estimators=12).fit(frame[:700], Y[:700] + 1)
    assert_same_forest(pickle.loads(pickle.dumps(loaded)), model)


def test_any_trees_are_packed():
    model = RandomForestClassifier(1).fit(X, Y > 14)
    model.estimators_ = [
        ObliqueTreeClassifier(min_impurity_decrease=least).fit(X, Y > 14)
        for least in (1, 0, 1, 0.1)
    ]
    trees = packing.unpacked_trees(packing.packed_trees(model._trees_))
    assert_equal(vars(trees), vars(model._trees_))


def test_long_arrays_and_odd_floats_are_restored(monkeypatch):
    monkeypatch.setattr(squeeze, "_CHUNK", 64)
    odd = np.random.default_rng(0).choice([0.0, -0.0, np.nan, np.inf, 5e-324], (500, 2))
    for array in odd, odd[:, 0], odd[:0], NOISY, np.arange(-99, 99):
        restored = squeeze.restored(squeeze.squeezed(array))
        assert (restored.shape, restored.tobytes()) == (array.shape, array.tobytes())


def test_noise_is_copied_and_what_lies_beside_it_still_shrinks():
    noise = np.random.default_rng(0).integers(2**16, size=40_000)
    for array, n_bytes in (noise, 81_000), (noise * (np.arange(40_000) < 20_000), 42_000):
        form = squeeze.squeezed(array)
        assert squeeze.bytes_in(form) < n_bytes
        assert_array_equal(squeeze.restored(form), array)


@pytest.mark.parametrize("kind", [RandomForestClassifier, RandomForestRegressor])
def test_a_default_forest_is_mapped_and_not_copied(kind, tmp_path):
    fastml.save(kind(20, random_state=0).fit(X, Y.round()), tmp_path / "forest")
    assert not fastml.load(tmp_path / "forest", mmap=True)._trees_.links.flags.writeable


def test_a_flipped_bit_in_a_pickle_of_packed_arrays_is_noticed():
    model = RandomForestRegressor(9, max_depth=3, random_state=0).fit(X, Y)
    loaded = pickle.loads(pickled := pickle.dumps(model))
    place = pickled.index(loaded._members_.targets[2][0].tobytes()) + 99
    damaged = pickled[:place] + bytes([pickled[place] ^ 1]) + pickled[place + 1 :]
    with pytest.raises(ValueError, match="is damaged: a packed array"):
        pickle.loads(damaged).predict_quantiles(X)


def stored_forest(name):
    with ZipFile(ARCHIVES / "2.zip") as archive:
        return pickle.loads(archive.read(f"{name}.pickle"))


@pytest.mark.parametrize("name", ["RandomForestRegressor-cells", "RandomForestRegressor-drawn"])
def test_stored_forests_pin_the_bootstrap(name, monkeypatch):
    monkeypatch.setattr(problem, "_DRAWS_AT_ONCE", 7)
    assert len(stored_forest(name)._members.rows)
    counts = problem.Bootstrap.counts
    monkeypatch.setattr(problem.Bootstrap, "counts", lambda *given: counts(*given) + 1)
    with pytest.raises(ValueError, match="members do not match their checksum"):
        stored_forest(name).predict_quantiles(X[:, :3])


def test_stored_forests_pin_the_last_bit_of_the_means(monkeypatch):
    monkeypatch.setattr(np, "nan_to_num", lambda means: np.nextafter(means, 0))
    with pytest.raises(ValueError, match="values match their checksum"):
        stored_forest("ExtraTreesRegressor-means")


@pytest.mark.parametrize("order", "<>")
def test_a_chunk_holds_the_byte_planes_of_2_to_the_18_numbers(order):
    numbers = np.arange(2**18 + 3).astype(f"{order}u4")
    parts = np.split(numbers.view(np.uint8).reshape(-1, 4), [2**18])
    chunks = [zlib.compress(part.T.tobytes(), 1) for part in parts]
    assert_array_equal(squeeze.restored((numbers.dtype.str, numbers.shape, chunks)), numbers)


def test_a_few_bytes_cannot_ask_for_all_memory():
    line, places = np.zeros((1, 2**20)), np.zeros(2**22, np.uint8)
    with pytest.raises(ValueError, match="unpacking it needs"):
        squeeze.restored((squeeze.squeezed(line), squeeze.squeezed(places)))
    for shape in (1,), (2**40,):
        with pytest.raises(ValueError, match="does not have its shape"):
            squeeze.restored(("|u1", shape, [zlib.compress(places.tobytes())]))


def test_copies_are_not_packed():
    model = RandomForestRegressor(9, max_depth=3, random_state=0).fit(X, Y)
    assert copy.copy(model)._trees_ is model._trees_
    twin = copy.deepcopy(model)
    assert not np.shares_memory(twin._members_.rows, model._members_.rows)
    assert_array_equal(twin.predict_quantiles(X), model.predict_quantiles(X))


def test_altered_packed_arrays_are_refused_or_harmless(monkeypatch):
    def overruns(pickled, rows, n_arrays):
        changes = [lambda a: a[:-1], lambda a: a + 1, lambda a: a - 1, lambda a: a[::-1].copy()]
        for number, change in ((n, change) for n in range(n_arrays) for change in changes):
            turns = iter([*[np.asarray] * number, change])
            restore_by(lambda array: next(turns, np.asarray)(array))  # noqa: B023
            with contextlib.suppress(ValueError), np.errstate(all="ignore"):
                flat_answers(pickle.loads(pickled), rows)

    def restore_by(change):
        for module in packing, member_packing:
            monkeypatch.setattr(module, "restored", lambda form: change(squeeze.restored(form)))

    for _, model, rows in packed_forests():
        seen, pickled = [], pickle.dumps(model)
        restore_by(lambda array: seen.append(array) or array)  # noqa: B023
        assert_equal(flat_answers(pickle.loads(pickled), rows), flat_answers(model, rows))
        assert seen
        assert in_fork(lambda: overruns(pickled, rows, len(seen))) is None  # noqa: B023
