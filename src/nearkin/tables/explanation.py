"""Why a row got its prediction: who voted, how, and which columns made them near."""

from dataclasses import dataclass, field
from typing import Any, NamedTuple

from nearkin.tables.messages import counted, figure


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
    """The most telling column comes first."""
    trend: float = 0.0
    """How much of the columns' shares comes by way of a tuned model's trend."""
    weights: str = "uniform"

    def __str__(self) -> str:
        near = [
            f"  {n.name}: {n.answer}, at {figure(n.distance)}, with {n.share:.0%} of the vote"
            for n in self.neighbors
        ]
        return "\n".join([self.verdict(), *near, *self.reasons()])

    def verdict(self) -> str:
        """Say the prediction and how it was carried."""
        start = f"{self.name}: {self.target}"
        if not self.neighbors:
            return f"{start} has no prediction, because the row has no usable value"
        voters = [neighbor for neighbor in self.neighbors if neighbor.share]
        alike = "neighbour" if any(voter.distance for voter in voters) else "identical row"
        who = counted(len(voters), alike)
        equal = self.weights == "uniform"
        who += "" if equal or len({v.share for v in voters}) == 1 else ", the nearer counting more"
        if self.spread is not None:
            mean, spread = figure(self.prediction), figure(self.spread)
            return f"{start} is {mean}, the mean of {who}, with a spread of {spread}"
        tally = ", ".join(f"{vote.label} {vote.share:.0%}" for vote in self.tally)
        if not equal:
            return f"{start} is {self.prediction}, by the vote of {who} ({tally})"
        first, *rest = (f"{round(vote.votes, 2):g}" for vote in self.tally)
        votes = f"{first} {'vote' if first == '1' else 'votes'} to {' to '.join(rest) or 0}"
        return f"{start} is {self.prediction}, by {votes} ({tally})"

    def reasons(self) -> list[str]:
        """Say which columns make the neighbours near."""
        if not self.neighbors:
            return []
        parts = [f"{c.column} {c.share:.0%}" for c in self.columns[:6] if c.share >= 0.005]
        if not parts:
            return ["no column brings these neighbours nearer than any other rows"]
        lines = [f"what makes them near: {', '.join(parts)}"]
        if self.trend >= 0.005:
            lines.append(
                f"{self.trend:.0%} of that is a similar trend, a sum of columns fitted to "
                f"{self.target}, in which one column can make up for another"
            )
        return lines

    def as_dict(self) -> dict[str, Any]:
        """Give plain values, ready for JSON."""
        return {
            name: [item._asdict() for item in value] if isinstance(value, list) else value
            for name, value in vars(self).items()
        }
