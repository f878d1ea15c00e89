"""Every snippet of the manual and every example runs."""

import re
import runpy

import matplotlib as mpl
import pytest

from tests.processes import ROOT

PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
SNIPPET = re.compile(r"^```python\n(.*?)^```", re.MULTILINE | re.DOTALL)


@pytest.mark.parametrize(
    "page", [page for page in PAGES if SNIPPET.search(page.read_text())], ids=lambda page: page.name
)
def test_snippets_run_in_order(page, tmp_path, monkeypatch):
    mpl.use("agg")
    monkeypatch.chdir(tmp_path)
    text, names = page.read_text(), {"__name__": "__main__"}
    for snippet in SNIPPET.finditer(text):
        lines_before = "\n" * text.count("\n", 0, snippet.start(1))  # so errors name the right line
        exec(compile(lines_before + snippet[1], page, "exec"), names)


@pytest.mark.parametrize(
    "example",
    [path for path in sorted(ROOT.glob("examples/*.py")) if "savefig" in path.read_text()],
    ids=lambda path: path.name,
)
def test_example_draws_its_picture(example, tmp_path, monkeypatch):
    mpl.use("agg")
    monkeypatch.chdir(tmp_path)
    runpy.run_path(example, run_name="__main__")
    assert len(list(tmp_path.glob("*.png"))) == 1
