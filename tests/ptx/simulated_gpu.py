"""Runs the GPU's entry points on the CPU, one thread of the grid after another."""

import ctypes
from functools import lru_cache

import lanewise as lw
from lanewise.codegen.gpu.thread import BLOCK
from lanewise.codegen.instructions.portable import Target
from lanewise.codegen.instructions.ptx import Ptx
from lanewise.runtime.gpu import Gpu
from lanewise.runtime.jit import MachineCode, host_target
from lanewise.trace.numpy.host import NumPy
from lanewise.trace.tracer import Tracer


class SimulatedPtx(Ptx):
    table_space, pointer, entry_prefix = "", "ptr", ""
    converts = frozenset()
    lacks = Target.lacks
    attributes = host_target().attributes

    def special_register(self, function, name):
        return _register(function, name).load("i32")


def _register(function, name):
    variable = function.module.define_global(f"private global i32 {len(name)}")
    return function.symbol(variable)


@lru_cache(maxsize=64)
def _grid(entry, parameters):
    module = entry.module()
    with module.define("void", "grid", ["ptr", "i64"]) as function:
        words, blocks = function.parameters
        # Backwards, to show that nothing depends on the order in which threads run.
        with function.counting(0, blocks * BLOCK) as turn:
            thread = blocks * BLOCK - 1 - turn
            _register(function, "ctaid").store((thread // BLOCK).cast("trunc", "i32"))
            _register(function, "tid").store((thread % BLOCK).cast("trunc", "i32"))
            function.call("void", "entry", *(words[i] for i in range(parameters)))
    return MachineCode(module, ["grid"])


class SimulatedGpu(NumPy):
    device = Gpu(SimulatedPtx())

    def launch(self, executable, scalars, addresses):
        for launch in executable:
            words = launch.parameters(addresses, memoryview(scalars).cast("q"))
            code = _grid(launch.entry, len(words))
            grid = ctypes.CFUNCTYPE(None, ctypes.c_void_p, ctypes.c_int64)(code.addresses["grid"])
            grid((ctypes.c_int64 * len(words))(*words), launch.blocks)


_LIBRARY = SimulatedGpu()


def on_simulated_gpu(function, *args, **kwargs):
    tracer = Tracer("simulated", {}, [])
    tracer.host = tracer.library = _LIBRARY
    return tracer.run(lw.kernel(function).body, args, kwargs)
