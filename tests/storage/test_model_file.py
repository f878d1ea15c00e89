import datetime
import errno
import hashlib
import json
import os
import pickle
import resource
import signal
import stat
import struct
import uuid
from decimal import Decimal

import joblib
import numpy as np
import pandas as pd
import pytest
import skops.io
from numpy.testing import assert_array_equal
from scipy import sparse
from sklearn import config_context
from sklearn.model_selection import KFold
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import fastml
from fastml._protocol import model_file, stored
from fastml.belief import BeliefNetwork
from fastml.cluster import KMeans
from fastml.linear_model import RidgeCV
from tests.processes import in_fork

X = np.random.default_rng(0).normal(size=(60, 3))


@pytest.fixture
def model():
    return KMeans(4, random_state=0).fit(X)


@pytest.fixture
def path(model, tmp_path):
    fastml.save(model, tmp_path / "model.fastml")
    return tmp_path / "model.fastml"


def round_trip(model, path):
    fastml.save(model, path)
    return fastml.load(path)


def forge(path, change):
    """Rewrite a file's JSON, with a checksum to match."""
    content = path.read_bytes()[:-32]
    magic, version, length = struct.unpack_from("<8sQQ", content)
    header = json.loads(content[24 : 24 + length])
    change(header)
    text = json.dumps(header).encode()
    text += b" " * ((length - len(text)) % 64)
    content = struct.pack("<8sQQ", magic, version, len(text)) + text + content[24 + length :]
    path.write_bytes(content + hashlib.sha256(content).digest())


@pytest.mark.parametrize(
    "value",
    [
        [None, True, 2**70, -0.1, "é\ud800", b"\0", float("inf"), float("nan")],
        {1: (2, 3), "array": {"model": 4}},
        [np.float32(1.5), np.str_("a"), np.datetime64("2027-01-02")],
        [datetime.date(2027, 1, 2), datetime.datetime(2027, 1, 2, 3, tzinfo=datetime.UTC)],
        [datetime.timedelta(-1, 2, 3), Decimal("1.10"), uuid.UUID(int=7), {1}, frozenset("a")],
        [pd.Timestamp("2027-01-02 03:04:05.000000006+01:00"), pd.Timedelta(1)],
        [pd.Interval(0.5, np.inf, "left"), pd.Period("2027Q1"), pd.Period("2027-01-02", "W")],
        np.asfortranarray(np.arange(6.0).reshape(2, 3)),
        np.arange(12).reshape(3, 4)[::2, ::-1],
        np.empty((0, 3)),
        np.array([["a", 1], [None, (2, 3)]], object),
        np.ones(2, [("feature", "i4"), ("threshold", "f8")]),
        sparse.csr_matrix(np.eye(2)),
        KMeans(3, init=np.eye(3)),
    ],
    ids=lambda value: type(value).__name__,
)
def test_plain_values_keep_their_type(model, path, value):
    model.note = value
    assert repr(round_trip(model, path).note) == repr(value)


@pytest.mark.parametrize("layout", ["bsr", "coo", "csc", "csr", "dia", "dok", "lil"])
@pytest.mark.parametrize("kind", [sparse.csr_array, sparse.csr_matrix])
def test_a_sparse_matrix_keeps_its_layout(model, path, kind, layout):
    model.note = kind(np.triu(X[:4])).asformat(layout)
    fastml.save(model, path)
    matrix = fastml.load(path, mmap=True).note
    assert type(matrix) is type(model.note)
    assert_array_equal(matrix.toarray(), np.triu(X[:4]))


def test_states_that_pandas_made_are_found_again(path):
    days = pd.date_range("2027-01-02", periods=3, tz="Europe/Paris").repeat(20)
    table = pd.DataFrame({"bin": pd.qcut(X[:, 0], 3), "day": days})
    network = BeliefNetwork([("day", "bin")]).fit(table)
    assert_array_equal(round_trip(network, path).score_samples(table), network.score_samples(table))


@pytest.mark.parametrize("make", [np.random.RandomState, np.random.default_rng])
def test_a_random_generator_continues_where_it_was(path, make):
    model = KMeans(4, random_state=make(0)).fit(X)
    assert round_trip(model, path).random_state.random() == model.random_state.random()


def test_output_and_routing_choices_are_kept(model, path):
    with config_context(enable_metadata_routing=True):
        model.set_output(transform="pandas").set_fit_request(sample_weight="survey")
    loaded = round_trip(model, path)
    assert isinstance(loaded.transform(X), pd.DataFrame)
    assert loaded.get_metadata_routing().fit.requests == {"sample_weight": "survey"}


def test_mapped_arrays_are_read_only_and_outlive_a_new_save(model, path):
    mapped = fastml.load(path, mmap=True)
    fastml.save(KMeans(2).fit(X), path)
    assert not mapped.cluster_centers_.flags.writeable
    assert_array_equal(mapped.predict(X), model.labels_)
    assert fastml.load(path).cluster_centers_.flags.writeable


class Subclass(KMeans):
    pass


@pytest.mark.parametrize(
    ("unstorable", "message"),
    [
        (KMeans(init=lambda *args: None), r"KMeans\.init is a function.*joblib or skops"),
        (KMeans(init=StandardScaler()), r"KMeans\.init is a sklearn"),
        (KMeans(init=np.float32), r"KMeans\.init is a function"),
        (RidgeCV(cv=KFold()), r"RidgeCV\.cv is a sklearn.*set_params"),
        (make_pipeline(KMeans()), "Pipeline.*joblib or skops"),
        (Subclass(), "subclasses"),
    ],
)
def test_what_is_not_ours_is_refused_with_the_reason(path, unstorable, message):
    before = path.read_bytes()
    with pytest.raises(ValueError, match=message):
        fastml.save(unstorable, path)
    assert path.read_bytes() == before


def test_a_model_that_would_not_load_is_not_stored(model, path):
    model.cluster_centers_ = model.cluster_centers_[:, :1].copy()
    for store in pickle.dumps, lambda model: fastml.save(model, path):
        with pytest.raises(ValueError, match="cannot be stored"):
            store(model)


def test_an_attribute_that_hides_a_method_is_not_stored(model, path):
    model.score = 0.9
    with pytest.raises(ValueError, match="replaces the method score"):
        fastml.save(model, path)


def test_a_full_disk_leaves_the_earlier_file_whole(path):
    before, larger = path.read_bytes(), KMeans(30).fit(X)

    def save_with_little_room():
        signal.signal(signal.SIGXFSZ, signal.SIG_IGN)
        resource.setrlimit(resource.RLIMIT_FSIZE, (500, 500))
        with pytest.raises(OSError, match=path.name) as failure:
            fastml.save(larger, path)
        return failure.value.errno

    assert in_fork(save_with_little_room) == errno.EFBIG
    assert (path.read_bytes(), list(path.parent.iterdir())) == (before, [path])


def test_a_kill_leaves_the_earlier_file_whole(path):
    before, other = path.read_bytes(), KMeans(2).fit(X)

    def die_while_saving():
        os.fsync = lambda _: os.kill(os.getpid(), signal.SIGKILL)
        fastml.save(other, path)

    with pytest.raises(EOFError):
        in_fork(die_while_saving)
    assert path.read_bytes() == before


def test_saving_keeps_permissions_and_links(path):
    path.chmod(0o600)
    link = path.with_name("latest")
    link.symlink_to(path)
    fastml.save(KMeans(2), link)
    assert (fastml.load(path).n_clusters, stat.S_IMODE(path.stat().st_mode)) == (2, 0o600)


def test_only_a_regular_file_is_replaced(model, tmp_path):
    os.mkfifo(tmp_path / "pipe")
    with pytest.raises(ValueError, match="regular file"):
        fastml.save(model, tmp_path / "pipe")


@pytest.mark.parametrize("mmap", [False, True])
def test_every_truncation_and_flipped_byte_is_noticed(path, mmap):
    whole = path.read_bytes()
    for i in range(0, len(whole), 7):
        for damaged in whole[:i], whole[:i] + bytes([whole[i] ^ 1]) + whole[i + 1 :]:
            path.write_bytes(damaged)
            with pytest.raises(
                ValueError, match=r"model\.fastml.*(truncated|not a file of fastml)"
            ):
                fastml.load(path, mmap=mmap)


def test_a_newer_format_asks_for_an_upgrade(model, path, monkeypatch):
    with monkeypatch.context() as later_release:
        for module in model_file, stored:
            later_release.setattr(module, "FORMAT", 99)
        fastml.save(model, path)
        pickled = pickle.dumps(model)
    for load in lambda: fastml.load(path), lambda: pickle.loads(pickled):
        with pytest.raises(ValueError, match=r"format 99.*Upgrade fastml"):
            load()


def attributes(header):
    return header["model"]["model"]["attributes"]


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda h: h["model"]["model"].update({"class": "pathlib.Path"}), "does not have"),
        (lambda h: h["model"]["model"].update({"class": "fastml.cluster.New"}), "does not have"),
        (lambda h: h["model"]["model"].update({"class": "fastml._runtime.X"}), "does not have"),
        (lambda h: h["arrays"][0].update(dtype="|O"), "damaged"),
        (lambda h: h["arrays"][0].update(shape=[10**12]), "damaged"),
        (lambda h: h.update(model=[]), "no model"),
        (lambda h: attributes(h).update(n_features_in_=9), "KMeans is damaged"),
        (lambda h: attributes(h).update(_check_state=None), "replaces the method"),
        (lambda h: attributes(h).update(init={"pickle": "x"}), "malformed 'pickle'"),
        (lambda h: attributes(h).update(init={"value": ["builtins.list", []]}), "malformed"),
    ],
)
def test_a_rewritten_file_builds_nothing_foreign_or_unsafe(path, change, message):
    forge(path, change)
    with pytest.raises(ValueError, match=message):
        fastml.load(path)


def test_pickles_name_only_public_classes(model):
    assert b"fastml.cluster\x94" in pickle.dumps(model, protocol=5)


def test_a_pipeline_is_stored_with_joblib_or_skops(tmp_path):
    pipeline = make_pipeline(StandardScaler(), KMeans(3, random_state=0)).fit(X)
    joblib.dump(pipeline, tmp_path / "pipeline.joblib")
    skops.io.dump(pipeline, tmp_path / "pipeline.skops")
    for loaded in (
        joblib.load(tmp_path / "pipeline.joblib"),
        skops.io.load(tmp_path / "pipeline.skops", trusted=["fastml.cluster.KMeans"]),
    ):
        assert_array_equal(loaded.predict(X), pipeline.predict(X))
