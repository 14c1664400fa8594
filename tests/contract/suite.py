"""All the cases, and one fit of each for the tests to share."""

import functools
import importlib
from pathlib import Path

import pytest

CASES = {
    case.name: case
    for path in sorted(Path(__file__).parent.glob("cases_*.py"))
    for case in importlib.import_module(f"tests.contract.{path.stem}").CASES
}
every_case = pytest.mark.parametrize("case", CASES.values(), ids=CASES)


@functools.cache
def fitted(case):
    X, y = case.data()
    return case.make().fit(X, y), X, y
