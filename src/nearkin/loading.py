"""Open a saved file as the object that wrote it."""

from typing import TYPE_CHECKING

import nearkin
from nearkin import storage

if TYPE_CHECKING:
    from nearkin.index import Index
    from nearkin.tables.model import Model


def load(path: storage.StrPath) -> "Index | Model":
    """Load an Index or a Model from a file that its ``save`` wrote.

    The file holds only data, and none of it is run. One that is cut short, altered or in a newer
    format raises ValueError.
    """
    kind, settings, arrays = storage.read(path)
    owner: type[Index | Model]
    # These names are imported on first use, so loading an index never pays for table libraries.
    if kind == "index":
        owner = nearkin.Index
    elif kind == "model":
        owner = nearkin.Model
    else:
        raise ValueError(
            f"{str(path)!r} holds the unknown kind {kind!r}, where 'index' or 'model' was "
            "expected: upgrade nearkin"
        )
    try:
        return owner.from_state(settings, arrays)
    except (AttributeError, LookupError, TypeError, ValueError) as error:
        raise storage.damaged(path, f"it does not describe a valid {kind} ({error})") from error
