"""Pictures of a model and of a kd-tree, drawn on a matplotlib Axes."""

from collections.abc import Callable
from pathlib import Path
from typing import IO, Any, NamedTuple, Unpack
from warnings import catch_warnings, filterwarnings

import matplotlib as mpl
import numpy as np
from matplotlib.axes import Axes
from matplotlib.collections import LineCollection
from matplotlib.colors import ListedColormap, Normalize
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.markers import MarkerStyle
from matplotlib.patches import Rectangle
from matplotlib.ticker import MaxNLocator, PercentFormatter
from numpy.typing import ArrayLike

from nearkin import storage
from nearkin.index import Index
from nearkin.tables.cells import Floats
from nearkin.tables.explanation import Explanation
from nearkin.tables.messages import counted, figure
from nearkin.tables.model import Model
from nearkin.tables.reading import Source
from nearkin.tables.training import FormatOptions
from nearkin.views.wording import printable

# Okabe and Ito's colours, which colour-blind readers can tell apart.
_COLOURS = ["#0072b2", "#e69f00", "#009e73", "#cc79a7", "#56b4e9", "#d55e00", "#999999"]
_BLUE, _RED, _INK, _FAINT = _COLOURS[0], _COLOURS[5], "#222222", "#bbbbbb"
_MARKERS = "osD^vP<X>p"
# Limits that keep a picture legible and quick.
_DOTS, _LEGEND, _NAMED, _TREE_NODES, _GRID_WORK = 5000, 15, 8, 1000, 2e10


def new_axes() -> Axes:
    """Make axes that need no window and leave pyplot alone."""
    return Figure(figsize=(7.5, 4.8), layout="constrained").add_subplot()


def write_picture(ax: Axes, file: IO[bytes], kind: str) -> None:
    """Write PNG or SVG. Text in an SVG stays text, so the viewer finds a font for any script."""
    with mpl.rc_context({"svg.fonttype": "none", "svg.hashsalt": "nearkin"}), catch_warnings():
        if kind == "svg":
            filterwarnings("ignore", "Glyph ")
        picture: Any = ax.figure
        picture.savefig(
            file, format=kind, dpi=130, metadata={"Date": None} if kind == "svg" else {}
        )


def save_picture(ax: Axes, path: storage.StrPath) -> None:
    with storage.atomic_write(path) as temporary, temporary.open("wb") as file:
        write_picture(ax, file, Path(path).suffix.lower()[1:])


def _text(value: object, limit: int = 40) -> str:
    """Keep a user's text from being read as mathematics."""
    return printable(value, limit).replace("$", r"\$")


def _axes(ax: Axes | None) -> Axes:
    if ax is None:
        from matplotlib import pyplot

        ax = pyplot.figure(figsize=(7.5, 4.8), layout="constrained").add_subplot()
    ax.spines[["top", "right"]].set_visible(False)
    return ax


def _dots(ax: Axes, places: Floats, **style: Any) -> Any:
    return ax.scatter(places[:, 0], places[:, 1], **style)


def _legend(ax: Axes, handles: list[Any], labels: list[str]) -> None:
    ax.legend(handles, labels, loc="upper left", bbox_to_anchor=(1.01, 1), frameon=False)


class _Plane(NamedTuple):
    """Two axes: where rows of values lie on them, and the model's point for each place."""

    place: Callable[[Floats], Floats]
    point: Callable[[Floats], Floats]
    labels: list[str]
    projected: bool


def _plane(model: Model) -> _Plane:
    columns, encode = model.training.rows.columns, model.space.points
    if [column.kind for column in columns] == ["number", "number"]:
        names = [d.column for d in model.decisions if d.column in model.features]
        order = [model.features.index(name) for name in names]
        fill = np.nanmean(model.training.rows.values, axis=0)
        return _Plane(
            lambda values: np.where(np.isnan(values), fill, values)[:, order],
            lambda places: encode(places[:, order]),
            list(map(_text, names)),
            projected=False,
        )
    points = encode(sample := model.training.rows.values[:_DOTS])
    centre = points.mean(axis=0)
    _, sizes, found = np.linalg.svd(points - centre, full_matrices=False)
    axes, shares = np.zeros((2, len(centre))), np.zeros(2)
    axes[: len(found)], shares[: len(found)] = found[:2], sizes[:2] ** 2 / ((sizes**2).sum() or 1)
    labels = []
    for number, (axis, share) in enumerate(zip(axes, shares, strict=True), 1):
        axis *= np.sign(axis[np.abs(axis).argmax()])
        chief = model.features[model.space.closest_column(sample, points @ axis)]
        detail = f"{share:.0%} of the variance, most like {_text(chief, 24)}" if share else "unused"
        labels.append(f"projected axis {number}\n({detail})")
    return _Plane(
        lambda values: (encode(values) - centre) @ axes.T,
        lambda places: centre + places @ axes,
        labels,
        projected=True,
    )


def plot_classes(
    model: Model, query: Source = None, *, ax: Axes | None = None, **form: Unpack[FormatOptions]
) -> Axes:
    """Draw the training rows over the regions of each prediction, and tie a row to its neighbours.

    Unless the model has just two number columns, the picture is a projection onto their two
    principal axes, and says so. For regression, colour shows the value.
    """
    ax, plane = _axes(ax), _plane(model)
    shown = model.training.take(slice(_DOTS))
    places, answers = plane.place(shown.rows.values), shown.target.values
    handles: list[Any] = []
    labels: list[str] = []
    style: dict[str, Any] = {"s": 26 if len(places) < 1000 else 8, "edgecolors": "w", "lw": 0.4}
    if model.classes is None:
        colours = {"cmap": "viridis", "norm": Normalize(answers.min(), answers.max())}
        dots = _dots(ax, places, c=answers, **colours, **style)
        ax.figure.colorbar(dots, ax=ax, label=_text(model.target))
    else:
        count = len(model.classes)
        palette = _COLOURS if count <= len(_COLOURS) else mpl.colormaps["tab20"](range(20))
        painted = [palette[code % len(palette)] for code in range(count)]
        colours = {"cmap": ListedColormap(painted), "norm": Normalize(-0.5, count - 0.5)}
        markers = [MarkerStyle(_MARKERS[code % len(_MARKERS)]) for code in range(count)]
        shapes = [marker.get_path().transformed(marker.get_transform()) for marker in markers]
        # Drawn class by class, the last class would cover the others.
        dots = _dots(ax, places, c=answers, **colours, **style)
        dots.set_paths([shapes[code] for code in answers.astype(int)])
        for code, label in enumerate(model.classes[:_LEGEND]):
            handles.append(Line2D([], [], color=painted[code], marker=markers[code], ls=""))
            labels.append(_text(label, 24))
        if count > _LEGEND:
            handles.append(Line2D([], [], ls=""))
            labels.append(f"and {count - _LEGEND:,} more")
    title = f"{_text(model.target)} by {counted(model.settings.k, 'nearest neighbour')}"
    if query is not None:
        title = _tie_to_neighbors(ax, model, plane, *model.locate(query, **form))
    _paint_regions(ax, model, plane, colours)
    if handles:
        _legend(ax, handles, labels)
    if plane.projected:
        title += f"\nprojected from {counted(len(model.features), 'column')}; "
        title += "shading is the prediction on this plane"
        if model.settings.stretch:
            title += "\nthe columns were weighted to separate these same rows"
    if len(shown) < len(model.training):
        title += f"\n{len(shown):,} of {len(model.training):,} rows are drawn"
    ax.set_title(title, loc="left", fontsize=11)
    ax.set(xlabel=plane.labels[0], ylabel=plane.labels[1])
    return ax


def _paint_regions(ax: Axes, model: Model, plane: _Plane, colours: dict[str, Any]) -> None:
    work = len(model.training) * model.space.width
    side = int(np.clip(np.sqrt(_GRID_WORK / work), 60, 300))
    extent = (*ax.get_xlim(), *ax.get_ylim())
    xs, ys = np.linspace(*extent[:2], side), np.linspace(*extent[2:], side)
    lines = [model.vote(plane.point(np.column_stack([xs, np.full(side, y)])))[0] for y in ys]
    ax.imshow(lines, extent=extent, origin="lower", aspect="auto", alpha=0.16, **colours)


def _tie_to_neighbors(
    ax: Axes, model: Model, plane: _Plane, values: Floats, explanation: Explanation
) -> str:
    if not explanation.neighbors:
        raise ValueError("the row to plot has no usable value")
    near = model.training.rows.take(model.neighbors(values)[0][:_DOTS])
    centre, ends = plane.place(values)[0], plane.place(near.values)
    ax.add_collection(LineCollection([[centre, end] for end in ends], colors=_INK, lw=0.7))
    _dots(ax, ends, s=70, facecolors="none", edgecolors=_INK, lw=0.8, zorder=3)
    _dots(ax, centre[None], s=240, marker="*", color=_INK, edgecolors="w", zorder=4)
    # Names are written only where they will not lie on one another.
    named, size = [centre], np.ptp([ax.get_xlim(), ax.get_ylim()], axis=1)
    for name, end in zip(near.names[: _NAMED if near.names.name else 0], ends, strict=False):
        if all((np.abs(end - other) > size * [0.22, 0.045]).any() for other in named):
            named.append(end)
            left = end[0] > np.mean(ax.get_xlim())
            ax.annotate(
                _text(name, 24),
                tuple(end),
                xytext=(-8 if left else 8, 3),
                textcoords="offset points",
                ha="right" if left else "left",
                fontsize=8,
            )
    answer = figure(explanation.prediction) if model.classes is None else explanation.prediction
    tied = len(explanation.neighbors) - model.settings.k
    return (
        f"{_text(explanation.name)} (★) is {_text(answer)}, "
        f"by its {counted(model.settings.k, 'nearest neighbour')}"
        + (f" and {tied:,} tied with the last" if tied else "")
    )


def plot_scores(model: Model, *, ax: Axes | None = None) -> Axes:
    """Draw the leave-one-out score against k, with the model's own k marked."""
    ax, k = _axes(ax), model.settings.k
    scores = model.scores_by_k(max(30, min(k + k // 4, 500)))
    ax.plot(range(1, len(scores) + 1), scores, color=_BLUE, marker=".")
    if k <= len(scores):
        ax.plot(k, scores[k - 1], "o", color=_RED)
        why = ", with the least squared error" if model.settings.stretch else ""
        ax.axvline(k, color=_RED, lw=0.8, ls=":", label=f"k = {k}{why}")
        ax.legend(loc="lower right", framealpha=1, edgecolor="none")
    # On a tight axis, one row's worth of difference would look like a cliff.
    ax.set_ylim(bottom=min(ax.get_ylim()[0], scores.max() - 0.05))
    if model.classes is not None:
        ax.yaxis.set_major_formatter(PercentFormatter(1))
    ax.xaxis.set_major_locator(MaxNLocator(integer=True))
    ax.set(xlabel="k", ylabel=f"leave-one-out {'R²' if model.classes is None else 'accuracy'}")
    title = f"Predicting {_text(model.target)} from k neighbours"
    if model.settings.stretch:
        title += "\nthe columns were weighted on these same rows, so the level is optimistic"
    ax.set_title(title, loc="left", fontsize=11)
    return ax


def plot_tree(
    index: Index,
    query: ArrayLike | None = None,
    *,
    ax: Axes | None = None,
    labels: tuple[str, str] = ("x", "y"),
) -> Axes:
    """Draw the cuts of a kd-tree over two columns, and the nodes that a search visits."""
    if index.shape[1] != 2:
        raise ValueError(f"a tree is drawn over 2 columns, but there are {index.shape[1]}")
    ax, nodes, points = _axes(ax), index.preorder(), np.asarray(index.points, dtype=float)
    visits = [] if query is None else list(index.trace(query))
    _dots(ax, points[:: len(points) // _DOTS + 1], s=18 if len(points) < 300 else 3, c=_INK)
    title = f"A kd-tree of {counted(len(points), 'point')}"
    if query is not None:
        centre, nearest = np.asarray(query, dtype=float), index.nearest(query)
        ax.plot(*np.transpose([centre, nearest.point]), color=_INK, lw=1, ls="--")
        _dots(ax, centre[None], s=240, marker="*", color=_RED, edgecolors="w", zorder=5)
        title += f"\nthe nearest to ★ is at {figure(nearest.distance)}, "
        title += f"found by visiting {len(visits):,} of {counted(len(nodes), 'node')}"
    ax.margins(0.08)
    cells = {0: np.array([ax.get_xlim(), ax.get_ylim()]).T}
    ax.set(xlim=ax.get_xlim(), ylim=ax.get_ylim(), xlabel=_text(labels[0]), ylabel=_text(labels[1]))

    steps = {place: step for step, place in enumerate(visits, 1)}
    cuts: dict[bool, list[Floats]] = {False: [], True: []}
    for place, node in enumerate(nodes):
        cell = cells.pop(place)
        if node.axis is None and place in steps:
            ax.add_patch(Rectangle(cell[0], *(cell[1] - cell[0]), color=_RED, alpha=0.12, lw=0))
        if place in steps and node.point is not None and len(steps) <= 3 * _NAMED:
            offset: dict[str, Any] = {"xytext": (5, 5), "textcoords": "offset points"}
            ax.annotate(str(steps[place]), tuple(node.point), color=_RED, weight="bold", **offset)
        if node.axis is not None:
            line = cell.copy()
            line[:, node.axis] = node.cut
            if 2**node.depth <= _TREE_NODES or place in steps:
                cuts[place in steps].append(line)
            for child, corners in [
                (node.left, [cell[0], line[1]]),
                (node.right, [line[0], cell[1]]),
            ]:
                if child is not None:
                    cells[child] = np.array(corners)
    ax.add_collection(
        LineCollection(cuts[False], colors=_FAINT if visits else _BLUE, lw=0.9, zorder=0)
    )
    ax.add_collection(LineCollection(cuts[True], colors=_RED, lw=1.6, zorder=0.5))
    if visits:
        keys = [Line2D([], [], color=_RED, lw=1.6), Line2D([], [], color=_FAINT)]
        _legend(ax, keys, ["visited", "skipped"])
    ax.set_title(title, loc="left", fontsize=11)
    return ax


def plot_errors(truth: Floats, predicted: Floats, target: str, *, ax: Axes | None = None) -> Axes:
    """Draw predicted against true values."""
    ax = _axes(ax)
    ax.scatter(truth[:_DOTS], predicted[:_DOTS], s=12, color=_BLUE, alpha=0.5, lw=0)
    ax.axline((truth.mean(),) * 2, slope=1, color=_INK, lw=0.8)
    ax.set(xlabel=f"true {_text(target)}", ylabel=f"predicted {_text(target)}")
    ax.set_title("Held-out rows; on the line, the prediction is right", loc="left", fontsize=11)
    return ax
