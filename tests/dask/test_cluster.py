"""On a cluster of worker processes."""

import os
import signal
from unittest import mock

import dask
import pytest
from distributed import Client, LocalCluster
from threadpoolctl import threadpool_info

import fastml.dask as fd
from fastml._runtime.threads import thread_count
from fastml.dask._blocks import Blocks
from tests.contract.catalogue import answers, assert_same_answers
from tests.dask.helpers import merged_frame, problem, split

X, y, *_ = problem()
CHUNKS = 200, 0, 150, 250


@pytest.fixture(scope="module")
def client():
    options = {"host": "127.0.0.1", "dashboard_address": None, "scheduler_port": 0}
    # Workers that were started by hand have no limit on their threads.
    with (
        mock.patch.dict(os.environ),  # Dask passes that limit through this process
        dask.config.set({"distributed.nanny.pre-spawn-environ.OMP_NUM_THREADS": 4}),
        LocalCluster(n_workers=2, threads_per_worker=1, **options) as cluster,
        Client(cluster) as client,
    ):
        yield client


def dying_once(rows, folder, n_reads):
    """Return the rows; the worker that makes the last of so many reads of a block is killed."""

    def read(block, block_id):
        if block_id[0] == 2:
            with open(folder / "reads", "ab") as file:
                file.write(b".")
                is_due = file.tell() == n_reads
            if is_due:
                os.kill(os.getpid(), signal.SIGKILL)
        return block

    return rows.map_blocks(read, meta=X[:0])


@pytest.mark.parametrize(
    ("model", "n_reads"),
    [
        (fd.KMeans(3, random_state=0), 3),
        (fd.LogisticRegression(), 4),
        (fd.RandomForestClassifier(4, random_state=0), 2),
    ],
    ids=repr,
)
def test_killing_a_worker_changes_no_bit(client, model, n_reads, tmp_path):
    rows, labels = split(X, CHUNKS), split(y, CHUNKS)
    with dask.config.set(scheduler="synchronous"):
        expected = answers(model.fit(rows, labels), X)
    workers = set(client.wait_for_workers(2) or client.nthreads())
    model.fit(dying_once(rows, tmp_path, n_reads), labels)
    assert workers - set(client.nthreads())
    assert_same_answers(answers(model, X), expected)


def test_indexes_and_predictions_stay_on_the_workers(client):
    rows = split(X, CHUNKS).persist()
    for model in fd.NearestNeighbors(), fd.Ridge():
        found = dask.compute(answers(model.fit(rows, y), rows))[0]
        assert_same_answers(found, answers(model.fit(X, y), X), 1e-12)


@pytest.mark.parametrize("method", ["disk", "p2p"])
def test_columns_of_a_merge_are_paired_or_refused(client, method):
    local = {"scheduler": "threads"} if method == "disk" else {}
    with dask.config.set({"dataframe.shuffle.method": method} | local):
        frame, model = merged_frame(), fd.LinearRegression()
        for merge in frame, frame.shuffle("x"):
            for targets in merge["y"], merge["y"].to_dask_array():
                with pytest.raises(ValueError, match="persist the frame"):
                    model.fit(merge[["x"]].to_dask_array(), targets)
        both, held = frame[["x", "y"]].to_dask_array(), frame.persist()
        assert model.fit(frame[["x"]], frame["y"]).coef_ == pytest.approx(2)
        assert model.fit(both[:, :1], both[:, 1]).coef_ == pytest.approx(2)
        assert model.fit(held[["x"]].to_dask_array(), held["y"]).coef_ == pytest.approx(2)


@pytest.mark.parametrize("scheduler", [None, "threads"])
def test_a_task_uses_one_thread(client, scheduler):
    def threads(block):
        pools = [pool["num_threads"] for pool in threadpool_info() if pool["user_api"] == "blas"]
        return max(thread_count(), *pools)

    with dask.config.set({"scheduler": scheduler} if scheduler else {}):
        assert Blocks(split(X)).reduce(threads, max) == 1
        assert Blocks(split(X), n_jobs=3).reduce(threads, max) == 3
