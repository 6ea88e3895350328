"""The instruction sets to test besides the host's own. Run, it prints those that work here.

The code generator is chosen once in a process, by environment variables.
"""

from llvmlite import binding

# Name: Numba's processor, its added features, and what the host needs to run the result.
# Features must be given even when empty, or Numba keeps the host's.
_TARGETS = {
    "avx2": ("haswell", "", ["avx2", "fma", "bmi2"]),
    "portable": ("generic", "", []),
    "avx2 with vnni": ("haswell", "+avxvnni", ["avx2", "fma", "bmi2", "avxvnni"]),
    "avx512 without vnni": ("skylake-avx512", "", ["avx512bw", "avx512dq", "avx512vl"]),
}
TARGETS = {
    name: {"NUMBA_CPU_NAME": processor, "NUMBA_CPU_FEATURES": features}
    for name, (processor, features, needs) in _TARGETS.items()
    if all(map(binding.get_host_cpu_features().get, needs))
}
VARIANTS = {"avx2 with vnni", "avx512 without vnni"}
"""These differ from another target only in how the scan multiplies bytes."""

if __name__ == "__main__":
    for target in sorted(TARGETS.keys() - VARIANTS):
        # Kernels index alike on every target, so one run with bounds checks serves for all.
        checks = {"NUMBA_BOUNDSCHECK": "1"} if target == "portable" else {}
        print(*map("=".join, (TARGETS[target] | checks).items()))
