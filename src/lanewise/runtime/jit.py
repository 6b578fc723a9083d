"""From LLVM IR to machine code. LLVM is loaded on first use, not on import."""

from __future__ import annotations

import itertools
import os
import weakref
from collections.abc import Mapping, Sequence
from functools import cache, lru_cache
from types import ModuleType
from typing import Any

from lanewise.codegen.builder import Module
from lanewise.codegen.instructions.arm import Neon
from lanewise.codegen.instructions.portable import Target
from lanewise.codegen.instructions.x86 import Avx2, Avx512, Baseline
from lanewise.locking import LOCK
from lanewise.runtime.system import LINKING, POSITION_INDEPENDENT
from lanewise.runtime.threads import register_with_threadpoolctl

TARGETS: dict[str, Target] = {t.name: t for t in (Avx512(), Avx2(), Baseline(), Neon())}
_X86_FEATURES = {
    "avx512": "avx512f avx512bw avx512cd avx512dq avx512vl",
    "avx2": "avx2 bmi bmi2 f16c fma lzcnt movbe",
    "baseline": "sse4.2 popcnt",
}

_LIBRARIES_PER_LINKER = 128
"""A linker keeps 9 KB of each library that it has unloaded, until it is dropped itself."""

_library_numbers = itertools.count()


@cache
def llvm() -> ModuleType:
    with LOCK:
        import llvmlite.binding as binding

        binding.initialize_all_targets()
        binding.initialize_all_asmprinters()
        register_with_threadpoolctl()
    module: ModuleType = binding
    return module


@cache
def available_targets() -> tuple[str, ...]:
    """The targets that this CPU can run, best first."""
    with LOCK:
        # The process's architecture, which under emulation is not the machine's.
        if llvm().get_process_triple().startswith(("aarch64", "arm64")):
            return ("neon",)
        has = llvm().get_host_cpu_features()
    return tuple(name for name, needs in _X86_FEATURES.items() if all(map(has.get, needs.split())))


@cache
def host_target() -> Target:
    names = available_targets()
    if not names:
        raise RuntimeError("lanewise needs an x86-64 CPU with SSE4.2, or an AArch64 one")
    name = os.environ.get("LANEWISE_TARGET") or names[0]
    if name not in names:
        raise ValueError(f"LANEWISE_TARGET is {name!r}, but this CPU runs {', '.join(names)}")
    return TARGETS[name]


@cache
def _machine(triple: str, cpu: str) -> Any:
    """Shared, since each costs most of a megabyte."""
    linking = POSITION_INDEPENDENT if triple else LINKING
    target = llvm().Target.from_triple(triple or llvm().get_process_triple())
    return target.create_target_machine(
        cpu=cpu, opt=2, reloc=linking.reloc, codemodel=linking.codemodel, jit=linking.jit
    )


def translate(module: Module, target: Target, *, text: bool = False, triple: str = "") -> Any:
    """The object code of `module`, or with `text` its assembly. `triple` names another machine."""
    binding = llvm()
    with LOCK:
        machine = _machine(triple or target.triple, target.cpu)
        # A context keeps its constants for good, so each module gets its own.
        with (
            binding.create_context() as context,
            binding.parse_assembly(str(module), context) as ir,
        ):
            ir.triple, ir.data_layout = machine.triple, _data_layout(machine)
            _promote_variables(ir, machine)
            return machine.emit_assembly(ir) if text else machine.emit_object(ir)


@cache
def _data_layout(machine: Any) -> str:
    return str(machine.target_data)


def _promote_variables(ir: Any, machine: Any) -> None:
    """The only passes that run: the IR is already what the hardware should do."""
    binding = llvm()
    with (
        binding.create_pipeline_tuning_options() as options,
        binding.create_pass_builder(machine, options) as builder,
        binding.create_new_module_pass_manager() as passes,
    ):
        passes.add_sroa_pass()
        passes.add_loop_rotate_pass()
        passes.run(ir, builder)


@lru_cache(maxsize=1)
def _linker(generation: int) -> Any:
    """One that is replaced lives on for as long as any of its libraries."""
    machine = _machine("", host_target().cpu)
    return llvm().create_lljit_compiler(machine, use_jit_link=LINKING.use_jit_link)


class MachineCode:
    """A module, loaded into this process until this object is dropped."""

    def __init__(
        self, module: Module, exports: Sequence[str], imports: Mapping[str, int] | None = None
    ) -> None:
        with LOCK:
            library = llvm().JITLibraryBuilder().add_current_process()
            library.add_object_img(translate(module, host_target()))
            for name, address in (imports or {}).items():
                library.import_symbol(name, address)
            for name in exports:
                library.export_symbol(name)
            number = next(_library_numbers)
            loaded = library.link(_linker(number // _LIBRARIES_PER_LINKER), f"lanewise{number}")
            self.addresses: dict[str, int] = {name: loaded[name] for name in exports}
        weakref.finalize(self, _unload, loaded).atexit = False


def _unload(loaded: Any) -> None:
    with LOCK:
        loaded.close()
