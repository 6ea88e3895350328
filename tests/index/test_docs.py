"""The examples on the pages about Index, and in its docstrings, print what they show."""

import doctest

import pytest

import nearkin.index
from nearkin import inputs
from nearkin.metrics import NAMES
from tests.index.programs import ROOT

DOCS = ROOT / "docs"


@pytest.mark.parametrize(
    "page", ["search.md", "changing.md", "metrics.md", "file-format.md", "../README.md"]
)
def test_the_examples_of_a_page(page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    failed, tried = doctest.testfile(
        str(DOCS / page), module_relative=False, optionflags=doctest.ELLIPSIS, encoding="utf-8"
    )
    assert tried > failed == 0


def test_the_examples_in_docstrings():
    failed, tried = doctest.testmod(nearkin.index)
    assert tried > failed == 0


def test_every_metric_name_and_limit_is_on_its_page():
    metrics, search = ((DOCS / page).read_text("utf-8") for page in ["metrics.md", "search.md"])
    assert [name for name in NAMES if f"`{name}`" not in metrics] == []
    assert f"| rows | {inputs.MOST_ROWS:,} |\n| columns | {inputs.MOST_COLUMNS:,} |" in search
