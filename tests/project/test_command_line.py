"""`python -m fastml`."""

import os
import platform
import re
import shlex
import subprocess
import sys

import pytest

import fastml
from fastml._cli.targets import LEVELS, Target
from tests.processes import ROOT, run_python

MINE = """
    from numba.core.event import install_recorder
    from fastml.association import frequent_itemsets
    with install_recorder("numba:compile") as compilations:
        frequent_itemsets([["tea", "milk"], ["tea", "jam"]], min_support=0.5)
    print(len(compilations.buffer))
"""
x86_only = pytest.mark.skipif(platform.machine() != "x86_64", reason="names x86 CPUs")


@pytest.fixture
def command(tmp_path, monkeypatch):
    monkeypatch.setenv("NUMBA_CACHE_DIR", str(tmp_path))

    def command(*arguments, status=0, **environment):
        line = [sys.executable, "-m", "fastml", *arguments]
        done = subprocess.run(
            line, cwd=ROOT, env=os.environ | environment, capture_output=True, text=True
        )
        assert done.returncode == status, done.stderr
        return done.stdout + done.stderr

    return command


def test_compiling_for_the_cpu_that_info_describes_fills_its_cache(command):
    info = command("info", OMP_NUM_THREADS="1")
    assert re.search(rf"fastml +{fastml.__version__}\n(?s:.*)threads +1 of(?s:.*)\d+ bits", info)
    assert "no: it is empty" in info

    command("compile", "association", "--cpu", re.search(r"^cpu +(.*)", info, re.MULTILINE)[1])
    assert re.search("cache fits +yes", command("info"))
    assert run_python(MINE) == "0"


@x86_only
def test_a_level_prints_the_settings_under_which_its_cache_fits(command):
    advice = command("compile", "association", "--cpu", "x86-64-v2").splitlines()[-1]
    settings = dict(setting.split("=") for setting in shlex.split(advice))
    assert "no: it was filled for another CPU" in command("info")
    assert run_python(MINE, **settings) == "0"


@x86_only
def test_it_compiles_for_instructions_that_this_machine_lacks(command):
    # No CPU has both Intel's AMX and AMD's XOP.
    target = Target("skylake", LEVELS["x86-64-v3"] | {"64bit", "sse", "sse2", "amx-tile", "xop"})
    assert target.runnable_part() != target
    command("compile", "association", "--cpu", str(target))
    assert "yes: 2 kernels" in command("info", **target.environment())


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["--cpu", "zen"], "--cpu must be one of"),
        (["--cpu", "zen:warp"], "'warp'"),
        (["--cpu", "zen:"], "cut short"),
        (["forests"], "no family 'forests'"),
    ],
)
def test_bad_arguments_get_a_clear_error(command, arguments, message):
    assert message in command("compile", *arguments, status=1)


def test_a_cache_that_cannot_be_written_is_an_error(command, tmp_path):
    (tmp_path / "fastml").write_text("a file in the way")
    assert str(tmp_path) in command("compile", status=1)


def test_the_workloads_reach_every_kernel():
    code = """
        import fastml
        from fastml._cli.compile import all_kernels
        from fastml._cli.workloads import FAMILIES, run_workload

        for family in FAMILIES:
            run_workload(family)
        print([name for name, kernel in all_kernels().items() if not kernel.signatures])
    """
    assert run_python(code, timeout=900) == "[]"
