"""A snapshot as the plain settings and arrays that files and pickles hold, and back again."""

import math
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from nearkin import inputs
from nearkin.merge import Ids
from nearkin.metrics import Space
from nearkin.parts.part import as_array, joined
from nearkin.parts.snapshot import Snapshot, fitted

type Settings = dict[str, Any]
type Arrays = dict[str, NDArray[Any]]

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


def arguments_in(settings: Settings, arrays: Arrays) -> dict[str, Any]:
    """The arguments for a new Index of these rows, which `restored` then completes.

    A new index needs a row, and an estimate if its rows give none, so both may have stand-ins.
    """
    arguments = settings | arrays
    for name in "columns", "estimated", "next_id", "ids":
        arguments.pop(name, None)
    count, width = (points := arrays["points"]).shape
    if "next_id" in settings and not count:
        arguments["points"] = np.zeros((1, width), points.dtype)
    for name in _lacking(settings, arrays):
        arguments[name] = np.ones(width) if name == "V" else np.eye(width)
    return arguments


def restored(new: Snapshot, settings: Settings, arrays: Arrays) -> Snapshot:
    """The snapshot of that new index, with the rest of the state checked and put back."""
    (count, width), space = arrays["points"].shape, new.recipe.space
    next_id = inputs.as_whole(settings.get("next_id", count), "next_id", max(count, 1))
    ids = _checked(arrays.get("ids", range(next_id - count, next_id)), count, next_id)
    if (names := settings["columns"]) is not None and len(names) != width:
        raise ValueError(f"{len(names)} names were given for {width} columns")
    if estimated := tuple(settings.get("estimated", ())):
        if list(estimated) != [Space(space.name, space.p, width, None).to_estimate]:
            raise ValueError(f"metric {space.name!r} does not estimate {estimated}")
        space.estimated, space.rows_fitted = estimated, math.inf
    recipe = replace(new.recipe, columns=None if names is None else tuple(map(str, names)))
    now = fitted(recipe, new.dtype, new.parts[0].rows.built(), ids, next_id)
    if not count:
        return replace(now, parts=(), is_stale=now.last_fitted >= 0)
    return replace(now, is_stale=bool(_lacking(settings, arrays)))


def _lacking(settings: Settings, arrays: Arrays) -> list[str]:
    return [name for name in settings.get("estimated", ()) if name not in arrays]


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
