"""Imports point only down the layers."""

import ast
import re
import sys
from pathlib import Path

import pytest

import fastml
from tests.processes import run_python

PACKAGE = Path(fastml.__file__).parent
SOURCES = sorted(str(path.relative_to(PACKAGE)) for path in PACKAGE.rglob("*.py"))

# What each layer may import, besides itself, NumPy and the standard library.
PUBLIC_NAME = r"fastml\.[a-z]\w*(\.[A-Za-z]\w*)?$"
MAY_IMPORT = {
    "_runtime": r"numba|threadpoolctl|joblib|tqdm|scipy\.linalg$",
    "_ext": r"$^",
    "_kernels": r"fastml\._kernels\.common|fastml\._runtime|numba|llvmlite",
    "_algorithms": r"fastml\._(kernels|ext|runtime)|scipy",
    "_protocol": r"fastml\._runtime|sklearn|scipy",
    "family": rf"fastml\._(protocol|algorithms|runtime)|{PUBLIC_NAME}|scipy|matplotlib|pandas",
}
MAY_IMPORT["_cli"] = MAY_IMPORT["__main__.py"] = r"fastml|llvmlite|scipy"
MAY_IMPORT["dask"] = MAY_IMPORT["family"] + "|dask"


def imported_names(source):
    for node in ast.walk(ast.parse((PACKAGE / source).read_text())):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            yield from (f"{'.' * node.level}{node.module}.{alias.name}" for alias in node.names)


def forbidden(source, names):
    parts = Path(source).parts
    own = ".".join(["fastml", *parts[: 2 if parts[0] == "_kernels" else 1]]) + "."
    allowed = MAY_IMPORT.get(parts[0], MAY_IMPORT["family"])
    free = {"numpy", *sys.stdlib_module_names}
    return [
        name
        for name in names
        if name.split(".")[0] not in free and not name.startswith(own)
        if not re.match(allowed, name)
    ]


@pytest.mark.parametrize("source", SOURCES)
def test_imports_point_down(source):
    assert forbidden(source, imported_names(source)) == []


@pytest.mark.parametrize(
    ("source", "name"),
    [
        ("svm/_svc.py", "sklearn.svm.SVC"),
        ("svm/_svc.py", "fastml._kernels.svm.smo"),
        ("svm/_svc.py", "fastml.cluster._kmeans.KMeans"),
        ("_kernels/svm/smo.py", "fastml._kernels.tree.split"),
        ("_algorithms/smo.py", "fastml._protocol.inputs"),
        ("svm/_svc.py", "dask.array"),
        ("_runtime/pool.py", "fastml._kernels.common"),
    ],
)
def test_an_upward_or_sideways_import_is_noticed(source, name):
    assert forbidden(source, [name]) == [name]


@pytest.mark.parametrize("source", sorted(PACKAGE.glob("_ext/*.p[yx][xd]")), ids=lambda p: p.name)
def test_cython_imports_nothing_else_of_fastml(source):
    assert re.findall(r"^\s*(?:from|import) fastml\.(?!_ext).*", source.read_text(), re.M) == []


def test_importing_compiles_nothing():
    code = """
        from numba.core.event import install_recorder

        with install_recorder("numba:compile") as compilations:
            import fastml
            for name in dir(fastml):
                getattr(fastml, name)
        print(len(compilations.buffer))
    """
    assert run_python(code) == "0"


def test_the_top_level_package_loads_no_heavy_library():
    assert (
        run_python("import sys, fastml; print({'numba', 'sklearn'} & set(sys.modules))") == "set()"
    )
