"""Through the scikit-learn estimators, with their checks of the input and their votes."""

from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import numpy as np

import nearkin
from benchmarks import data, machine, peers
from benchmarks.data import Array, draw, normal, uniform
from benchmarks.harness import Contest, Entrant, Row

CHECKED = 12  # Predictions held to the definition of the vote.
TREE_COLUMNS = 20  # No row lies near this, where a tree and brute force would be close.


def labels_for(points: Array, classes: int) -> Array:
    """Bands along the first column, blurred so that neighbours disagree."""
    blurred = points[:, 0] + np.random.default_rng(0).normal(0, points[:, 0].std(), len(points))
    return blurred.argsort().argsort() * classes // len(points)


def agrees(points: Array, y: Array, queries: Array, settings: Any, found: Array) -> bool:
    from tests.learn import ballot
    from tests.oracle import Oracle

    vote = ballot.regress if y.dtype.kind == "f" else ballot.classify
    oracle = Oracle(points, "minkowski", 2)
    for row in np.linspace(0, len(found) - 1, CHECKED, dtype=int):
        distances = np.asarray(oracle.distances(queries[row]), float)
        if not np.isclose(found[row], vote(distances, y, *settings)[0], rtol=1e-9):
            return False
    return True


def rivals(name: str, columns: int) -> Iterator[tuple[str, Callable[..., Any]]]:
    from sklearn import neighbors

    libraries = {"scikit-learn": neighbors}
    if peers.has_intelex():
        import sklearnex.neighbors

        libraries["intelex"] = sklearnex.neighbors
    for library, module in libraries.items():
        algorithm = "brute" if columns > TREE_COLUMNS else "kd_tree"
        kind = partial(getattr(module, name), algorithm=algorithm, n_jobs=machine.THREADS)
        yield f"{library}, {algorithm}", kind


def fit_and_predict(
    rows: Callable[[], tuple[Array, Array]], classes: int | None, weights: str = "uniform"
) -> Contest:
    """Without classes, a regression."""
    points, queries = rows()
    y = points.sum(axis=1, dtype=float) if classes is None else labels_for(points, classes)
    name = "KNeighborsRegressor" if classes is None else "KNeighborsClassifier"

    def entrant(title: str, kind: Callable[..., Any], **check: Any) -> Entrant:
        def run(*_: Any) -> Any:
            return kind(10, weights=weights).fit(points, y).predict(queries)

        return Entrant(title, run, **check)

    check = partial(agrees, points, y, queries, (10, weights))
    return Contest(
        entrant("nearkin", getattr(nearkin, name), check=check),
        lambda: [entrant(*rival) for rival in rivals(name, points.shape[1])],
    )


def one_row() -> Contest:
    from sklearn import neighbors

    points, queries = draw(normal, 10_000, 4, 300)
    y = labels_for(points, 3)

    def entrant(title: str, library: Any, **check: Any) -> Entrant:
        model = library.KNeighborsClassifier().fit(points, y)
        return Entrant(title, lambda *_: [model.predict(q[None])[0] for q in queries], **check)

    ours = entrant("nearkin", nearkin, check=partial(agrees, points, y, queries, (5,)))
    return Contest(ours, lambda: [entrant("scikit-learn", neighbors)])


def tuning() -> Contest:
    from sklearn import datasets, model_selection, neighbors

    X, y = datasets.load_digits(return_X_y=True)
    grid: Any = {"n_neighbors": range(1, 51), "weights": ["uniform", "distance"]}

    def is_its_score(model: Any) -> bool:
        from scipy.spatial.distance import cdist

        from tests.learn import ballot

        k, weights = model.best_params_["n_neighbors"], model.best_params_["weights"]
        right = [
            ballot.classify(np.delete(distances, row), np.delete(y, row), k, weights)[0] == y[row]
            for row, distances in enumerate(cdist(X, X))
        ]
        return bool(np.mean(right) == model.best_score_)

    def search(*_: Any) -> Any:
        return model_selection.GridSearchCV(neighbors.KNeighborsClassifier(), grid).fit(X, y)

    def ours(*_: Any) -> Any:
        return nearkin.KNeighborsClassifierCV(**grid).fit(X, y)

    return Contest(
        Entrant("nearkin", ours, check=is_its_score),
        lambda: [Entrant("scikit-learn, GridSearchCV of 5 folds", search)],
    )


def identical() -> Contest:
    """The peer is Nearkin itself, on distinct rows."""
    points, queries = few_columns()
    y, copies = labels_for(points, 2), points[np.random.default_rng(0).integers(100, size=10**6)]

    def run(rows: Array, *_: Any) -> Any:
        return nearkin.KNeighborsClassifier(10).fit(rows, y).predict(queries)

    return Contest(
        Entrant("nearkin", partial(run, copies), check=partial(agrees, copies, y, queries, (10,))),
        lambda: [Entrant("Nearkin, on distinct rows", partial(run, points))],
    )


def streaming() -> Contest:
    """The peer is Nearkin itself, with a hundredth of the rows."""
    points, new = draw(uniform, 10**6, 3, 5000)
    y = labels_for(np.concatenate([points, new]), 3)

    def entrant(title: str, rows: int) -> Entrant:
        def run(*_: Any) -> Any:
            model = nearkin.KNeighborsClassifier().fit(points[:rows], y[:rows])
            return [model.partial_fit(x, label).predict(x) for x, label in steps]

        return Entrant(title, run)

    steps = list(zip(new[:, None], y[len(points) :, None], strict=True))
    return Contest(entrant("nearkin", 10**6), lambda: [entrant("Nearkin, on 10k rows", 10**4)])


few_columns = partial(draw, uniform, 10**6, 3, 200_000)
many_columns = partial(draw, normal, 50_000, 128, 4000, np.float32)


def flights() -> tuple[Array, Array]:
    return data.split(data.flights(), 297_000, 30_000)


FEW, MANY = "uniform, 1M x 3; 200k queries", "normal, 50k x 128, float32; 4k queries"
ROWS = [
    Row(
        "classify-3",
        f"fit and predict, k=10: {FEW}; 2 classes",
        partial(fit_and_predict, few_columns, 2),
    ),
    Row(
        "classify-3-2000",
        "the same; 2,000 classes, distance weights",
        partial(fit_and_predict, few_columns, 2000, "distance"),
    ),
    Row("classify-128", f"{MANY}; 2 classes", partial(fit_and_predict, many_columns, 2)),
    Row(
        "classify-128-2000",
        "the same; 2,000 classes, distance weights",
        partial(fit_and_predict, many_columns, 2000, "distance"),
    ),
    Row(
        "regress-flights",
        "flights, 297k x 8; 30k queries; regression",
        partial(fit_and_predict, flights, None),
    ),
    Row("classify-identical", f"{FEW}; only 100 distinct points", identical, target=1),
    Row("predict-one", "normal, 10k x 4; 300 calls of predict on one row", one_row, target=15),
    Row(
        "partial-fit",
        "uniform, 1M x 3; fit, then 5k calls of partial_fit and predict on one row",
        streaming,
        target=0.5,
    ),
    Row("tune-digits", "digits; k from 1 to 50, two weightings", tuning, target=50),
]
