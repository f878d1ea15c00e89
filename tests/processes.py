"""Running code in another process, for what could hang, crash or needs a fresh interpreter."""

import multiprocessing
import os
import subprocess
import sys
import textwrap
import warnings
from pathlib import Path

ROOT = Path(__file__).parents[1]


def run_python(code, *, cwd=ROOT, timeout=300, **environment):
    """Return what `code` prints in a fresh interpreter; fail if it fails."""
    done = subprocess.run(
        [sys.executable, "-c", textwrap.dedent(code)],
        cwd=cwd,
        env=os.environ | {"PYTHONPATH": str(ROOT)} | environment,
        capture_output=True,
        text=True,
        timeout=timeout,
    )
    assert done.returncode == 0, done.stderr
    return done.stdout.strip()


def in_fork(function, timeout=120):
    """Return `function()` from a forked copy of this process."""
    context = multiprocessing.get_context("fork")
    reader, writer = context.Pipe(duplex=False)
    child = context.Process(target=lambda: writer.send(function()))
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", ".*fork")  # Python warns of any fork beside threads
        child.start()
    writer.close()
    try:
        assert reader.poll(timeout), "the forked child hung"
        return reader.recv()
    finally:
        child.kill()
        child.join()
