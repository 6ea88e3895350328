"""Time random workloads and print the worst ratios: python -m benchmarks.sweep [--seed N]."""

import argparse
import secrets
from itertools import count
from time import perf_counter

from benchmarks import machine

AUTO_LIMITS = 1.25, 2.0  # How far "auto" may be behind: usually, and ever.


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.sweep", description=__doc__)
    parser.add_argument("--seed", type=int, default=secrets.randbelow(10_000), help="default: new")
    parser.add_argument("--seconds", type=float, default=300, help="start no case after this long")
    parser.add_argument("--case", type=int, nargs="+", help="run only these cases of the seed")
    parser.add_argument("--no-peers", action="store_true", help='only "auto" against forced paths')
    parser.add_argument("--worst", type=int, default=10, help="how many cases to list at the end")
    options = parser.parse_args()

    machine.prepare()
    from benchmarks import cases  # Loads NumPy, which reads the settings made above.

    deadline = perf_counter() + options.seconds
    against_peers, against_paths = [], []
    for number in options.case or count():
        if perf_counter() > deadline:
            break
        case = cases.draw(options.seed, number)
        print(f"{options.seed}/{number} {case}", flush=True)
        if not options.no_peers:
            result = case.against_peers()
            against_peers.append((result.ratio, f"{options.seed}/{number} {case}\n{result}"))
            print(result)
        lag, times = case.against_paths()
        against_paths.append((lag, f"{options.seed}/{number} {case}\n{times}"))
        print(times)

    if against_peers:
        print("\nWorst against the peers:")
        print(*(line for _, line in sorted(against_peers)[: options.worst]), sep="\n")
    print('\nWorst choices of "auto":')
    print(*(line for _, line in sorted(against_paths, reverse=True)[: options.worst]), sep="\n")
    print(f"\n{len(against_paths)} cases in all")
    for limit in AUTO_LIMITS:
        print(f'{sum(lag > limit for lag, _ in against_paths)} with "auto" over {limit}x behind')
    if against_peers:
        print(f"{sum(ratio < 2 for ratio, _ in against_peers)} under 2x the best peer")


if __name__ == "__main__":
    main()
