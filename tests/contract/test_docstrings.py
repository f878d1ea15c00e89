import doctest
import inspect

import pytest

from tests.contract.catalogue import PUBLIC

each_name = pytest.mark.parametrize("member", PUBLIC.values(), ids=PUBLIC)


@each_name
def test_the_example_runs(member):
    tests = doctest.DocTestFinder().find(member, module=False, globs={})
    runner = doctest.DocTestRunner(optionflags=doctest.ELLIPSIS | doctest.NORMALIZE_WHITESPACE)
    results = [runner.run(test) for test in tests]
    assert sum(result.attempted for result in results) > 0, "the docstring has no example"
    assert sum(result.failed for result in results) == 0


@each_name
def test_every_parameter_is_described(member):
    described = {
        name.strip("* ")
        for line in inspect.getdoc(member).splitlines()
        if " : " in line
        for name in line.split(" : ")[0].split(",")
    }
    assert set(inspect.signature(member).parameters) - described == set()
