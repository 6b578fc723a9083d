"""Streams, threads, autograd and errors on a GPU."""

from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import lanewise as lw
from tests.gpu.arrays import CuPy, Torch
from tests.layouts import assert_same_bits, base

torch = pytest.importorskip("torch")
LONG_SLEEP = 500_000_000


def test_torch_call_is_queued_on_the_current_stream_and_does_not_wait(hardware):
    x = torch.zeros(1000, device="cuda")
    with torch.cuda.stream(stream := torch.cuda.Stream()):
        lw.add(x, 1.0)
        torch.cuda.synchronize()
        torch.cuda._sleep(LONG_SLEEP)
        x.fill_(2)
        y = lw.add(x, 1.0)
        assert not stream.query()
    stream.synchronize()
    assert (y == 3).all()


def test_cupy_call_is_queued_on_the_current_stream_and_does_not_wait(hardware):
    import cupy

    x = cupy.zeros(1000)
    with cupy.cuda.Stream(non_blocking=True) as stream:
        lw.add(x, 1.0)
        x.fill(0)
        cupy.cuda.Device().synchronize()
        with torch.cuda.stream(torch.cuda.ExternalStream(stream.ptr)):
            torch.cuda._sleep(LONG_SLEEP)
        x.fill(2)
        y = lw.add(x, 1.0)
        assert not stream.done
    stream.synchronize()
    assert (y == 3).all()


def test_a_cuda_graph_captures_a_call(hardware):
    x = torch.zeros(1000, device="cuda")
    lw.exp(x)
    with torch.cuda.graph(graph := torch.cuda.CUDAGraph()):
        y = lw.exp(x)
    x.fill_(1)
    graph.replay()
    assert_same_bits(Torch.get(y), lw.exp(np.ones(1000, np.float32)))


@pytest.mark.parametrize("library", [Torch, CuPy])
def test_calls_from_new_threads(library):
    host = base(np.float32, 0)
    x = library.put(host)
    with ThreadPoolExecutor(4) as pool:
        for y in pool.map(lambda _: lw.square(x), range(16)):
            assert_same_bits(library.get(y), host * host)


@pytest.mark.parametrize("dtype", ["float32", "bfloat16"])
def test_autograd_gives_the_bits_of_the_cpu(dtype):
    mish = lw.kernel(lambda x: x * lw.tanh(lw.log1p(lw.exp(x))))
    host, dy = np.linspace(-10, 10, 5001).astype(dtype), np.full(5001, 0.3).astype(dtype)
    x = Torch.put(host).requires_grad_()
    mish(x).backward(Torch.put(dy))
    assert_same_bits(Torch.get(x.grad), mish.backward(dy, host))


def test_gradcheck_with_a_broadcast():
    kernel = lw.kernel(lambda x, w: torch.sigmoid(x * w))
    shapes = (5, 7), (7,)
    inputs = [torch.randn(s, dtype=torch.float64).cuda().requires_grad_() for s in shapes]
    assert torch.autograd.gradcheck(kernel, inputs)
    assert torch.autograd.gradgradcheck(kernel, inputs)


def test_in_place_update():
    @lw.kernel
    def step(p, g, rate):
        p -= rate * g

    p, g = base(np.float32, 0), base(np.float32, 1)
    on_gpu = CuPy.put(p)
    step(on_gpu, CuPy.put(g), 0.1)
    assert_same_bits(on_gpu.get(), p - 0.1 * g)


def test_any_non_zero_byte_is_true():
    mask = CuPy.put(np.arange(256, dtype=np.uint8)).view(bool)
    assert_same_bits(
        lw.logical_and(mask, True).get().view(np.uint8), np.arange(256).clip(0, 1).astype(np.uint8)
    )


@pytest.mark.parametrize("library", [Torch, CuPy])
def test_mixing_host_and_device_arrays_is_refused(library, request):
    if library is Torch:
        request.getfixturevalue("hardware")
    host = np.ones(3, np.float32)
    with pytest.raises((TypeError, ValueError, RuntimeError), match=r"(?i)mix|device"):
        lw.add(library.put(host), host)


def test_unaligned_elements_are_refused():
    import cupy

    unaligned = cupy.ndarray((8,), np.float32, cupy.zeros(64, np.uint8).data + 1)
    with pytest.raises(ValueError, match="aligned"):
        lw.exp(unaligned)


@pytest.mark.parametrize("library", [Torch, CuPy])
def test_check_nans(library):
    with lw.check_nans(), pytest.raises(FloatingPointError, match=r"log .* \(1,\)"):
        lw.log(library.put(np.array([1.0, -1.0])))
