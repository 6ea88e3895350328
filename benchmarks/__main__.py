"""Time rows against the peers and save the results: python -m benchmarks [ROW or GROUP ...]."""

import argparse
from dataclasses import replace
from statistics import geometric_mean

from benchmarks import harness, machine
from benchmarks.harness import Result, duration


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks", description=__doc__)
    parser.add_argument("names", nargs="*", default=["core"], help='rows, groups, globs or "all"')
    parser.add_argument("--list", action="store_true", help="name the rows and run none")
    parser.add_argument("--avx2", action="store_true", help="hold the libraries to AVX2")
    parser.add_argument("--verbose", "-v", action="store_true", help="show every peer")
    alone = parser.add_mutually_exclusive_group()
    alone.add_argument("--ours", action="store_true", help="use the peers' saved times; save none")
    alone.add_argument("--peers", action="store_true", help="time only the peers, for --ours")
    options = parser.parse_args()

    machine.prepare(avx2=options.avx2)
    from benchmarks import rows  # Loads NumPy, which reads the settings made above.

    try:
        chosen = rows.pick(options.names)
    except LookupError as error:
        parser.error(str(error))
    results = rows.results_folder(avx2=options.avx2)
    ratios = []
    for row in chosen:
        print(f"{row.name:<32}", end="", flush=True)
        peer_times = results / "peers" / f"{row.name}.json"
        if options.list:
            print(row.title)
            continue
        if options.ours:
            saved = Result.load(peer_times) if peer_times.exists() else None
            if saved is None or saved.title != row.title:
                print("no saved times: run this row once without --ours")
                continue
            result = replace(saved, ours=harness.time_ours(row.make().ours))
        elif options.peers:
            unknown = harness.Times(float("nan"), float("nan"))
            result = Result(row.title, unknown, *harness.time_peers(row.make()))
            result.save(peer_times)
        else:
            result = replace(harness.run(row.title, row.make()), machine=machine.describe())
            result.save(peer_times)
            result.save(results / f"{row.name}.json")
        print(str(result) + "  UNDER TARGET" * (result.ratio < row.aim(avx2=options.avx2)))
        if options.verbose:
            print(details(result))
        ratios.append(result.ratio)
    if len(ratios) > 1 and not options.peers:
        print(f"geometric mean {geometric_mean(ratios):.2f}x, lowest {min(ratios):.2f}x")


def details(result: Result) -> str:
    lines = {
        name: f"query {duration(times.query)}, total {duration(times.total)}"
        for name, times in sorted(result.peers.items(), key=lambda item: item[1])
    }
    return "\n".join(f"    {name:<48}{line}" for name, line in (lines | result.dropped).items())


if __name__ == "__main__":
    main()
