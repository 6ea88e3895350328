"""A pytest plugin that runs another library's tests against our classes.

python -m pytest -p tests.borrowed.plugin --noconftest --pyargs scipy.spatial.tests.test_kdtree
"""

import re
from functools import wraps

import pytest

from nearkin import Index
from tests.borrowed import scipy_suite, sklearn_suite

SUITES = [scipy_suite.SUITE, sklearn_suite.SUITE]


def pytest_configure(config):
    named = [suite for suite in SUITES if any(suite.package in arg for arg in config.args)]
    if len(named) != 1:
        raise pytest.UsageError(f"name modules of one of {[suite.package for suite in SUITES]}")
    for marker in ("fail_asan", "fail_slow", "thread_unsafe"):
        config.addinivalue_line("markers", f"{marker}: for SciPy's own CI")
    config.pluginmanager.register(Run(named[0]))


class Run:
    """Swaps the classes, marks the expected failures, and sees that the engine is reached."""

    def __init__(self, suite):
        self.suite, self.searched, self.reached, self.ran = suite, False, 0, 0
        suite.swap()
        for name in ("query", "query_radius", "count"):
            setattr(Index, name, self.watched(getattr(Index, name)))

    def watched(self, method):
        @wraps(method)
        def search(*arguments, **keywords):
            self.searched = True
            return method(*arguments, **keywords)

        return search

    @pytest.hookimpl(tryfirst=True)  # Before -k leaves any out.
    def pytest_collection_modifyitems(self, items):
        marked = set()
        for pattern, reason in self.suite.expected.items():
            matches = re.compile(".*".join(map(re.escape, pattern.split("*")))).fullmatch
            for item in items:
                if matches(f"{item.path.name}::{item.nodeid.partition('::')[2]}"):
                    item.add_marker(pytest.mark.xfail(reason=reason, strict=True))
                    marked.add(item)
        if len(marked) > self.suite.limit * len(items):
            raise pytest.UsageError(
                f"{len(marked)} of {len(items)} tests are expected to fail, "
                f"and the limit is {self.suite.limit:.0%}"
            )

    def pytest_runtest_logreport(self, report):
        if report.when == "call":
            self.ran += 1
            self.reached += self.searched
            self.searched = False

    def pytest_sessionfinish(self, session):
        if self.ran and not self.reached:
            session.exitstatus = pytest.ExitCode.TESTS_FAILED

    def pytest_terminal_summary(self, terminalreporter):
        terminalreporter.write_line(f"{self.reached} of {self.ran} tests searched a nearkin.Index")
