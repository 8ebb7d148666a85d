"""Every public function has an example that works, and a place in the API page."""

import doctest
import re
from pathlib import Path

import pytest

import scmanifold as scm

PUBLIC = {
    f"{space}.{name}": getattr(getattr(scm, space), name)
    for space in scm.__all__
    for name in getattr(getattr(scm, space), "__all__", ())
}
API_PAGE = Path(__file__).parents[1] / "docs" / "api.md"
DOWNLOADS = {"datasets.triana2021", "datasets.velten2017"}


@pytest.mark.parametrize("name", PUBLIC)
def test_example_runs(name):
    test = doctest.DocTestParser().get_doctest(PUBLIC[name].__doc__ or "", {}, name, None, None)
    calls = [example for example in test.examples if f"scm.{name}(" in example.source]
    assert calls, f"The docstring of {name} has no example that calls it."
    assert name in DOWNLOADS or not any(call.options.get(doctest.SKIP) for call in calls)

    report = []
    assert not doctest.DocTestRunner(verbose=False).run(test, out=report.append).failed, "".join(report)


@pytest.mark.skipif(not API_PAGE.exists(), reason="the source distribution has no docs")
def test_api_page_lists_every_function():
    assert sorted(re.findall(r"^   (\w+\.\w+)$", API_PAGE.read_text(), re.MULTILINE)) == sorted(PUBLIC)
