"""Object code for any target, and running AArch64's under qemu."""

import struct
import subprocess
from pathlib import Path

import numpy as np

import lanewise as lw
from lanewise.runtime import jit
from lanewise.schedule.map_steps import map_steps
from lanewise.schedule.plan import make_plan

COMPILER, EMULATOR = "aarch64-linux-gnu-gcc", "qemu-aarch64"


def undefined_symbols(elf: bytes) -> set[str]:
    """The symbols that a 64-bit ELF object needs from elsewhere."""
    start, count = struct.unpack_from("<Q12xH", elf, 0x28)
    sections = list(struct.iter_unpack("<4xI16xQQI20x", elf[start : start + 64 * count]))
    _, offset, size, names = next(section for section in sections if section[0] == 2)
    strings = elf[sections[names][1] :]
    symbols = struct.iter_unpack("<I2xH16x", elf[offset : offset + size])
    return {strings[name:].split(b"\0")[0].decode() for name, at in symbols if name and not at}


class ForeignCall:
    """A case, planned and compiled for a target that this machine need not be able to run."""

    def __init__(self, case, target: str, symbol: str) -> None:
        self.target, self.symbol = jit.TARGETS[target], symbol
        ((segment, arrays),) = case.kernel(lw).explain(*case.inputs()).segments
        program = segment.library.program(segment.graph, arrays)
        plan = make_plan(self, program, [array.strides for array in arrays])
        self.output, self.step = plan.allocations[0], plan.executable
        table = np.array(self.step.table, np.int64).tobytes()
        room = bytes(self.output.size * self.output.type.itemsize)
        inputs = [arrays[array].tobytes() for array, _ in plan.places[1:]]
        self.blocks = [table, plan.packed(segment.numbers), room, *inputs]
        text = str(self.step.loop.module()).replace("@loop(", f"@{symbol}(")
        machine = "aarch64" if target == "neon" else "x86_64"
        self.code = jit.translate(text, self.target, triple=f"{machine}-unknown-linux-gnu")

    def prepare(self, program, stages, layouts):
        """The part of a device that planning calls."""
        (step,) = map_steps(self.target, program, *stages)
        return step

    def request(self) -> bytes:
        """What driver.c reads."""
        blocks = (struct.pack("<q", len(block)) + block for block in self.blocks)
        return struct.pack("<qq", self.step.units, len(self.blocks)) + b"".join(blocks)


def emulate(calls: list[ForeignCall], folder: Path) -> list[np.ndarray]:
    """Link the calls into one AArch64 program, run it, and give each call's result."""
    for call in calls:
        (folder / f"{call.symbol}.o").write_bytes(call.code)
    symbols = ", ".join(call.symbol for call in calls)
    (folder / "loops.h").write_text(f"Loop {symbols};\nLoop *loops[] = {{{symbols}}};\n")
    sources = [Path(__file__).with_name("driver.c"), *folder.glob("*.o")]
    subprocess.run([COMPILER, "-static", "-I.", "-o", "driver", *sources], cwd=folder, check=True)
    requests = b"".join(call.request() for call in calls)
    replies = subprocess.check_output([EMULATOR, folder / "driver"], input=requests)
    results, offset = [], 0
    for call in calls:
        results.append(np.frombuffer(replies, call.output.type.dtype, call.output.size, offset))
        offset += results[-1].nbytes
    return results
