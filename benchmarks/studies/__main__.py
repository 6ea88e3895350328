"""Run studies and save them for the page: python -m benchmarks.studies [STUDY ...]."""

import argparse
from importlib import import_module

from benchmarks import machine, report
from benchmarks.studies import NAMES


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.studies", description=__doc__)
    parser.add_argument("names", nargs="*", default=NAMES, help=f"any of {', '.join(NAMES)}")
    names = parser.parse_args().names
    if unknown := set(names) - set(NAMES):
        parser.error(f"no study is called {unknown.pop()!r}: choose from {', '.join(NAMES)}")

    machine.prepare()
    for name in names:
        study = import_module(f"{__package__}.{name}")
        report.publish(name, f"{study.__doc__}\n\n{study.measure()}")


if __name__ == "__main__":
    main()
