"""What must hold wherever the wheel installs. `make test-platforms` runs this on each platform."""

import ctypes
import sys
import sysconfig

import numpy as np
import pytest

import lanewise as lw
from lanewise.runtime import abi
from tests.digests.cases import CASES, digest, stored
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


@pytest.mark.skipif(sys.platform != "win32", reason="relies on how Windows places mappings")
def test_compiling_on_windows_when_the_free_pages_lie_far_apart(run_script):
    """The linker there maps code and constants separately, so huge arrays may come between."""
    run_script("""
        import ctypes
        from ctypes import c_size_t, c_void_p, windll

        MEM_RESERVE, MEM_RELEASE, PAGE_NOACCESS, GRANULE = 0x2000, 0x8000, 1, 2**16
        allocate = windll.kernel32.VirtualAlloc
        allocate.restype = c_void_p

        def reserve(size):
            return allocate(None, c_size_t(size), MEM_RESERVE, PAGE_NOACCESS)

        x = np.float32([3] * 100)
        lw.exp(x)
        plugs = [reserve(GRANULE) for _ in range(10_000)]
        pairs = [(reserve(GRANULE), reserve(5 << 30)) for _ in range(64)]
        assert all(plugs) and all(map(all, pairs))
        for granule, _ in pairs:
            assert windll.kernel32.VirtualFree(c_void_p(granule), c_size_t(0), MEM_RELEASE)
        assert (lw.exp2(x) == 8).all() and (lw.log2(x + 1) == 2).all() and lw.sum(x) == 300
    """)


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
