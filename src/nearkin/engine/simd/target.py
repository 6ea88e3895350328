"""What the code generator's target can do, which need not be what the host can."""

import re
from typing import Any

import llvmlite.binding as llvm
from numba.core.registry import cpu_target

TARGET: tuple[str, str, str] = cpu_target.target_context.codegen().magic_tuple()
"""The triple, processor name and features that Numba compiles for."""
LLVM_VERSION = llvm.llvm_version_info


_SUMS = """define <64 x i8> @f(<64 x i8> %a, <64 x i8> %b) {
    %sums = add <64 x i8> %a, %b
    ret <64 x i8> %sums
}"""
_DOT_PRODUCT = """define i32 @f(<16 x i8> %a, <16 x i8> %b) {
    %x = sext <16 x i8> %a to <16 x i32>
    %y = sext <16 x i8> %b to <16 x i32>
    %products = mul <16 x i32> %x, %y
    %sum = call i32 @llvm.vector.reduce.add.v16i32(<16 x i32> %products)
    ret i32 %sum
}
declare i32 @llvm.vector.reduce.add.v16i32(<16 x i32>)"""


def _assembly(probe: str) -> str:
    """Compile a probe: a processor's name implies features that no list spells out."""
    triple, name, features = TARGET
    machine = llvm.Target.from_triple(triple).create_target_machine(cpu=name, features=features)
    return str(machine.emit_assembly(llvm.parse_assembly(probe)))


def _widest_integer_register() -> int:
    """Only the addition tells: plain AVX moves wider registers than it can add."""
    letters = re.findall(r"paddb\s.*%(.)mm", _assembly(_SUMS))
    return 64 if "z" in letters else 32 if "y" in letters else 16


REGISTER = _widest_integer_register()
"""Bytes in a vector register: 64 for AVX-512, 32 for AVX2, 16 for the portable path."""

AVX512 = REGISTER == 64
AVX2 = REGISTER == 32
VNNI = {64: "+avx512vnni", 32: "+avxvnni"}.get(REGISTER) in TARGET[2].split(",")
"""Whether one instruction multiplies bytes and adds them to 32-bit sums."""
ARM_DOT = TARGET[0].startswith(("aarch64", "arm64")) and "sdot" in _assembly(_DOT_PRODUCT)
"""The same on Arm, where the two bytes must both be signed or both unsigned."""


def optimise(module: Any, machine: Any) -> None:
    """Kernels spell out their vectors and have short loops, so unrolling only adds branches."""
    options = llvm.create_pipeline_tuning_options(speed_level=3)
    options.loop_vectorization = options.slp_vectorization = options.loop_unrolling = False
    builder = llvm.create_pass_builder(machine, options)
    builder.getModulePassManager().run(module, builder)
