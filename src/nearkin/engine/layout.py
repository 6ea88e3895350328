"""What the options and the shape of the points settle before any query."""

from typing import Any, NamedTuple

from nearkin.engine.direct import MOST_ROWS, MOST_VALUES
from nearkin.engine.grow import CYCLE, TUNED, VARIANCE

_ALWAYS_TREE = 6
_ALWAYS_SCAN = 48
"""Outside these column counts one structure is never far behind, so nothing is weighed."""

_RULES = {"auto": TUNED, "cycle": CYCLE, "variance": VARIANCE}


class Layout(NamedTuple):
    algorithm: str
    """What to build: "kd_tree", "brute", or "auto" if the work is to decide."""
    rule: int
    leaf_size: int | None
    tree_allowed: bool
    direct_allowed: bool

    def suits_direct(self, shape: tuple[int, ...]) -> bool:
        """Whether a direct search, which builds nothing, may serve instead."""
        return self.direct_allowed and shape[0] <= MOST_ROWS and shape[0] * shape[1] <= MOST_VALUES

    def is_built_at_once(self, shape: tuple[int, ...]) -> bool:
        """A scan that was not asked for can wait: a masked search may never need it."""
        is_due = self.algorithm == "kd_tree" or not self.tree_allowed
        return is_due and not self.suits_direct(shape)


_USUAL = [Layout(algorithm, TUNED, None, True, True) for algorithm in ("kd_tree", "auto", "brute")]


def choose_layout(algorithm: str, split: str, leaf_size: int | None, shape: Any) -> Layout:
    rows, width = shape
    usual: Layout = _USUAL[(width > _ALWAYS_TREE) + (width > _ALWAYS_SCAN)]
    if algorithm == split == "auto" and leaf_size is None:
        return usual
    if algorithm not in ("auto", "kd_tree", "brute"):
        raise ValueError(f"algorithm must be 'auto', 'kd_tree' or 'brute', not {algorithm!r}")
    if split not in tuple(_RULES):
        raise ValueError(f"split must be 'auto', 'cycle' or 'variance', not {split!r}")
    if algorithm == "brute" and split != "auto":
        raise ValueError(f"split={split!r} shapes a kd-tree, so algorithm cannot be 'brute'")
    tree_allowed = algorithm != "brute"
    rule = VARIANCE if split == "auto" and leaf_size == 1 else _RULES[split]
    direct_allowed = algorithm != "kd_tree" and rule == TUNED
    if algorithm == "auto":
        algorithm = usual.algorithm if rule == TUNED else "kd_tree"
    leaf_size = min(leaf_size, rows) if leaf_size else None if rule == TUNED else 1
    return Layout(algorithm, rule, leaf_size, tree_allowed, direct_allowed)
