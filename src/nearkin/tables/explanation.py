"""Why a row got its prediction: who voted, how, and which columns made them near."""

from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np

from nearkin.tables.cells import Floats


class Neighbor(NamedTuple):
    """A training row with a vote."""

    name: str
    distance: float
    share: float
    """Its part of the whole vote."""
    answer: Any
    values: dict[str, str]


class Vote(NamedTuple):
    """The result for one class. The votes of all classes add up to k."""

    label: Any
    votes: float
    share: float


class Closeness(NamedTuple):
    """What one column does to make the neighbours near."""

    column: str
    share: float
    """Its part of the distance that the neighbours save, against rows picked at random."""


@dataclass(frozen=True)
class Explanation:
    """One prediction, taken apart. A row with no usable value has no neighbours."""

    name: str
    values: dict[str, str]
    target: str
    prediction: Any = None
    confidence: float | None = None
    spread: float | None = None
    neighbors: list[Neighbor] = field(default_factory=list)
    tally: list[Vote] = field(default_factory=list)
    columns: list[Closeness] = field(default_factory=list)

    def as_dict(self) -> dict[str, Any]:
        """Give plain values, ready for JSON."""
        return {
            name: [item._asdict() for item in value] if isinstance(value, list) else value
            for name, value in vars(self).items()
        }


def closeness(names: list[str], near: Floats, anywhere: Floats) -> list[Closeness]:
    """Compare the neighbours' gaps with those of any rows. The most telling column comes first."""
    saved = np.maximum(anywhere - near, 0)
    shares = saved / (saved.sum() or 1.0)
    return [Closeness(names[at], float(shares[at])) for at in np.argsort(-saved, kind="stable")]
