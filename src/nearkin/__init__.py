"""Exact k-nearest-neighbour search, classification and regression."""

from importlib import import_module
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from nearkin.index import Index as Index
    from nearkin.index import distance as distance
    from nearkin.loading import load as load

# Each name is imported on first use, so that `import nearkin` loads no heavy library.
_HOMES = {
    "Index": "index",
    "distance": "index",
    "load": "loading",
}
__all__ = list(_HOMES)

if not TYPE_CHECKING:

    def __getattr__(name: str) -> object:
        if name not in _HOMES:
            raise AttributeError(f"module 'nearkin' has no attribute {name!r}")
        globals()[name] = value = getattr(import_module(f"nearkin.{_HOMES[name]}"), name)
        return value

    def __dir__() -> list[str]:
        return sorted({*globals(), *__all__})
