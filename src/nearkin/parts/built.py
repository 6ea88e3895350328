"""Rows that are ready for the engine, and the recipe by which an index builds them."""

from dataclasses import dataclass, replace
from typing import Any

from numpy.typing import NDArray

from nearkin import stored
from nearkin.engine.grow import TUNED
from nearkin.engine.layout import choose_layout
from nearkin.engine.plan import Planner
from nearkin.engine.threads import Crew
from nearkin.inputs import Names
from nearkin.metrics import Space

FEW_COLUMNS = 8
"""Up to here, a tree is the best form for a later part, as earlier ones give it tight bounds."""


@dataclass(slots=True, eq=False)
class Recipe:
    """All that defines an index, apart from its rows."""

    space: Space
    width: int
    columns: Names | None
    algorithm: str
    split: str
    leaf_size: int | None
    n_jobs: int | None

    @property
    def given(self) -> dict[str, NDArray[Any]]:
        options = self.space.options
        return {name: options[name] for name in options if name not in self.space.estimated}

    @property
    def is_textbook(self) -> bool:
        return self.split != "auto" or self.leaf_size == 1

    def unfitted(self) -> "Recipe":
        space = Space(self.space.name, self.space.p, self.width, None, **self.given)
        return replace(self, space=space)


class Built:
    """Rows that never change, numbered from 0.

    With `fit`, the recipe's space is fitted to them. They may be kept if they are `spare`.
    """

    def __init__(
        self, points: NDArray[Any], recipe: Recipe, *, fit: bool = False, spare: bool = False
    ) -> None:
        space, crew = recipe.space, Crew(recipe.n_jobs)
        layout = choose_layout(recipe.algorithm, recipe.split, recipe.leaf_size, points.shape)
        # A tree copies the points as it arranges them, so a plain metric needs no copy before that.
        is_arranged = layout.algorithm == "kd_tree" and layout.is_built_at_once(points.shape)
        copy = not spare and not (is_arranged and space.is_plain)
        values, ordinary = stored.checked(points, space, recipe.columns, copy, crew)
        if fit:
            space.fit(values)
        store = stored.as_store(values, space, crew)
        self._unmapped = values if store.values is not values or space.has_frames else None
        self.planner = Planner(store, stored.metric_for(store, space, ordinary), layout, crew)
        self.is_quick_tree = (
            layout.algorithm == "kd_tree" and layout.rule == TUNED and recipe.width <= FEW_COLUMNS
        )
        """Whether the rows will stay in a tree whose boxes rule most of them out."""

    def built(self) -> "Built":
        return self

    def arrays(self) -> list[NDArray[Any]]:
        return self.planner.arrays() + ([] if self._unmapped is None else [self._unmapped])

    def values(self) -> NDArray[Any]:
        """The points in their stored type, as a view that cannot be written to."""
        values = (self.planner.by_row().values if self._unmapped is None else self._unmapped).view()
        values.flags.writeable = False
        return values

    def some_values(self, rows: NDArray[Any]) -> NDArray[Any]:
        if self._unmapped is None:
            return self.planner.some_rows(rows).values
        return self._unmapped.take(rows, axis=0)
