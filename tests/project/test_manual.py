"""Every snippet of the manual and every example runs."""

import re
import runpy

import matplotlib as mpl
import pytest

from tests.contract.catalogue import ESTIMATORS
from tests.processes import ROOT

GUIDE = ROOT / "docs/topics.md"
PAGES = [ROOT / "README.md", *sorted(set(ROOT.glob("docs/*.md")) - {GUIDE})]
SNIPPET = re.compile(r"^```python\n(.*?)^```", re.MULTILINE | re.DOTALL)
SET_UP, *RECIPES = SNIPPET.finditer(GUIDE.read_text())


@pytest.fixture(autouse=True)
def scratch_folder(tmp_path, monkeypatch):
    mpl.use("agg")
    monkeypatch.chdir(tmp_path)


def run(page, snippets):
    names = {"__name__": "__main__"}
    for snippet in snippets:
        lines_before = "\n" * snippet.string.count("\n", 0, snippet.start(1))  # for tracebacks
        exec(compile(lines_before + snippet[1], page, "exec"), names)


def heading_over(snippet):
    return re.findall(r"^#+ (.*)", snippet.string[: snippet.start()], re.MULTILINE)[-1]


@pytest.mark.parametrize(
    "page", [page for page in PAGES if SNIPPET.search(page.read_text())], ids=lambda page: page.name
)
def test_snippets_run_in_order(page):
    run(page, SNIPPET.finditer(page.read_text()))


@pytest.mark.parametrize("recipe", RECIPES, ids=heading_over)
def test_recipe_needs_only_the_set_up_and_asserts_its_outcome(recipe):
    assert "assert " in recipe[1]
    run(GUIDE, [SET_UP, recipe])


def test_the_guide_names_every_estimator():
    named = set(re.findall(r"`(\w+)`", GUIDE.read_text()))
    assert {kind.__name__ for kind in ESTIMATORS.values()} - named == set()


@pytest.mark.parametrize(
    "example",
    [path for path in sorted(ROOT.glob("examples/*.py")) if "savefig" in path.read_text()],
    ids=lambda path: path.name,
)
def test_example_draws_its_picture(example, tmp_path):
    runpy.run_path(example, run_name="__main__")
    assert len(list(tmp_path.glob("*.png"))) == 1
