"""Two threads against one, on the core rows. The aim is 1.8x."""

from benchmarks import harness, report, rows
from benchmarks.harness import duration


def measure() -> str:
    lines = []
    for row in rows.pick(["core"]):
        search = row.make.search()
        two, one = harness.best_in_turn(search.ours(n_jobs=2), search.ours(n_jobs=1))
        cells = [f"`{row.name}`"]
        for alone, together in zip(one, two, strict=True):
            cells += [duration(alone), duration(together), f"**{alone / together:.2f}x**"]
        lines.append(cells)
    headings = ["row", "query, one:", "two:", "gain:", "build + query, one:", "two:", "gain:"]
    return report.table(headings, lines)
