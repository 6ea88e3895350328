"""Asking Dask's scheduler to bring searches to the shards, and never the shards to a search."""

from typing import Any

from distributed import SchedulerPlugin

_SHARD = "nearkin_build"


class Anchor(SchedulerPlugin):  # type: ignore[misc]
    """Restricts each task that takes a shard to the worker that has it.

    Left alone, the scheduler copies shards to any idle worker, until each has all the points.
    Annotations cannot say this: an array's optimiser drops them, and they go stale when a shard
    is built again elsewhere.
    """

    name = "nearkin-anchor"
    idempotent = True

    async def start(self, scheduler: Any) -> None:
        self._scheduler = scheduler

    def transition(self, key: Any, start: str, finish: str, *args: Any, **kwargs: Any) -> None:
        if finish not in ("waiting", "processing", "memory"):
            return
        task = self._scheduler.tasks[key]
        if finish == "memory":
            for user in (task.waiters or ()) if task.prefix.name == _SHARD else ():
                _restrict(user)
        elif _restrict(task) or task.prefix.name == _SHARD:
            # Loose while it waits, a task outlives its worker. Strict once sent, it is not stolen.
            task.loose_restrictions = finish == "waiting"


def _restrict(task: Any) -> bool:
    """Restrict a task to the holders of its shards, if it takes any."""
    shards = [each for each in task.dependencies if each.prefix.name == _SHARD]
    if shards:
        task.worker_restrictions = {it.address for each in shards for it in each.who_has or ()}
    return bool(shards)
