"""Many kernels, long kernels, huge arrays, odd names and another library's float mode."""

import sys

import numpy as np
import pytest

import lanewise as lw
from lanewise.runtime.cpu import compile_loop
from lanewise.trace.state import MAX_OPERATIONS

RESIDENT_MEGABYTES = """
        def resident():
            with open("/proc/self/statm") as pages:
                return int(pages.read().split()[1]) * os.sysconf("SC_PAGE_SIZE") / 2**20
"""
needs_proc = pytest.mark.skipif(sys.platform != "linux", reason="reads memory use from /proc")


@needs_proc
def test_2000_kernels_keep_memory_bounded(run_script):
    run_script(f"""{RESIDENT_MEGABYTES}
        x = np.ones(2)
        for n in range(2000):
            assert lw.kernel(eval(f"lambda x: x + {{n}}.5"))(x)[0] == n + 1.5
            if n == 1000:  # Every cache is full by now.
                halfway = resident()
        assert resident() - halfway < 5, resident() - halfway
    """)


@needs_proc
def test_2000_captured_values_compile_once_and_keep_memory_bounded(run_script):
    run_script(f"""{RESIDENT_MEGABYTES}
        from lanewise.runtime.cpu import compile_loop

        x, scaled = np.ones(2), lw.kernel(lambda x, shift: x * scale + shift)
        for n in range(2000):
            scale = n / 8
            assert scaled(x, -scale)[0] == 0 == scaled(x, -scale)[0]
            if n == 10:
                before = resident()
        assert resident() - before < 5, resident() - before
        assert compile_loop.cache_info().misses == 1
    """)


def test_more_than_2_to_the_31_elements():
    n = 2**31 + 77
    x = np.zeros(n, "int8")
    x[-1] = 5
    assert lw.add(x, 1, out=x) is x
    assert (x[0], x[2**31 - 1], x[2**31], x[-2], x[-1]) == (1, 1, 1, 1, 6)
    assert (lw.sum(x), lw.argmax(x)) == (n + 5, n - 1)


def chain(x, steps):
    for i in range(steps // 2):
        x = x * 0.999 + i
    return x


def test_5000_operations():
    x = np.linspace(0, 1, 100, dtype="float32")
    np.testing.assert_array_equal(lw.kernel(chain)(x, 5000), chain(x, 5000), strict=True)


def test_a_kernel_past_the_limit_is_refused_before_it_is_compiled():
    compiled = compile_loop.cache_info().misses
    with pytest.raises(lw.TraceError, match=f"at most {MAX_OPERATIONS:,} operations"):
        lw.kernel(chain)(np.ones(3), 10**12)
    assert compile_loop.cache_info().misses == compiled


@pytest.mark.parametrize("name", ["函数", "f\"() { unreachable } ; '", "a\nb\0c%@"])
def test_names_never_reach_llvm(name):
    def function(**arrays):
        return arrays[name] + 1

    function.__name__ = function.__qualname__ = name
    kernel, arguments = lw.kernel(function), {name: np.ones(3)}
    assert kernel(**arguments).tolist() == [2, 2, 2]
    plain = lw.kernel(lambda x: x + 1)
    for form in ("llvm", "ptx"):
        assert kernel.inspect(form=form, **arguments) == plain.inspect(np.ones(3), form=form)


def test_flush_to_zero_changes_nothing_and_is_left_as_found(run_script):
    pytest.importorskip("torch")
    run_script("""
        import torch

        lw.set_num_threads(2)
        tiny, ones = np.full(2**20, 1e-40, "float32"), np.ones(2**20, "float32")
        as_double = float(tiny[0])
        scaled = lw.kernel(lambda x, a: (x * 1e-40, x * a, x * tiny[0]))

        def is_flushing():
            return not (tiny[:1] * 2).view("int32")[0]

        assert torch.set_flush_denormal(True) and is_flushing()
        for size in (5, 5, 2**20, 2**20):  # Compiled, replayed, and on new worker threads.
            assert (lw.log(tiny[:size]) == np.float32(-92.10341)).all()
            for result in (*scaled(ones[:size], as_double), lw.max(tiny[:size], keepdims=True)):
                assert (result.view("int32") == tiny.view("int32")[0]).all()
            assert is_flushing()
    """)


@pytest.mark.parametrize("view", ["base.T", "base[:, :3]"])
def test_many_awkward_operands_fit_a_small_stack(run_script, view):
    run_script(f"""
        base = np.arange(256.0 * 256).reshape(256, 256)
        total, operands = lw.kernel(lambda *arrays: sum(arrays)), [{view}] * 30
        out = total(*operands, out=np.empty(operands[0].shape))
        out[:] = 0
        threading.stack_size(256 << 10)
        thread = threading.Thread(target=total, args=operands, kwargs={{"out": out}})
        thread.start()
        thread.join()
        assert (out == 30 * operands[0]).all()
    """)


@pytest.mark.skipif(sys.platform != "linux", reason="relies on how Linux places mappings")
def test_compiling_when_the_free_pages_lie_far_apart(run_script):
    """Code reaches its constants by 32-bit offsets, so huge arrays must never come between."""
    run_script("""
        import mmap

        def reserve(size):
            return mmap.mmap(-1, size, mmap.MAP_PRIVATE, prot=0)

        lw.exp(np.ones(3))
        plugs = [reserve(mmap.PAGESIZE) for _ in range(30_000)]
        pairs = [(reserve(mmap.PAGESIZE), reserve((3 << 30) + mmap.PAGESIZE)) for _ in range(64)]
        for page, _ in pairs:
            page.close()
        assert lw.sum(np.arange(9)) == 36 and lw.exp2(np.float32([3])) == 8
    """)
