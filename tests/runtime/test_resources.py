import numpy as np
import pytest

from fastml._runtime import memory
from fastml._runtime.progress import progress_bar


def test_a_job_too_large_is_refused_with_its_size_and_a_way_out():
    memory.require_memory(1000, "A small table", "")
    with pytest.raises(
        ValueError, match=r"The kernel matrix needs 8,000,000\.0 GB.*Use fewer rows"
    ):
        memory.require_memory(8e15, "The kernel matrix", "Use fewer rows.")


@pytest.mark.parametrize(("text", "is_binding"), [("1000000\n", True), ("max\n", False)])
def test_a_container_limit_is_respected(monkeypatch, tmp_path, text, is_binding):
    (tmp_path / "memory.max").write_text(text)
    monkeypatch.setattr(memory, "_CONTAINER_LIMITS", [tmp_path / "memory.max"])
    assert (memory.memory_limit.__wrapped__() == 1_000_000) == is_binding


def test_counts_past_int32_are_refused():
    memory.require_int32(2**31 - 1, "rows")
    with pytest.raises(ValueError, match="2,147,483,648 rows"):
        memory.require_int32(2**31, "rows")


def test_aligned_arrays_start_on_a_cache_line():
    arrays = [memory.aligned_empty((n, 3), np.float32) for n in range(1, 20)]
    assert {array.ctypes.data % 64 for array in arrays} == {0}


@pytest.mark.parametrize("verbose", [False, True])
def test_a_bar_shows_only_when_verbose(capsys, verbose):
    with progress_bar(verbose, "Model", 5, "tree") as advance:
        advance(5)
    shown = capsys.readouterr().err
    assert "5/5" in shown if verbose else shown == ""
