import shutil
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pytest
from numba.core.errors import NumbaError

import fastml
from fastml._runtime.jit import REORDER, inline, kernel
from tests.processes import run_python


class Pair(NamedTuple):
    first: np.ndarray
    second: np.ndarray


@inline
def is_nan(value):
    return np.isnan(value)


def test_reordering_kernels_still_see_nan_and_infinity():
    @kernel(fastmath=REORDER)
    def classify(value):
        return is_nan(value), np.isinf(value)

    assert classify(np.nan) == (True, False)
    assert classify(np.inf) == (False, True)


def test_strict_kernels_keep_the_order_of_sums():
    @kernel
    def total(values):
        result = 0.0
        for i in range(values.size):
            result += values[i]
        return result

    values = np.random.default_rng(0).normal(size=1000)
    assert total(values) == np.cumsum(values)[-1]


def test_indices_constant_from_the_end_and_computed():
    @kernel
    def move(matrix, rows, column):
        matrix[rows[0], column] = matrix[-1, -1] + matrix[rows[-1]][column]

    matrix = np.arange(6.0).reshape(2, 3)
    move(matrix, np.array([0, 1], np.int32), 1)
    assert matrix[0, 1] == 9


def test_read_only_arrays_share_the_code_of_writable_ones():
    @kernel
    def add_firsts(pair, other):
        return pair.first[0] + pair.second[0] + other[0]

    writable, frozen = np.ones(2), np.frombuffer(np.full(2, 5.0).tobytes())
    assert add_firsts(Pair(frozen, writable), frozen) == 11
    assert add_firsts(Pair(writable, frozen), writable) == 7
    assert add_firsts(Pair(writable, writable), writable) == 3
    assert len({compiled.entry_point for compiled in add_firsts.overloads.values()}) == 1


def test_kernels_cannot_allocate():
    @kernel
    def allocate(n):
        return np.zeros(n)[0]

    with pytest.raises(NumbaError, match="allocate"):
        allocate(3)


def test_python_cannot_call_an_inline_function():
    with pytest.raises(TypeError, match="only a @kernel"):
        is_nan(1.0)


@pytest.fixture
def ask(tmp_path):
    """Run a kernel of a scratch copy of fastml; return its answer and whether it was cached."""
    package = Path(fastml.__file__).parent
    shutil.copytree(package, tmp_path / "fastml", ignore=shutil.ignore_patterns("__pycache__"))
    (tmp_path / "fastml/_kernels/toy").mkdir()
    header = "from fastml._runtime.jit import inline, kernel\n"
    (tmp_path / "fastml/_kernels/common/far.py").write_text(f"{header}far = inline(lambda: 10)")
    (tmp_path / "fastml/_kernels/toy/near.py").write_text(f"{header}near = inline(lambda: 1)")
    (tmp_path / "fastml/_kernels/toy/main.py").write_text(
        f"{header}from fastml._kernels.common.far import far\n"
        "from fastml._kernels.toy.near import near\n"
        "@kernel\ndef answer(values, i):\n    return far() + near() + values[i]"
    )

    def ask(index=0, meanwhile="", **environment):
        code = f"""
            import numpy as np
            from fastml._kernels.toy.main import answer
            {meanwhile}
            try:
                print(answer(np.zeros(4, int)[1:3], {index}), bool(answer._cache_hits))
            except IndexError:
                print("IndexError")
        """
        defaults = {"NUMBA_CACHE_DIR": str(tmp_path / "cache"), "NUMBA_BOUNDSCHECK": "0"}
        return run_python(code, cwd=tmp_path, **defaults | environment)

    return ask


def test_the_cache_notices_changed_callees_and_options(ask, tmp_path):
    assert (ask(), ask()) == ("11 False", "11 True")
    for callee, answer in (("toy/near.py", 12), ("common/far.py", 13)):
        path = tmp_path / "fastml/_kernels" / callee
        path.write_text(path.read_text()[:-1] + " + 1)")
        assert ask() == f"{answer} False"
    assert ask(-1, NUMBA_BOUNDSCHECK="1") == "IndexError"


def test_an_upgrade_under_a_running_process_stores_no_stale_code(ask):
    upgrade = "open('fastml/_kernels/toy/near.py', 'a').write('; near = inline(lambda: 2)')"
    assert (ask(meanwhile=upgrade), ask()) == ("11 False", "12 False")


def test_kernels_work_without_a_writable_cache(ask, tmp_path):
    (tmp_path / "cache").write_text("a file in the way stops even root from writing")
    assert ask() == "11 False"


def test_a_damaged_cache_entry_is_replaced(ask, tmp_path):
    ask()
    (entry,) = (tmp_path / "cache").rglob("*.nbc")
    entry.write_bytes(entry.read_bytes()[:1000])
    assert (ask(), ask()) == ("11 False", "11 True")
