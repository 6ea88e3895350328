"""Settling the metric once, from all the points, so that each shard measures as one Index does."""

from typing import Any

import dask.array as da
from distributed import Client
from numpy.typing import NDArray

from nearkin import inputs
from nearkin.distributed.graph import Graph, Sizes, runs
from nearkin.inputs import Names
from nearkin.metrics import Space
from nearkin.survey import CENTRE_ROWS, Survey, centre_of


def shared_options(
    points: da.Array, names: Names | None, shards: Sizes, client: Client | None, given: Any
) -> dict[str, Any]:
    """The metric's options in the order of the columns, with those that the points supply."""
    options = {name: given.get(name) for name in ("w", "V", "VI", "boxsize")}
    space = Space(given["metric"], given["p"], points.shape[1], names, **options)
    options |= space.options

    def checked(rows: Any, first: int) -> NDArray[Any]:
        values = inputs.as_numbers(rows, "points")
        inputs.check_range(values, "points", space.largest_of(values), names, first)
        return values

    def add(survey: Survey, rows: Any, first: int) -> Survey:
        return survey.add(checked(rows, first))

    if name := space.to_estimate:
        survey: Any = Survey(name)
        if client is None:  # In one graph, idle threads would read all the rows ahead of the sums.
            for run in runs(shards):
                survey = add(survey, points[run].compute(scheduler="sync"), run.start)
        else:
            graph, sizes = Graph(), [size for size in points.chunks[0] if size]
            for rows, run in zip(graph.cut(points, sizes), runs(sizes), strict=True):
                survey = graph.call("survey", add, survey, rows, run.start)
            survey = graph.delayed([survey])[0].compute()
        options[name] = survey.estimate()
    if space.name == "mahalanobis":
        options["centre"] = centre_of(checked(points[:CENTRE_ROWS].compute(), 0))
    return options
