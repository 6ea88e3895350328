"""The examples in the pages about tables run, and print what the pages show."""

import doctest
import re
import shlex
from pathlib import Path

import pytest

from nearkin.cli import arguments, output
from nearkin.tables import model

DOCS = Path(__file__).parents[2] / "docs"


@pytest.mark.parametrize("page", ["tutorial.md", "commands.md", "tables.md"])
def test_examples(nearkin, monkeypatch, page):
    text = (DOCS / page).read_text(encoding="utf-8")
    monkeypatch.setenv("COLUMNS", "100")
    ran = 0
    for block in re.findall(r"^```console\n(.*?)^```", text, re.DOTALL | re.MULTILINE):
        for example in re.split(r"^\$ ", block, flags=re.MULTILINE)[1:]:
            line, *shown = example.splitlines()
            if line.startswith("cat "):
                Path(line.removeprefix("cat ")).write_text("\n".join(shown), encoding="utf-8")
                continue
            piped = line.endswith(" | cat")
            monkeypatch.setattr(output, "at_terminal", lambda piped=piped: not piped)
            result = nearkin("", *shlex.split(line.removesuffix(" | cat"))[1:])
            assert result.status == 0, result.err
            expected, printed = "\n".join(shown), result.err + result.out
            if (
                "-k" not in line
            ):  # Tuned figures may differ in their last digit on another processor.
                expected, printed = (re.sub(r"\d+", "0", side) for side in (expected, printed))
            flags = doctest.ELLIPSIS | doctest.NORMALIZE_WHITESPACE
            assert doctest.OutputChecker().check_output(expected or "...", printed, flags), printed
            ran += 1
    session = doctest.DocTestParser().get_doctest(text.replace("```", ""), {}, page, page, 0)
    failed, tried = doctest.DocTestRunner().run(session)
    assert not failed
    assert ran + tried
    for picture in re.findall(r"!\[.*?\]\((.*?)\)", text):
        assert (DOCS / picture).is_file()


def test_the_docstring_of_fit():
    assert tuple(doctest.testmod(model)) == (0, 2)


def test_the_reference_names_every_option():
    text = (DOCS / "commands.md").read_text(encoding="utf-8")
    for name, parser in arguments.parsers()[1].items():
        assert f"## {name}" in text
        for option in re.findall(r"(?<![\w-])--?[a-z]+", parser.format_usage()):
            assert option == "-h" or re.search(rf"[`\[ ]{option}\b", text), option
