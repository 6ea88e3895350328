"""The machine under test: its threads, its libraries' settings, and where its files are kept."""

import compileall
import os
import platform
import re
from importlib import metadata
from pathlib import Path

from llvmlite.binding import get_host_cpu_features
from platformdirs import user_cache_path

import nearkin

CACHE = user_cache_path("nearkin-benchmarks")
THREADS = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
LIBRARIES = (
    "numba numpy scipy scikit-learn scikit-learn-intelex faiss-cpu pykdtree flannrust".split()  # noqa: SIM905
)


def prepare(*, avx2: bool = False) -> None:
    """Give every library all the cores and its best kernels. Call it before NumPy is imported."""
    # pip has done this for the peers. A checkout may lack it, and each new process would pay.
    compileall.compile_dir(Path(nearkin.__file__).parent, quiet=1)
    for name in ("OPENBLAS_L2_SIZE", "OPENBLAS_CORETYPE", "OPENBLAS_NUM_THREADS"):
        os.environ.pop(name, None)
    os.environ["OMP_NUM_THREADS"] = str(THREADS)
    # The OpenBLAS inside faiss falls back to a slow kernel on processors newer than itself.
    features = get_host_cpu_features()
    if features.get("avx512vl") and not avx2:
        os.environ["OPENBLAS_CORETYPE"] = "SkylakeX"
    elif features.get("avx2"):
        os.environ["OPENBLAS_CORETYPE"] = "Haswell"
    if avx2:
        os.environ.update(
            NUMBA_CPU_NAME="haswell",
            NUMBA_CPU_FEATURES="",
            FAISS_SIMD_LEVEL="AVX2",
            MKL_ENABLE_INSTRUCTIONS="AVX2",
        )


def describe() -> str:
    """The hardware and the versions, as a sentence for the benchmark page."""
    info = Path("/proc/cpuinfo")
    model = re.search(r"model name\s*: (.*)", info.read_text()) if info.exists() else None
    features = get_host_cpu_features()
    vectors = [name for name in ("avx2", "avx512f", "avx512vnni", "dotprod") if features.get(name)]
    installed = {package.name.replace("_", "-"): package for package in metadata.distributions()}
    versions = [f"{name} {installed[name].version}" for name in LIBRARIES if name in installed]
    return (
        f"{model[1] if model else platform.machine()} ({', '.join(vectors)}), {THREADS} threads, "
        f"{platform.system()}, Python {platform.python_version()}; {', '.join(versions)}"
    )
