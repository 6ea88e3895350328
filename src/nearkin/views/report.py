"""An evaluation as one HTML file that loads nothing else and runs no script."""

import base64
import io
from html import escape

from matplotlib.axes import Axes

from nearkin import storage
from nearkin.tables.evaluation import Evaluation
from nearkin.tables.messages import counted
from nearkin.views import plots, wording

_STYLE = """
body { font: 16px/1.5 system-ui, sans-serif; color: #222; background: #fff;
       max-width: 52rem; margin: 2rem auto; padding: 0 1rem; overflow-wrap: break-word }
h1 { font-size: 1.6rem } h2 { font-size: 1.15rem; margin-top: 2.2rem }
.score { font-size: 1.35rem; font-weight: 600; color: #0072b2; margin-bottom: 0 }
.score + p { margin-top: 0 } .wide { overflow-x: auto } img { width: 100% }
table { border-collapse: collapse; font-variant-numeric: tabular-nums }
th, td { padding: .3rem .8rem; text-align: left; border-bottom: 1px solid #e4e4e4 }
th { border-color: #888 } .number { text-align: right }
"""


def write_report(evaluation: Evaluation, path: storage.StrPath) -> None:
    """Write the score, the errors, the column decisions and pictures to one page."""
    model = evaluation.model
    score, baseline = str(evaluation).splitlines()
    title = _safe(f"Predicting {model.target}")
    body = [
        f"<h1>{title}</h1>",
        f'<p class="score">{_safe(score)}</p><p>{_safe(baseline)}.</p>',
        "<p>Each of these rows was predicted by a model that was scaled and tuned without it. "
        "The ± is one standard error.</p>",
        _table(wording.error_grid(evaluation)),
    ]
    if model.classes is None:
        ax = plots.new_axes()
        plots.plot_errors(evaluation.truth, evaluation.predicted, model.target, ax=ax)
        body.append(_picture(ax, "Predicted against true values"))
    body += [
        "<h2>The model</h2>",
        f"<p>From all {counted(len(model.training), 'labelled row')}: {_safe(model.settings)}.</p>",
        _picture(plots.plot_classes(model, ax=plots.new_axes()), "The rows and their predictions"),
        _picture(plots.plot_scores(model, ax=plots.new_axes()), "The score against k"),
        _table(wording.column_grid(model)),
        "<p>A column's weight is its part of the distance between two rows picked at random.</p>",
    ]
    if model.trend_weight:
        body.append(
            f"<p>{model.trend_weight:.0%} of that distance is in the trend, a sum of columns "
            f"fitted to {_safe(model.target)}. A column's weight includes its part in that.</p>"
        )
    page = f"""<!doctype html>
<html lang="en">
<head>
<meta charset="utf-8">
<meta name="viewport" content="width=device-width, initial-scale=1">
<meta http-equiv="Content-Security-Policy"
      content="default-src 'none'; img-src data:; style-src 'unsafe-inline'">
<title>{title}</title>
<style>{_STYLE}</style>
</head>
<body>
{chr(10).join(body)}
</body>
</html>
"""
    with storage.atomic_write(path) as temporary:
        temporary.write_text(page, encoding="utf-8")


def _safe(value: object) -> str:
    return escape(wording.printable(value))


def _table(grid: wording.Grid) -> str:
    kinds = [
        ' class="number"' if wording.is_numeric(list(cells)) else ""
        for _, *cells in zip(grid.header, *grid.rows, strict=True)
    ]

    def line(tag: str, cells: list[str]) -> str:
        pairs = zip(kinds, cells, strict=True)
        return f"<tr>{''.join(f'<{tag}{kind}>{_safe(cell)}</{tag}>' for kind, cell in pairs)}</tr>"

    lines = "\n".join([line("th", grid.header), *(line("td", row) for row in grid.rows)])
    return f'<h2>{_safe(grid.title)}</h2>\n<div class="wide"><table>\n{lines}\n</table></div>'


def _picture(ax: Axes, description: str) -> str:
    plots.write_picture(ax, picture := io.BytesIO(), "svg")
    data = base64.b64encode(picture.getvalue()).decode()
    return f'<p><img alt="{description}" src="data:image/svg+xml;base64,{data}"></p>'
