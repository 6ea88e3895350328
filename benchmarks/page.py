"""Rewrite the tables of docs/benchmarks.md, and the chart, from the saved results.

Run it as `python -m benchmarks.page`, after the rows, the sweep and the studies.
"""

import re
import sys
from pathlib import Path
from statistics import geometric_mean

from matplotlib import pyplot as plt

from benchmarks import report, rows, studies
from benchmarks.harness import AVX2_TARGET, Result, Row, Times, duration

DOCS = Path(__file__).parent.parent / "docs"
GENERATED = re.compile(r"(?<=<!-- results -->\n).*(?=<!-- end of results -->)", re.DOTALL)
Measured = list[tuple[Row, Result]]


def measured(group: list[Row], *, avx2: bool = False) -> Measured:
    """The rows that have a result for the workload as it is now."""
    paths = [(row, rows.results_folder(avx2=avx2) / f"{row.name}.json") for row in group]
    results = [(row, Result.load(path)) for row, path in paths if path.exists()]
    return [(row, result) for row, result in results if result.title == row.title]


def library(peer: str) -> str:
    return peer.partition(",")[0]


def table(results: Measured, *, avx2: bool = False) -> str:
    lines = []
    for row, result in results:
        cells = [f"`{row.name}`", row.title]
        for measure in Times._fields:
            peer, seconds = result.best(measure)
            cells += [
                duration(getattr(result.ours, measure)),
                f"{duration(seconds)} {library(peer)}",
            ]
        aim = row.aim(avx2=avx2)
        short = f" (aim {aim:g}x)" if result.ratio < aim else ""
        lines.append([*cells, f"**{result.ratio:.2f}x**{short}"])
    headings = ["row", "workload", "query:", "best peer", "build + query:", "best peer", "ratio:"]
    return report.table(headings, lines)


def overview(sets: dict[str, Measured]) -> str:
    lines = []
    for name, results in sets.items():
        if results:
            mean = geometric_mean(result.ratio for _, result in results)
            lowest, worst = min((result.ratio, row.name) for row, result in results)
            lines.append([name, len(results), f"{mean:.1f}x", f"{lowest:.2f}x `{worst}`"])
    return report.table(["rows", "count:", "geometric mean:", "lowest"], lines)


def chart(results: Measured, path: Path) -> None:
    plt.rcParams.update({"svg.hashsalt": "nearkin", "font.size": 10})  # The same file each time.
    figure, axes = plt.subplots(figsize=(9, 0.36 * len(results) + 1.2), layout="constrained")
    ratios = [result.ratio for _, result in results]
    bars = axes.barh([row.title for row, _ in results], ratios, height=0.65, color="#2a6fb0")
    labels = []
    for _, result in results:
        peer, _ = result.best(result.closest)
        labels.append(f"{result.ratio:.1f}x {library(peer)}")
    axes.bar_label(bars, labels, padding=4)
    axes.axvline(1, color="#222222", linewidth=1, linestyle=":")
    axes.set(xlim=(0, 1.35 * max(ratios)), xlabel="times as fast (the dotted line is the peer)")
    axes.invert_yaxis()
    axes.tick_params(axis="y", length=0)
    axes.spines[["top", "right"]].set_visible(False)
    figure.suptitle("nearkin against the fastest exact peer on each workload", fontweight="bold")
    figure.savefig(path, metadata={"Date": None})


def main() -> None:
    groups = rows.groups()
    results = {name: measured(group) for name, group in groups.items()}
    if not results["core"]:
        raise SystemExit("there are no saved results: run `python -m benchmarks all` first")
    narrow = measured(groups["core"], avx2=True)
    machines = {result.machine for group in [*results.values(), narrow] for _, result in group}
    reports = {name: report.saved(name) for name in ("sweep", *studies.NAMES)}
    machines |= {found.machine for found in reports.values() if found}
    together = results["core"] + results["wide"]
    parts = [
        "Measured on " + "; and on ".join(sorted(machines)) + ".",
        overview({"core": results["core"], "core and wide": together, "core, AVX2": narrow}),
    ]
    for name, group in groups.items():
        about = (sys.modules[f"{rows.__name__}.{name}"].__doc__ or "").splitlines()[0]
        parts += [f"### `{name}`", about, table(results[name])]
        if missing := [row.name for row in group if row not in dict(results[name])]:
            parts.append("Not measured: " + ", ".join(f"`{row}`" for row in missing) + ".")
            print(f"{name}: no result for {' '.join(missing)}")
    if narrow:
        about = f"The core rows, held to AVX2. The aim is {AVX2_TARGET:g}x."
        parts += ["### `core --avx2`", about, table(narrow, avx2=True)]
    for name, found in reports.items():
        parts += [f"### `{name}`", found.text if found else "Not measured."]
        if not found:
            print(f"{name}: no result")

    page = DOCS / "benchmarks.md"
    text = GENERATED.sub(lambda _: "\n" + "\n\n".join(parts) + "\n\n", page.read_text("utf-8"))
    page.write_text(text, "utf-8")
    chart(results["core"], DOCS / "benchmarks.svg")


if __name__ == "__main__":
    main()
