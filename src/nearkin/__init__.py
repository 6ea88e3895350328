"""Exact k-nearest-neighbour search, classification and regression."""

from importlib import import_module
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from nearkin.estimators.classifiers import KNeighborsClassifier as KNeighborsClassifier
    from nearkin.estimators.classifiers import (
        RadiusNeighborsClassifier as RadiusNeighborsClassifier,
    )
    from nearkin.estimators.regressors import KNeighborsRegressor as KNeighborsRegressor
    from nearkin.estimators.regressors import RadiusNeighborsRegressor as RadiusNeighborsRegressor
    from nearkin.estimators.tuned import KNeighborsClassifierCV as KNeighborsClassifierCV
    from nearkin.estimators.tuned import KNeighborsRegressorCV as KNeighborsRegressorCV
    from nearkin.estimators.unsupervised import KNeighborsTransformer as KNeighborsTransformer
    from nearkin.estimators.unsupervised import LocalOutlierFactor as LocalOutlierFactor
    from nearkin.estimators.unsupervised import NearestNeighbors as NearestNeighbors
    from nearkin.estimators.unsupervised import (
        RadiusNeighborsTransformer as RadiusNeighborsTransformer,
    )
    from nearkin.estimators.unsupervised import kneighbors_graph as kneighbors_graph
    from nearkin.estimators.unsupervised import radius_neighbors_graph as radius_neighbors_graph
    from nearkin.index import Index as Index
    from nearkin.loading import load as load
    from nearkin.pair import distance as distance
    from nearkin.results import Hits as Hits
    from nearkin.results import Neighbors as Neighbors
    from nearkin.tables.evaluation import evaluate as evaluate
    from nearkin.tables.joining import search as search
    from nearkin.tables.messages import TableWarning as TableWarning
    from nearkin.tables.model import Model as Model
    from nearkin.tables.model import fit as fit
    from nearkin.views.plots import plot_classes as plot_classes
    from nearkin.views.plots import plot_scores as plot_scores
    from nearkin.views.plots import plot_tree as plot_tree

# Each name is imported on first use, so that `import nearkin` loads no heavy library.
_HOMES = {
    "Index": "index",
    "distance": "pair",
    "Hits": "results",
    "Neighbors": "results",
    "load": "loading",
    "KNeighborsClassifier": "estimators.classifiers",
    "RadiusNeighborsClassifier": "estimators.classifiers",
    "KNeighborsRegressor": "estimators.regressors",
    "RadiusNeighborsRegressor": "estimators.regressors",
    "KNeighborsTransformer": "estimators.unsupervised",
    "LocalOutlierFactor": "estimators.unsupervised",
    "NearestNeighbors": "estimators.unsupervised",
    "RadiusNeighborsTransformer": "estimators.unsupervised",
    "kneighbors_graph": "estimators.unsupervised",
    "radius_neighbors_graph": "estimators.unsupervised",
    "KNeighborsClassifierCV": "estimators.tuned",
    "KNeighborsRegressorCV": "estimators.tuned",
    "Model": "tables.model",
    "TableWarning": "tables.messages",
    "evaluate": "tables.evaluation",
    "fit": "tables.model",
    "plot_classes": "views.plots",
    "plot_scores": "views.plots",
    "plot_tree": "views.plots",
    "search": "tables.joining",
}
__all__ = list(_HOMES)

if not TYPE_CHECKING:

    def __getattr__(name: str) -> object:
        if name in ("distributed", "spatial"):
            return import_module(f"nearkin.{name}")
        if name not in _HOMES:
            raise AttributeError(f"module 'nearkin' has no attribute {name!r}")
        globals()[name] = value = getattr(import_module(f"nearkin.{_HOMES[name]}"), name)
        return value

    def __dir__() -> list[str]:
        return sorted({*globals(), *__all__})
