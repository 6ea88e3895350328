"""The examples on the Dask page print what they show."""

import doctest

from tests.index.programs import ROOT


def test_the_examples_of_the_page(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    page = str(ROOT / "docs" / "dask.md")
    failed, tried = doctest.testfile(page, module_relative=False, encoding="utf-8")
    assert tried > failed == 0
