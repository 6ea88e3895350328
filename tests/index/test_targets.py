"""The same bits from every instruction set, and kernels that compile for Arm."""

import hashlib
import json
import os

import numpy as np
import pytest
from llvmlite import binding

import nearkin
from nearkin.engine.jit import kernel
from nearkin.engine.simd.lanes import fold_sum
from nearkin.engine.simd.memory import load
from nearkin.engine.simd.target import REGISTER, TARGET
from tests.index import hard_data as data
from tests.index.programs import run
from tests.index.promise import PATHS, flat
from tests.index.targets import TARGETS, VARIANTS

SEARCHES = [
    *[(path, options) for path in PATHS for options in [{}, {"w": [0.3] * 37}]],
    ("brute", {"p": 1}),
    ("kd_tree", {"p": 2.5}),
]
FINGERPRINTS = """
import json, sys
from tests.index.test_targets import fingerprints
print(json.dumps(fingerprints(json.loads(sys.argv[1]))))
"""


def fingerprints(searches):
    """A hash of the answers to each search on each of a few data sets."""
    hashes = {}
    for kind in [data.normal, data.tenths, data.black_and_white, data.tiny_and_huge]:
        points, queries = data.make(kind, data.SHAPES["wide"])
        for path, options in searches:
            index = nearkin.Index(points, algorithm=path, **options)
            answer = index.query(queries, k=20)
            hits = index.query_radius(queries, answer.distances[:, -1])
            whole = b"".join(part.tobytes() for part in (*answer, *flat(hits)))
            hashes[f"{kind.__name__} {path} {list(options)}"] = hashlib.sha256(whole).hexdigest()
    return hashes


@pytest.mark.parametrize("target", TARGETS)
def test_another_instruction_set_gives_the_same_bits(target):
    searches = [("brute", {})] if target in VARIANTS else SEARCHES
    theirs = run(FINGERPRINTS, json.dumps(searches), **TARGETS[target])
    assert json.loads(theirs) == fingerprints(searches)


@pytest.mark.skipif(not TARGET[0].startswith("x86"), reason="these are x86 processors")
@pytest.mark.parametrize(("processor", "width"), [("sandybridge", "16"), ("knl", "32")])
def test_wide_registers_count_only_if_they_can_add_bytes(processor, width):
    program = "from nearkin.engine.simd.target import REGISTER; print(REGISTER)"
    assert run(program, NUMBA_CPU_NAME=processor, NUMBA_CPU_FEATURES="") == width


@pytest.fixture
def arm():
    binding.initialize_all_targets()
    try:
        binding.Target.from_triple("aarch64-unknown-linux-gnu")
    except RuntimeError:
        pytest.skip("this build of llvmlite cannot generate Arm code")


def test_the_portable_kernels_compile_for_arm(arm):
    # An instruction that Arm lacks ends the process in the code generator.
    program = """
import gc, re
from llvmlite import binding
from nearkin.engine.jit import kernel
from tests.index.test_targets import SEARCHES, fingerprints

fingerprints(SEARCHES)
binding.initialize_all_targets()
binding.initialize_all_asmprinters()
arm = binding.Target.from_triple("aarch64-unknown-linux-gnu").create_target_machine(opt=1)
for entry in [each for each in gc.get_objects() if isinstance(each, kernel)]:
    for compiled in entry._compiled.values():
        source = str(compiled.library._get_module_for_linking())
        assert "llvm.x86" not in source
        module = binding.parse_assembly(re.sub(r"(?m)^target .*", "", source))
        print(bool(re.search(r"\\bx30\\b", arm.emit_assembly(module))))
"""
    has_arm_registers = run(program, **TARGETS["portable"]).split()
    assert len(has_arm_registers) >= 4
    assert set(has_arm_registers) == {"True"}


@pytest.mark.every_target
def test_the_settings_of_this_run_reach_the_kernels():
    """Otherwise a run for another target, or with bounds checks, would prove nothing."""
    if processor := os.environ.get("NUMBA_CPU_NAME"):
        assert {"generic": 16, "haswell": 32}.get(processor, REGISTER) == REGISTER

    @kernel
    def read(values, first, other):
        return fold_sum(load(values, first, 8)) + values[other]

    assert read(np.ones(8), 0, 7) == 9
    if os.environ.get("NUMBA_BOUNDSCHECK") == "1":
        for first, other in [(1, 7), (0, 8), (0, -1)]:
            with pytest.raises(IndexError):
                read(np.ones(8), first, other)


@pytest.mark.parametrize(
    ("processor", "expected"),
    [("neoverse-n1", "sdot udot"), ("apple-m1", "sdot udot"), ("cortex-a53", "")],
)
def test_the_tiles_use_the_dot_products_of_an_arm_that_has_them(processor, expected, arm):
    program = """
import re, sys
import numba
from llvmlite import binding
from numba.core.registry import cpu_target

binding.initialize_all_targets()
binding.initialize_all_asmprinters()
arm = "aarch64-unknown-linux-gnu", sys.argv[1], ""
cpu_target.target_context.codegen().magic_tuple = lambda: arm
from nearkin.engine.compiler import compile_function
from nearkin.engine.simd import tile

def both(rows, queries, starts, sums, chosen):
    tile.sum_products(rows, 0, queries, starts, chosen, 6, sums[0])
    tile.sum_minima(rows, 0, queries, starts, chosen, 6, sums[1])

kinds = numba.int32[:, :, ::1], *[numba.int32[:, ::1]] * 3, numba.int64[::1]
with numba.core.compiler_lock.global_compiler_lock:
    source = str(compile_function(both, kinds, whole=False).library._get_module_for_linking())
machine = binding.Target.from_triple(arm[0]).create_target_machine(cpu=arm[1], opt=1)
assembly = machine.emit_assembly(binding.parse_assembly(re.sub(r"(?m)^target .*", "", source)))
print(*sorted(set(re.findall(r"\\b[su]dot\\b", assembly))))
"""
    assert run(program, processor) == expected
