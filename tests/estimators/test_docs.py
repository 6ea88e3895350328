"""The examples on the page for switching users, and in the estimators' docstrings, run."""

import doctest
import re
from pathlib import Path

import pytest

from nearkin.estimators import classifiers, regressors, tuned, unsupervised


def test_the_page_runs(capsys):
    page = (Path(__file__).parents[2] / "docs" / "switching.md").read_text(encoding="utf-8")
    exec("\n".join(re.findall(r"```python\n(.*?)```", page, re.DOTALL)), {})
    assert capsys.readouterr().out.endswith("[0 1 2]\n")


@pytest.mark.parametrize("module", [classifiers, regressors, tuned, unsupervised])
def test_docstrings(module):
    failed, attempted = doctest.testmod(module)
    assert attempted
    assert not failed
