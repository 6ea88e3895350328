"""The large scans against the processor's limit for 8-bit multiply-adds. The aim is 70%."""

import ctypes
from concurrent.futures import ThreadPoolExecutor
from typing import NamedTuple

import llvmlite.binding as llvm

from benchmarks import harness, report, rows
from benchmarks.harness import Entrant, duration
from benchmarks.machine import THREADS

SCANS = ["normal-128", "minilm", "fashion"]
SUMS = 12  # Independent sums, enough to hide the latency of each.
ROUNDS = 20_000_000
TURNS = 8  # A shared machine's speed drifts, so the loop and the scans take turns.


class Instruction(NamedTuple):
    name: str
    width: int
    """Bytes in a register, which is how many multiply-adds one step does."""
    step: str
    """Adds the products of the bytes of $2 and $3 to the sums in $0; $1 is spare."""
    register: str = "x"


PAIRS = "vpmaddubsw $2, $3, $1; vpaddw $1, $0, $0"
# The best first, each under the feature that it needs.
INSTRUCTIONS = {
    "avx512vnni": Instruction("vpdpbusd", 64, "vpdpbusd $2, $3, $0", "v"),
    "avx512bw": Instruction("vpmaddubsw and vpaddw", 64, PAIRS, "v"),
    "avxvnni": Instruction("vpdpbusd", 32, "$(vex$) vpdpbusd $2, $3, $0"),
    "avx2": Instruction("vpmaddubsw and vpaddw", 32, PAIRS),
    "dotprod": Instruction("sdot", 16, "sdot $0.4s, $2.16b, $3.16b", "w"),
}


def loop(instruction: Instruction) -> str:
    """LLVM IR for `spin`, which does ROUNDS steps on each sum and touches no memory."""
    _, width, step, register = instruction
    vector = f"<{width // 4} x i32>"
    words = ", ".join(f"i32 {0x1E3779B9 * (lane + 1) % 2**31}" for lane in range(width // 4))
    operands = f"{vector} <{words}>"  # Zeros would draw less power, and may run at a higher clock.
    pair, constraints = f"{{{vector}, {vector}}}", f"={register},=&{register}" + f",{register}" * 2
    starts = (f"%s{i} = phi {vector} [<{words}>, %entry], [%t{i}, %loop]" for i in range(SUMS))
    steps = (
        f'%p{i} = call {pair} asm sideeffect "{step}", "{constraints},0"'
        f"({operands}, {operands}, {vector} %s{i})\n%t{i} = extractvalue {pair} %p{i}, 0"
        for i in range(SUMS)
    )
    body = "\n".join([*starts, *steps])
    return f"""
        define void @spin() {{
        entry:
            br label %loop
        loop:
            %done = phi i64 [0, %entry], [%next, %loop]
            {body}
            %next = add i64 %done, 1
            %more = icmp ult i64 %next, {ROUNDS}
            br i1 %more, label %loop, label %end
        end:
            ret void
        }}"""


def spinner(instruction: Instruction, pool: ThreadPoolExecutor) -> Entrant:
    """The loop on all threads."""
    llvm.initialize_native_target()
    llvm.initialize_native_asmprinter()
    llvm.initialize_native_asmparser()
    target = llvm.Target.from_default_triple().create_target_machine(
        llvm.get_host_cpu_name(), llvm.get_host_cpu_features().flatten()
    )
    engine = llvm.create_mcjit_compiler(llvm.parse_assembly(loop(instruction)), target)

    def spin(_: int) -> None:
        ctypes.CFUNCTYPE(None)(engine.get_function_address("spin"))()

    return Entrant("loop", lambda *_: list(pool.map(spin, range(THREADS))))


def measure() -> str:
    features = llvm.get_host_cpu_features()
    instruction = next((each for name, each in INSTRUCTIONS.items() if features.get(name)), None)
    if instruction is None:
        return "This processor has no instruction for products of bytes."
    searches = [row.make.search() for row in rows.pick(SCANS)]
    with ThreadPoolExecutor(THREADS) as pool:
        entrants = spinner(instruction, pool), *(search.ours() for search in searches)
        peak, *scans = harness.best_in_turn(*entrants, rounds=TURNS)
    limit, lines = THREADS * ROUNDS * SUMS * instruction.width / peak.query, []
    for name, search, (seconds, _) in zip(SCANS, searches, scans, strict=True):
        rate = search.points.size * len(search.queries) / seconds
        lines.append(
            (f"`{name}`", duration(seconds), f"{rate / 1e9:,.0f}", f"**{rate / limit:.0%}**")
        )
    return (
        f"A loop of `{instruction.name}` on {8 * instruction.width}-bit registers, with no memory "
        f"access, does {limit / 1e9:,.0f} billion a second on {THREADS} threads. A row is credited "
        "with rows x queries x columns, over the whole time of its `query`.\n\n"
        + report.table(["row", "query:", "billion a second:", "share:"], lines)
    )
