"""Each command as a call to the library. Plots and terminal tables are imported when needed."""

import os
from argparse import Namespace
from collections.abc import Iterable
from pathlib import Path
from typing import Any

from nearkin import storage
from nearkin.cli import output
from nearkin.loading import load
from nearkin.tables import evaluation, joining
from nearkin.tables.model import Model, fit
from nearkin.tables.reading import TABLE_SUFFIXES, Source
from nearkin.tables.writing import check_suffix
from nearkin.views import wording

_FORMAT = ("encoding", "decimal", "dates", "sheet")
_ROLES = ("features", "ignore", "id", "categorical")
_MODEL = ("task", "k", "p", "weights", "scale", *_ROLES)


def run(args: Namespace) -> None:
    _check_files(args)
    commands = {"predict": _predict, "fit": _fit, "evaluate": _evaluate}
    commands |= {"explain": _explain, "search": _search, "plot": _plot}
    commands[args.command](args)


def _predict(args: Namespace) -> None:
    new = _new_rows(args, required=True)
    check_suffix(args.output or "")
    batches = _model(args).annotate(new, **_given(args, _FORMAT))
    output.emit_rows(batches, args.output, "Predicting")


def _fit(args: Namespace) -> None:
    _model(args).save(args.output)
    output.note(f"wrote {args.output}")


def _evaluate(args: Namespace) -> None:
    if storage.is_saved_file(args.source):
        raise ValueError(f"{args.source} is a saved file; evaluate needs the training table")
    with output.progress("Evaluating") as progress:
        options = _given(args, _MODEL + _FORMAT)
        result = evaluation.evaluate(args.source, args.target, progress=progress, **options)
    output.note(*result.model.describe())
    if args.output:
        from nearkin.views.report import write_report

        write_report(result, args.output)
        output.note(f"wrote {args.output}")
    if args.json or not output.at_terminal():
        output.emit_json(result.as_dict())
        return
    from nearkin.views.terminal import say, show_grid

    score, baseline = str(result).splitlines()
    for line, style in [("", ""), (score, "bold"), (baseline, ""), ("", "")]:
        say(line, style)
    show_grid(wording.error_grid(result))


def _explain(args: Namespace) -> None:
    new = _new_rows(args, required=True)
    model = _model(args)
    explanations = model.explain_each(new, **_given(args, _FORMAT))
    if args.json:
        output.emit_json_list(explanation.as_dict() for explanation in explanations)
    elif output.at_terminal():
        from nearkin.views.terminal import say, show_grid

        for explanation in explanations:
            say("")
            say(explanation.verdict(), "bold")
            if explanation.neighbors:
                show_grid(wording.neighbor_grid(explanation))
            for line in explanation.reasons():
                say(line)
    else:
        output.emit_explanations(explanations)


def _search(args: Namespace) -> None:
    new = _new_rows(args)
    check_suffix(args.output or "")
    options = _given(args, ("k", "radius", "latlon", "metric", "p", "scale", *_ROLES, *_FORMAT))
    join = joining.Join(args.source, **options)
    output.note(*join.notes)
    output.emit_rows(join.pairs(new), args.output, "Searching")


def _plot(args: Namespace) -> None:
    if Path(args.output).suffix.lower() not in (".png", ".svg"):
        raise ValueError(f"cannot draw to {args.output}; end its name with .png or .svg")
    from nearkin.views import plots

    new, ax = _new_rows(args), plots.new_axes()
    if args.kind == "tree":
        options = _given(args, _ROLES + _FORMAT)
        options["ignore"] = [*options.get("ignore", ()), *filter(None, [args.target])]
        index, point, labels = joining.plane_tree(
            args.source, new, args.split or "cycle", **options
        )
        plots.plot_tree(index, point, ax=ax, labels=labels)
    elif args.kind == "k":
        plots.plot_scores(_model(args), ax=ax)
    else:
        plots.plot_classes(_model(args), new, ax=ax, **_given(args, _FORMAT))
    plots.save_picture(ax, args.output)
    output.note(f"wrote {args.output}")


def _given(args: Namespace, names: Iterable[str]) -> dict[str, Any]:
    return {name: value for name in names if (value := getattr(args, name)) is not None}


def _model(args: Namespace) -> Model:
    """Load a saved model, or fit one and say what was decided."""
    if storage.is_saved_file(args.source):
        if not isinstance(model := load(args.source), Model):
            raise ValueError(
                f"{args.source} holds an index, not a model; make one with nearkin fit"
            )
        fixed = [*_given(args, _MODEL), *["target"] * (args.target not in (None, model.target))]
        if fixed:
            raise ValueError(f"{args.source} is a saved model: to change its {fixed[0]}, fit again")
        return model
    if args.target is None:
        raise ValueError(f"{args.source} is a table: name the column to predict with --target")
    with output.progress("Tuning" if args.k is None else "Reading") as progress:
        model = fit(args.source, args.target, progress=progress, **_given(args, _MODEL + _FORMAT))
    output.note(*model.describe())
    return model


def _new_rows(args: Namespace, *, required: bool = False) -> Source:
    if args.new and args.row:
        raise ValueError("got both a table of new rows and --row; give one")
    if required and not (args.new or args.row):
        raise ValueError("there are no new rows; give a table, - for standard input, or --row")
    return args.new or args.row


def _check_files(args: Namespace) -> None:
    """Fail before any long work if an input is missing, or if the output cannot be written."""
    inputs = [path for path in (args.source, getattr(args, "new", None)) if path]
    if inputs == ["-", "-"]:
        raise ValueError("only one table can come from standard input")
    found = [os.fstat(0) if path == "-" else os.stat(path) for path in inputs]
    if len(inputs) > 1 and storage.is_saved_file(args.new):
        raise ValueError(f"{args.new} is a saved file, not a table; a model comes before the rows")
    if (path := getattr(args, "output", None)) is None:
        return
    os.stat(Path(path).parent)
    if os.path.isfile(path) and any(os.path.samestat(os.stat(path), stat) for stat in found):
        raise ValueError(f"{path} is an input, and would be lost; write to another file")
    if args.command in ("fit", "evaluate") and Path(path).suffix.lower() in TABLE_SUFFIXES:
        suffix = ".model" if args.command == "fit" else ".html"
        raise ValueError(f"{path} is the name of a table, which this is not; end it with {suffix}")
