"""Time random workloads and print the worst ratios: python -m benchmarks.sweep [--seed N]."""

import argparse
import secrets
from itertools import count
from statistics import geometric_mean
from time import perf_counter
from typing import NamedTuple

from benchmarks import harness, machine, report
from benchmarks.harness import Result, duration

AUTO_LIMITS = 1.25, 2.0  # How far "auto" may be behind: usually, and ever.


class Outcome(NamedTuple):
    number: int
    face: str
    title: str
    result: Result | None
    lag: float
    """How far "auto" was behind the better forced path."""


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.sweep", description=__doc__)
    parser.add_argument("--seed", type=int, default=secrets.randbelow(10_000), help="default: new")
    parser.add_argument("--seconds", type=float, default=300, help="start no case after this long")
    parser.add_argument("--case", type=int, nargs="+", help="run only these cases of the seed")
    parser.add_argument("--face", help="Index, classifier, regressor, KDTree or command")
    parser.add_argument("--no-peers", action="store_true", help='only "auto" against forced paths')
    parser.add_argument("--worst", type=int, default=5, help="how many cases to list at the end")
    options = parser.parse_args()

    machine.prepare()
    from benchmarks import cases  # Loads NumPy, which reads the settings made above.

    if options.face not in (None, *cases.FACES):
        parser.error(f"no face is called {options.face!r}: choose from {', '.join(cases.FACES)}")
    deadline, outcomes = perf_counter() + options.seconds, []
    for number in options.case or count():
        case, result = cases.draw(options.seed, number, options.face), None
        print(f"{options.seed}/{number} {case}", flush=True)
        if not options.no_peers:
            print(result := harness.run(str(case), case.contest()))
        lag, times = case.against_paths()
        print(times)
        outcomes.append(Outcome(number, case.face, str(case), result, lag))
        if perf_counter() > deadline:
            break

    parts = [f"{len(outcomes)} random workloads, from seed {options.seed}."]
    parts += [] if options.no_peers else against_peers(outcomes, options.worst)
    text = "\n\n".join(parts + against_paths(outcomes, options.worst))
    print()
    if options.case or options.face or options.no_peers:
        print(text)
    else:
        report.publish("sweep", text)


def against_peers(outcomes: list[Outcome], worst: int) -> list[str]:
    faces, cases = [], []
    for face in [*sorted({each.face for each in outcomes}), "all"]:
        ratios = [each.result.ratio for each in outcomes if face in (each.face, "all")]
        under, mean = sum(ratio < 2 for ratio in ratios), geometric_mean(ratios)
        share = f"{under} ({under / len(ratios):.0%})"
        faces.append([face, len(ratios), share, f"{mean:.1f}x", f"{min(ratios):.2f}x"])
    for number, _, title, result, _ in sorted(outcomes, key=lambda each: each.result.ratio)[:worst]:
        peer, seconds = result.best(result.closest)
        times = duration(getattr(result.ours, result.closest)), f"{duration(seconds)} {peer}"
        cases.append([number, title, times[0], times[1].partition(",")[0], f"{result.ratio:.2f}x"])
    return [
        report.table(["through", "cases:", "under 2x:", "geometric mean:", "lowest:"], faces),
        report.table(["case:", "the lowest ratios", "nearkin:", "best peer", "ratio:"], cases),
    ]


def against_paths(outcomes: list[Outcome], worst: int) -> list[str]:
    shares = [
        f"within {limit:g}x in {sum(each.lag <= limit for each in outcomes)}"
        for limit in AUTO_LIMITS
    ]
    parts = [f'Against the better forced path, `"auto"` was {" and ".join(shares)} of the cases.']
    behind = sorted(outcomes, key=lambda each: -each.lag)[:worst]
    lines = [(e.number, e.title, f"{e.lag:.2f}x") for e in behind if e.lag > AUTO_LIMITS[0]]
    return parts + [report.table(["case:", "the worst choices", "behind:"], lines)] * bool(lines)


if __name__ == "__main__":
    main()
