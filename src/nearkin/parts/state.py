"""A snapshot as the plain settings and arrays that files and pickles hold, and back again."""

import math
from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from nearkin import inputs
from nearkin.merge import Ids
from nearkin.metrics import Space
from nearkin.parts.part import as_array, joined
from nearkin.parts.snapshot import Snapshot, fitted

Settings = dict[str, Any]
Arrays = dict[str, NDArray[Any]]

_LAST_ID = 2**62


def state_of(now: Snapshot) -> tuple[Settings, Arrays]:
    """A stale estimate is left out, as it would tell of rows that have been removed."""
    recipe, space = now.recipe, now.recipe.space
    settings = {
        "metric": space.name,
        "p": space.p,
        "columns": recipe.columns,
        "algorithm": recipe.algorithm,
        "split": recipe.split,
        "leaf_size": recipe.leaf_size,
        "n_jobs": recipe.n_jobs,
    }
    arrays = {"points": now.values(), **(recipe.given if now.is_stale else space.options)}
    if space.estimated:
        settings["estimated"] = space.estimated
    if now.next_id > now.size:
        settings["next_id"] = now.next_id
        ids = now.ids()
        if len(ids) and ids[0] != now.next_id - now.size:
            arrays["ids"] = as_array(ids)
    return settings, arrays


def restored(settings: Settings, arrays: Arrays, build: Callable[..., Snapshot]) -> Snapshot:
    """The snapshot with this state, given what checks and builds the arguments of an Index."""
    arguments = settings | arrays
    names, estimated = arguments.pop("columns"), tuple(arguments.pop("estimated", ()))
    points = arguments["points"]
    count, width = points.shape
    next_id = inputs.as_whole(arguments.pop("next_id", count), "next_id", count)
    ids = _checked(arguments.pop("ids", range(next_id - count, next_id)), count, next_id)
    if names is not None and len(names) != width:
        raise ValueError(f"{len(names)} names were given for {width} columns")
    if estimated and estimated != (Space(settings["metric"], 2, width, None).to_estimate,):
        raise ValueError(f"metric {settings['metric']!r} does not estimate {estimated}")

    # A new index needs a row, and an estimate if its rows give none, so both may have stand-ins.
    lacking = [name for name in estimated if name not in arguments]
    arguments |= {name: np.ones(width) if name == "V" else np.eye(width) for name in lacking}
    if next_id and not count:
        arguments["points"] = np.zeros((1, width), points.dtype)
    new = build(**arguments)
    columns = None if names is None else tuple(map(str, names))
    recipe = replace(new.recipe, columns=columns)
    if estimated:
        recipe.space.estimated, recipe.space.rows_fitted = estimated, math.inf
    now = fitted(recipe, new.dtype, new.parts[0].rows.built(), ids, next_id)
    if not count:
        return replace(now, parts=(), is_stale=now.last_fitted >= 0)
    return replace(now, is_stale=bool(lacking))


def _checked(ids: Ids, count: int, next_id: int) -> Ids:
    if next_id > _LAST_ID:
        raise ValueError(f"next_id is {next_id}, but can be at most {_LAST_ID}")
    if isinstance(ids, range):
        return ids
    if ids.dtype.kind != "i" or ids.shape != (count,):
        raise ValueError(f"expected {count} whole numbers as ids, not {ids.shape} of {ids.dtype}")
    if count and (ids[0] < 0 or ids[-1] >= next_id or (ids[1:] <= ids[:-1]).any()):
        raise ValueError(f"the ids must rise, from 0 or more to less than {next_id}")
    return joined([ids])
