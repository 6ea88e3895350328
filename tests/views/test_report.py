"""The HTML report, as a browser shows it."""

import html
import json
import os
import re
import shutil
import subprocess

import pandas as pd
import pytest

import nearkin
from nearkin.views.report import write_report
from tests.tables.conftest import EXAMPLES

MARKUP = "<img src=x>&amp;"
BROWSER = next(filter(None, map(shutil.which, ["chromium", "chromium-browser", "chrome"])), None)
FLAGS = """--headless --disable-gpu --disable-quic --no-first-run --disable-background-networking
    --disable-component-update --disable-sync --allow-file-access-from-files --dump-dom"""
# The report forbids scripts, so it is measured from a page around it, as narrow as a phone.
FRAME = """<iframe src="report.html" width="380" onload="
    const page = this.contentDocument;
    document.querySelector('pre').textContent = JSON.stringify({
        text: page.body.innerText,
        drawn: [...page.images].map(image => image.naturalWidth > 0),
        overflow: page.documentElement.scrollWidth > 380,
    })"></iframe><pre></pre>"""


@pytest.fixture(scope="module", params=["species", "body_mass_g"])
def report(request, tmp_path_factory):
    table = pd.read_csv(EXAMPLES / "penguins.csv").replace("Adelie", MARKUP)
    result = nearkin.evaluate(table.rename(columns={"sex": MARKUP}), request.param, k=5)
    write_report(result, path := tmp_path_factory.mktemp("report") / "report.html")
    return result, path


def test_the_page_needs_no_other_file(report):
    page = report[1].read_text(encoding="utf-8")
    assert set(re.findall(r'(?:src|href)="(.{5})', page)) == {"data:"}
    assert MARKUP not in page


@pytest.mark.skipif(BROWSER is None, reason="needs Chromium")
def test_a_browser_shows_the_score_the_pictures_and_text_as_text(report, tmp_path):
    result, path = report
    (frame := path.with_name("frame.html")).write_text(FRAME)
    as_root = ["--no-sandbox"] * (hasattr(os, "geteuid") and os.geteuid() == 0)
    line = [BROWSER, *FLAGS.split(), *as_root, f"--user-data-dir={tmp_path}", frame.as_uri()]
    dom = subprocess.run(line, capture_output=True, text=True, check=True, timeout=300).stdout
    seen = json.loads(html.unescape(re.search("<pre>(.*)</pre>", dom, re.DOTALL)[1]))
    classes = result.metric == "accuracy"
    assert (f"{result.score:.1%}" if classes else f"R² {result.score:.3f}") in seen["text"]
    assert f"{MARKUP}\tcategory" in seen["text"]
    assert seen["drawn"] == [True] * (2 if classes else 3)
    assert not seen["overflow"]
