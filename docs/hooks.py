"""Gives MkDocs a reference page for each public module."""

from pathlib import Path

from mkdocs.structure.files import File

PACKAGE = Path(__file__).parents[1] / "fastml"
FAMILIES = sorted(path.parent.name for path in PACKAGE.glob("[a-z]*/__init__.py"))
PAGES = {name: f"reference/{name}.md" for name in ["fastml", *(f"fastml.{f}" for f in FAMILIES)]}


def on_config(config):
    config.nav.append({"Reference": [{name: page} for name, page in PAGES.items()]})


def on_files(files, config):
    for name, page in PAGES.items():
        files.append(File.generated(config, page, content=f"# {name}\n\n::: {name}\n"))
