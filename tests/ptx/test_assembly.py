"""Every function and type as PTX: NVIDIA's assembler takes it, and it is exact."""

import re
import subprocess
import sys
from collections import defaultdict
from importlib import import_module
from importlib.metadata import PackageNotFoundError, files
from itertools import count

import ml_dtypes
import numpy as np
import pytest

import lanewise as lw
from tests.digests.cases import CASES
from tests.gpu.folds import FOLDS
from tests.gpu.random_kernels import SEEDS, random_kernel

# What rounds differently from the CPU: approximations, flushing, and operations without a
# rounding mode, which the assembler is free to fuse.
INEXACT = re.compile(
    r"\.approx|\.ftz|\.full|\b(add|sub|mul|mad)\.f(32|64)|\bcall\b|\.extern|\batom\."
)
CASES_PER_KERNEL = 16


def _groups():
    """Cases on the same inputs share a kernel, since the assembler is slow to start."""
    by_types = defaultdict(list)
    for case in CASES:
        by_types[case.types].append(case)
    for types, cases in by_types.items():
        for number, start in zip(count(), range(0, len(cases), CASES_PER_KERNEL)):
            yield pytest.param(cases[start:][:CASES_PER_KERNEL], id=f"{'-'.join(types)}-{number}")


def assert_exact_and_assembles(ptx, folder):
    assert not INEXACT.search(ptx)
    try:
        ptxas = next(f.locate() for f in files("nvidia-cuda-nvcc-cu12") if f.stem == "ptxas")
    except PackageNotFoundError:
        pytest.skip("needs NVIDIA's assembler, from nvidia-cuda-nvcc-cu12")
    for number, module in enumerate(ptx.split(".version")[1:]):
        source = folder / f"{number}.ptx"
        source.write_text(".version" + module)
        for architecture in ("sm_80", "sm_90"):
            command = [ptxas, "-O0", "-arch", architecture, source, "-o", folder / "cubin"]
            subprocess.run(command, check=True)


@pytest.mark.parametrize("cases", list(_groups()))
def test_every_function_and_type(cases, tmp_path):
    kernel = lw.kernel(lambda *arrays: [case.call(lw, *arrays) for case in cases])
    # Every other element, for one lane to a vector: that is the least code.
    inputs = [array[:200:2] for array in cases[0].inputs()]
    assert_exact_and_assembles(kernel.inspect(*inputs, form="ptx"), tmp_path)


@pytest.mark.parametrize("dtype", [np.float16, ml_dtypes.bfloat16, np.float32, np.float64])
def test_dense_data_moves_sixteen_bytes_at_a_time(dtype, tmp_path):
    x = np.ones(1000, dtype)
    ptx = lw.kernel(lambda a, b: a * b + np.exp(a)).inspect(x, x, form="ptx")
    for instruction in ("ld", "st"):
        assert re.search(rf"{instruction}\.global\.(v4\.[bfu]32|v2\.[bfu]64)", ptx)
    assert_exact_and_assembles(ptx, tmp_path)


@pytest.mark.parametrize("axis", [0, 1])
@pytest.mark.parametrize("fold", FOLDS)
def test_reductions_and_scans(fold, axis, tmp_path):
    ptx = lw.kernel(FOLDS[fold][0]).inspect(np.ones((100, 100), np.float32), axis, form="ptx")
    assert_exact_and_assembles(ptx, tmp_path)


def test_a_missing_extra_is_named(monkeypatch):
    monkeypatch.setitem(sys.modules, "cuda", None)
    monkeypatch.delitem(sys.modules, "lanewise.runtime.cuda", raising=False)
    with pytest.raises(ImportError, match="`cuda12` or `cuda13` extra"):
        import_module("lanewise.runtime.cuda")


@pytest.mark.filterwarnings("ignore:cuda-bindings")
def test_a_missing_driver_or_device_is_named():
    pytest.importorskip("cuda.core")
    with pytest.raises(RuntimeError, match="cannot reach GPU 99 through the CUDA driver"):
        import_module("lanewise.runtime.cuda").cuda_device(99)


def test_a_kernel_with_a_thousand_scalars(tmp_path):
    kernel = lw.kernel(lambda x, terms: sum(terms, x))
    ptx = kernel.inspect(np.ones(9)[::2], tuple(map(float, range(1000))), form="ptx")
    assert_exact_and_assembles(ptx, tmp_path)


def test_a_kernel_with_more_scalars_than_a_launch_takes_is_split():
    kernel = lw.kernel(lambda x, terms: sum(terms, x))
    ptx = kernel.inspect(np.ones(9), tuple(map(float, range(4100))), form="ptx")
    assert ptx.count(".entry") > 1


def test_more_parameters_than_a_gpu_takes_are_refused(monkeypatch):
    monkeypatch.setattr("lanewise.codegen.gpu.thread._MAX_PARAMETER_BYTES", 400)
    kernel = lw.kernel(lambda x, terms: sum(terms, x))
    with pytest.raises(ValueError, match=r"57 scalars .* a GPU takes 400"):
        kernel.inspect(np.ones(9), tuple(map(float, range(57))), form="ptx")


@pytest.mark.parametrize("function", [lw.subtract, lw.bitwise_xor, lw.bitwise_right_shift], ids=str)
def test_choosing_bytes_by_a_wider_condition(function, tmp_path):
    """LLVM ends the process on these if it is given four bytes as one vector."""
    kernel = lw.kernel(lambda a, b: lw.where(b > 0, 1, function(a, a)))
    ptx = kernel.inspect(np.ones(1000, np.uint8), np.ones(1000, np.float32), form="ptx")
    assert_exact_and_assembles(ptx, tmp_path)


def test_random_kernels_compile_to_exact_instructions():
    for seed in SEEDS:
        kernel, inputs = random_kernel(seed)
        assert not INEXACT.search(kernel.inspect(*inputs, form="ptx")), seed


@pytest.mark.parametrize("narrow", ["int8", "uint16", "int32", "uint32"])
def test_the_upper_half_of_a_product(narrow, tmp_path):
    bits = 8 * np.dtype(narrow).itemsize
    wide = narrow.replace(str(bits), str(2 * bits))
    kernel = lw.kernel(eval(f"lambda a, b: a.astype('{wide}') * b.astype('{wide}') >> {bits}"))
    x = np.ones(100, narrow)
    assert_exact_and_assembles(kernel.inspect(x, x.copy(), form="ptx"), tmp_path)
