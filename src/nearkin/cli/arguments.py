"""The commands' arguments and help."""

import argparse
import csv
import re
from collections.abc import Sequence
from difflib import get_close_matches
from textwrap import dedent, indent
from typing import Any, NoReturn

_SOURCE = "a training table (with --target), or a saved model"
_NEW = "a table of new rows; - is standard input"
_OUTPUT = "write a .csv, .tsv, .xlsx or .parquet file"


class _Parser(argparse.ArgumentParser):
    def __init__(self, **options: Any) -> None:
        super().__init__(formatter_class=argparse.RawDescriptionHelpFormatter, **options)

    def error(self, message: str) -> NoReturn:
        self.exit(2, f"{self.prog}: error: {message} (see {self.prog} --help)\n")


class _Version(argparse.Action):
    def __call__(self, parser: argparse.ArgumentParser, *_: Any, **__: Any) -> None:
        from importlib.metadata import version

        print("nearkin", version("nearkin"))
        parser.exit()


def parse(argv: Sequence[str]) -> argparse.Namespace:
    main, commands = parsers()
    if argv and argv[0] in commands:
        # A command's own parser lets files stand before, between or after the options.
        return commands[argv[0]].parse_intermixed_args(argv[1:])
    if argv and (close := get_close_matches(argv[0], commands, n=1)):
        main.error(f"there is no command {argv[0]!r}; did you mean {close[0]!r}?")
    return main.parse_args(argv or ["--help"])


def parsers() -> tuple[argparse.ArgumentParser, dict[str, argparse.ArgumentParser]]:
    """Build the main parser, and one for each command."""
    main = _Parser(
        prog="nearkin",
        description="Predict, explain and search in tables by their nearest rows.",
        epilog=_examples("""
            nearkin predict penguins.csv new.csv --target species
            nearkin evaluate penguins.csv --target species --report report.html
            nearkin predict --help"""),
    )
    main.add_argument("--version", action=_Version, nargs=0, help="show the version and exit")
    choices = main.add_subparsers(metavar="COMMAND", required=True)

    def command(name: str, summary: str, examples: str) -> argparse.ArgumentParser:
        description = f"{summary[0].upper()}{summary[1:]}."
        parser = choices.add_parser(
            name, help=summary, description=description, epilog=_examples(examples)
        )
        parser.set_defaults(command=name)
        return parser

    predict = command(
        "predict",
        "add a prediction to each new row",
        """
        nearkin predict penguins.csv new.csv --target species -o predicted.xlsx
        nearkin predict films.csv --target genre -k 4 --row fights=24,kisses=67
        nearkin predict penguins.model new.csv""",
    )
    _add_source_and_new(predict)
    predict.add_argument("-o", "--output", metavar="FILE", help=_OUTPUT)

    fit = command(
        "fit",
        "tune a model and save it",
        "nearkin fit penguins.csv --target species -o penguins.model",
    )
    fit.add_argument("source", metavar="TRAIN", help="a training table")
    fit.add_argument("-o", "--output", metavar="MODEL", required=True, help="the file to write")

    evaluate = command(
        "evaluate",
        "measure predictions on rows that tuning never saw",
        """
        nearkin evaluate penguins.csv --target species --report report.html
        nearkin evaluate penguins.csv --target body_mass_g --json""",
    )
    evaluate.add_argument("source", metavar="TRAIN", help="a training table")
    evaluate.add_argument("--report", dest="output", metavar="FILE", help="also write an HTML page")

    explain = command(
        "explain",
        "show the neighbours behind each prediction",
        """
        nearkin explain films.csv --target genre -k 4 --scale none --row fights=24,kisses=67
        nearkin explain penguins.model new.csv --json""",
    )
    _add_source_and_new(explain)
    for parser in (evaluate, explain):
        parser.add_argument("--json", action="store_true", help="print JSON")

    search = command(
        "search",
        "pair each row with its nearest rows in a table or array",
        """
        nearkin search penguins.csv new.csv -k 3 --ignore species
        nearkin search shops.csv homes.csv --latlon lat,lon --radius 5
        nearkin search vectors.npy -k 10 --metric cosine""",
    )
    search.add_argument("source", metavar="BASE", help="the table or .npy array to search in")
    _add_new(search, "QUERIES", "what to search for (default: each row of BASE, without itself)")
    search.add_argument("-o", "--output", metavar="FILE", help=_OUTPUT)
    search.add_argument("-k", type=int, help="how many rows to find (default: 1)")
    search.add_argument("--radius", type=float, metavar="R", help="find the rows within R")
    search.add_argument("--latlon", type=_names, metavar="LAT,LON", help="degrees in, km out")
    search.add_argument("--metric", help="such as cosine or manhattan (default: Euclidean)")
    _add_distance(search)

    plot = command(
        "plot",
        "draw the classes, the score against k, or a kd-tree",
        """
        nearkin plot penguins.csv --target species -o classes.png
        nearkin plot penguins.model --kind k -o scores.svg
        nearkin plot films.csv --kind tree --ignore genre --row fights=24,kisses=67 -o tree.png""",
    )
    plot.add_argument("source", metavar="SOURCE", help=f"{_SOURCE}; for a tree, any table or .npy")
    _add_new(plot, "NEW", "a table of one row to mark")
    plot.add_argument("-o", "--output", metavar="FILE", required=True, help="a .png or .svg file")
    plot.add_argument("--kind", choices=["classes", "k", "tree"], default="classes")
    plot.add_argument("--split", choices=["cycle", "variance"], help="how a tree picks its axes")

    for parser in (predict, fit, evaluate, explain, plot):
        _add_model(parser, required=parser in (fit, evaluate))
    for parser in choices.choices.values():
        _add_table(parser)
    return main, dict(choices.choices)


def _examples(lines: str) -> str:
    return "examples:\n" + indent(dedent(lines).strip(), "  ")


def _add_source_and_new(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("source", metavar="SOURCE", help=_SOURCE)
    _add_new(parser, "NEW", _NEW)


def _add_new(parser: argparse.ArgumentParser, name: str, text: str) -> None:
    parser.add_argument("new", metavar=name, nargs="?", help=text)
    parser.add_argument(
        "--row", type=_row, action="append", metavar="A=1,B=2", help=f"a row in place of {name}"
    )


def _add_distance(group: Any) -> None:
    group.add_argument("-p", type=float, help="the Minkowski power: 1 is Manhattan, 2 Euclidean")
    group.add_argument("--scale", help="of number columns: standard, blend, range or none")


def _add_model(parser: argparse.ArgumentParser, *, required: bool) -> None:
    group = parser.add_argument_group("the model (without -k, whatever is not given is tuned)")
    group.add_argument("--target", metavar="COLUMN", required=required, help="what to predict")
    group.add_argument("--task", help="classification or regression")
    group.add_argument("-k", type=int, help="how many neighbours vote; turns tuning off")
    group.add_argument(
        "--weights", help="of votes: uniform, distance, inverse_square, triangular or gaussian"
    )
    _add_distance(group)


def _add_table(parser: argparse.ArgumentParser) -> None:
    group = parser.add_argument_group("what the columns mean")
    for option, text in [
        ("--features", "measure only these"),
        ("--ignore", "leave these out"),
        ("--id", "these name the rows, and are not measured"),
        ("--categorical", "these are categories, even if they hold numbers"),
    ]:
        group.add_argument(option, type=_names, action="extend", metavar="A,B", help=text)
    group = parser.add_argument_group("reading files")
    group.add_argument("--encoding", help="of text files (default: UTF-8)")
    group.add_argument("--decimal", metavar="MARK", help=". or , where a number could have either")
    group.add_argument("--dates", metavar="ORDER", help="dmy or mdy, where a date could be either")
    group.add_argument("--sheet", metavar="NAME", help="of a workbook with several tables")


def _names(text: str) -> list[str]:
    return [name.strip() for row in csv.reader(text.splitlines()) for name in row if name.strip()]


def _row(text: str) -> dict[str, str]:
    row: dict[str, str] = {}
    # Only a comma that comes before a name and "=" separates, so values may hold commas.
    for pair in re.split(r",(?=[^,=]+=)", text):
        name, equals, value = pair.partition("=")
        if not equals or name.strip() in ("", *row):
            raise argparse.ArgumentTypeError(f"got {text!r}; expected each column once, as a=1,b=2")
        row[name.strip()] = value.strip()
    return row
