"""`explain` and `inspect`: what a call would do."""

from __future__ import annotations

from collections import Counter
from dataclasses import dataclass
from typing import Any

from lanewise.locking import load
from lanewise.trace.library import plan_of
from lanewise.trace.segment import Segment
from lanewise.trace.state import Arguments, Keywords, LibraryCall
from lanewise.trace.tape import Reason
from lanewise.trace.tracer import Body, Tracer

FORMS = ("graph", "llvm", "asm", "ptx")


@dataclass(frozen=True)
class Report:
    """What `explain` found. It prints readably."""

    name: str
    segments: list[tuple[Segment, list[Any]]]
    """Each graph that the call would run, with its arrays."""
    calls: tuple[LibraryCall, ...]
    reason: Reason | None

    @property
    def loops(self) -> int:
        return len(self._stages)

    @property
    def library_calls(self) -> tuple[str, ...]:
        return tuple(call.name for call in self.calls)

    @property
    def is_cached(self) -> bool:
        """Whether later calls like this one run without tracing the body again."""
        return self.reason is None

    @property
    def _stages(self) -> list[Any]:
        programs = (each.library.program(each.graph, arrays) for each, arrays in self.segments)
        return [stage for program in programs for stage in program.stages]

    def __str__(self) -> str:
        loops = Counter(
            f"{stage.sweep.kind} over axes {stage.sweep.axes} of {stage.shape}"
            if stage.sweep
            else f"element-wise over {stage.shape}"
            for stage in self._stages
        )
        counts = _counted(self.loops, "loop"), _counted(len(self.calls), "library call")
        lines = [f"{self.name}: {', '.join(counts)}"]
        lines += [f"  {text}" + f", {count} times" * (count > 1) for text, count in loops.items()]
        for (name, line), count in Counter(self.calls).items():
            lines += [
                f"{name} is left to its library" + f", {count} times" * (count > 1),
                str(line),
            ]
        if self.reason:
            return "\n".join(
                [*lines, f"Traced on each call, because {self.reason.text}", str(self.reason.line)]
            )
        return "\n".join([*lines, "Traced once."])

    __repr__ = __str__

    def code(self, form: str) -> str:
        return "\n".join(_code(segment, arrays, form) for segment, arrays in self.segments)


def _counted(count: int, noun: str) -> str:
    return f"{count} {noun}{'s' * (count != 1)}"


def _code(segment: Segment, arrays: list[Any], form: str) -> str:
    if form == "graph":
        return str(segment.graph)
    library = segment.library
    if library.is_lazy:
        raise TypeError("inspect: pass NumPy, PyTorch or CuPy arrays")
    device = load("lanewise.runtime.gpu").GPU if form == "ptx" else library.device
    plan = plan_of(device, segment.graph, tuple(map(library.layout, arrays)))
    text: str = device.describe(plan.executable, form)
    return text


def rehearse(body: Body, args: Arguments, kwargs: Keywords) -> Report:
    """Trace a call without its last loops, and without a write to any array of the caller's."""
    tracer = Tracer(body.name, {}, [])
    segments = tracer.memory.rehearsal = []
    try:
        tracer.run(body, args, kwargs)
        return Report(body.name, segments, tuple(tracer.library_calls), tracer.tape.reason)
    finally:
        tracer.release()
