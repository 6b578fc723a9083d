"""What must hold wherever the wheel installs. `make test-platforms` runs this on each platform."""

import ctypes
import struct
import sys
import sysconfig

import numpy as np
import pytest

import lanewise as lw
from lanewise.runtime import abi, jit
from tests.digests.cases import CASES, MATH, digest, stored
from tests.robustness.conftest import run_script as run_script


# A prime step, so that the sample goes through every type.
@pytest.mark.parametrize("case", CASES[::7], ids=str)
def test_a_sample_of_the_digests(case):
    assert digest(case.call(lw, *case.inputs())) == stored()[str(case)]


@pytest.mark.skipif(not sysconfig.get_config_var("Py_GIL_DISABLED"), reason="there is a GIL")
def test_the_gil_stays_off(run_script):
    run_script("""
        assert lw.grad(lambda x: np.exp(x).sum())(np.zeros(2**20, "bfloat16")).all()
        assert not sys._is_gil_enabled()
    """)


def test_a_large_call_is_shared_with_the_pool(run_script):
    run_script("""
        lw.set_num_threads(2)
        x = np.ones(2**22)
        out = lw.sin(x)
        own, whole = -time.thread_time(), -time.process_time()
        while whole + time.process_time() - own - time.thread_time() < 0.1:
            lw.sin(x, out=out)
            assert own + time.thread_time() < 30, "no other thread has worked"
        assert (out == 0.8414709848078965).all()
    """)


def test_large_arrays_between_compiles():
    x, untouched = np.float32([3] * 100), []
    for shift in range(3):
        untouched.append(np.empty(5 << 30, np.uint8))
        assert (lw.kernel(eval(f"lambda x: np.log2(np.exp2(x)) - {shift}"))(x) == 3 - shift).all()


@pytest.mark.skipif(sys.platform != "win32", reason="elsewhere a loop is linked as one block")
@pytest.mark.parametrize("case", [c for c in MATH if c.function in ("tan", "pow", "erf")], ids=str)
def test_code_for_windows_reaches_its_constants_at_any_distance(case):
    """The linker there maps each section by itself, wherever the system has room."""
    sht_rela, r_x86_64_64 = 4, 1
    elf = jit.translate(case.kernel(lw).inspect(*case.inputs(), form="llvm"), jit.host_target())
    start, count = struct.unpack_from("<Q12xH", elf, 0x28)
    sections = struct.iter_unpack("<4xI16xQQ24x", elf[start : start + 64 * count])
    relocations = b"".join(elf[at : at + size] for kind, at, size in sections if kind == sht_rela)
    assert set(struct.iter_unpack("<8xI12x", relocations)) == {(r_x86_64_64,)}


def test_an_unknown_numpy_abi_is_refused(run_script):
    """Its table has nothing but the version, so a call of any other function would crash."""
    refusal = run_script("""
        import ctypes
        from ctypes import c_void_p

        version = ctypes.CFUNCTYPE(ctypes.c_uint)(lambda: 0x03000000)
        table = (c_void_p * 400)(ctypes.cast(version, c_void_p))
        ctypes.pythonapi.PyCapsule_New.restype = ctypes.py_object
        np._core._multiarray_umath._ARRAY_API = ctypes.pythonapi.PyCapsule_New(table, None, None)
        try:
            lw.exp(np.ones(3))
        except RuntimeError as error:
            print(error)
    """)
    assert f"NumPy {np.__version__} has 0x3000000" in refusal


@pytest.mark.parametrize("shift", [-8, 8])
def test_an_unknown_object_layout_is_refused(monkeypatch, shift):
    monkeypatch.setattr(abi, "HEADER", abi.HEADER + shift)
    with pytest.raises(RuntimeError, match="lays out its objects"):
        abi.checked_numpy_api()


@pytest.mark.parametrize(
    ("owner", "name", "value", "named"),
    [
        (sys.implementation, "name", "pypy", "64-bit pypy"),
        (ctypes, "sizeof", lambda _: 4, "32-bit"),
    ],
)
def test_another_python_is_refused(monkeypatch, owner, name, value, named):
    with monkeypatch.context() as patch, pytest.raises(RuntimeError, match=f"this is {named}"):
        patch.setattr(owner, name, value)
        abi.checked_numpy_api()
