"""Search, classification and regression on data that Dask holds in shards."""

from importlib.util import find_spec

if _missing := [name for name in ("dask", "distributed", "pandas") if find_spec(name) is None]:
    raise ModuleNotFoundError(
        f"nearkin.distributed needs {', '.join(_missing)}; install nearkin with its dask extra, "
        'as in pip install ".[dask]"',
        name=_missing[0],
    )

from nearkin.distributed.index import ShardedIndex
from nearkin.distributed.models import ShardedClassifier, ShardedRegressor

__all__ = ["ShardedClassifier", "ShardedIndex", "ShardedRegressor"]
