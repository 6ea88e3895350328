"""The instruction sets to test besides the host's own. Run, it prints those that work here.

The code generator is chosen once in a process, by environment variables.
"""

from llvmlite import binding

_AVX2, _AVX512 = {"avx2", "fma", "bmi2"}, {"avx512bw", "avx512dq", "avx512vl"}
# Name: Numba's processor, its added features, and what the host needs to run the result.
# Features must be given even when empty, or Numba keeps the host's.
_TARGETS = {
    "avx2": ("haswell", "", _AVX2),
    "avx2 with vnni": ("haswell", "+avxvnni", {*_AVX2, "avxvnni"}),
    "avx512 without vnni": ("skylake-avx512", "", _AVX2 | _AVX512),
}
_HOST = {*_AVX2, *_AVX512, "avxvnni", "avx512vnni"} & {
    feature for feature, present in binding.get_host_cpu_features().items() if present
}
TARGETS = {
    name: {"NUMBA_CPU_NAME": processor, "NUMBA_CPU_FEATURES": features}
    for name, (processor, features, needs) in _TARGETS.items()
    if needs < _HOST  # A host with no more than it needs already runs this target's code.
}
# Kernels index alike on every target, so bounds checks on one serve for all.
TARGETS["portable"] = {
    "NUMBA_CPU_NAME": "generic",
    "NUMBA_CPU_FEATURES": "",
    "NUMBA_BOUNDSCHECK": "1",
}
VARIANTS = {"avx2 with vnni", "avx512 without vnni"}
"""These differ from another target only in how the scan multiplies bytes."""

if __name__ == "__main__":
    for target in sorted(TARGETS.keys() - VARIANTS):
        print(*map("=".join, TARGETS[target].items()))
