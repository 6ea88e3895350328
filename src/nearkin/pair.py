"""The distance between one pair of points."""

from numpy.typing import ArrayLike

from nearkin import inputs
from nearkin.engine.distance import between
from nearkin.metrics import Space


def distance(
    a: ArrayLike,
    b: ArrayLike,
    metric: str = "minkowski",
    p: float = 2,
    *,
    w: ArrayLike | None = None,
    V: ArrayLike | None = None,
    VI: ArrayLike | None = None,
    boxsize: ArrayLike | None = None,
) -> float:
    """The distance between two points, as an `Index` with the same options reports it.

    >>> distance((1, 1), (4, 4), p=1)
    6.0
    """
    pair = inputs.as_pair(a, b)
    space = Space(
        metric, p, pair.shape[1], inputs.column_names(a), w=w, V=V, VI=VI, boxsize=boxsize
    )
    if needed := space.to_estimate:
        raise ValueError(f"metric {space.name!r} needs {needed}: two points give no estimate")
    inputs.check_range(pair, "the pair (a, b)", space.largest_of(pair), None)
    space.fit(pair)
    pair = space.embed(pair, "the pair (a, b)")
    return float(between(space.metric(pair), pair[0], pair[1]))
