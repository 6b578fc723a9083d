"""Layouts, tails and overlap never change a result. NumPy's exact arithmetic is the oracle."""

import ctypes
import mmap

import ml_dtypes
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from hypothesis.extra import numpy as hnp

import lanewise as lw
from lanewise.schedule import map_steps
from lanewise.trace.library import plan_of
from tests.layouts import PAIRS, assert_same_bits, base

seeded = settings(derandomize=True, deadline=None, database=None, max_examples=120)
DTYPES = [np.int8, ml_dtypes.bfloat16, np.float32, np.float64]


def twice(call):
    """The result of a call, which must be the same when it is replayed."""
    first = call()
    assert_same_bits(call(), first)
    return first


@st.composite
def views(draw, shape, dtype):
    """An array of `shape` with any order of axes, steps, direction and byte offset."""
    order = draw(st.permutations(range(len(shape))))
    steps = [draw(st.sampled_from([1, 1, 1, -1, 2, 3])) for _ in shape]
    padded = [shape[axis] * abs(steps[axis]) for axis in order]
    size, offset = int(np.prod(padded)), draw(st.integers(0, 9))
    memory = np.zeros(size * np.dtype(dtype).itemsize + offset, np.uint8)[offset:].view(dtype)
    memory[:] = np.random.default_rng(draw(st.integers(0, 99))).integers(-100, 100, size)
    whole = memory.reshape(padded).transpose(np.argsort(order))
    return whole[(*(slice(None, None, step) for step in steps), ...)]


@pytest.mark.parametrize("dtype", DTYPES)
@pytest.mark.parametrize("layout", PAIRS)
def test_named_layouts(layout, dtype):
    a, b = (view(base(dtype, seed)) for seed, view in enumerate(PAIRS[layout]))
    result = twice(lambda: lw.subtract(a, b))
    assert_same_bits(result, a - b)
    assert result.size == 0 or result.strides == (a - b).strides


@seeded
@given(st.data(), st.sampled_from([np.int16, np.float32]))
def test_any_strides_and_broadcast(data, dtype):
    shapes = data.draw(
        hnp.mutually_broadcastable_shapes(num_shapes=2, min_side=0, max_side=35, max_dims=3)
    )
    a, b = (data.draw(views(shape, dtype)) for shape in shapes.input_shapes)
    out = data.draw(views(shapes.result_shape, dtype))
    assert lw.subtract(a, b, out=out) is out
    assert_same_bits(out, a - b)


@pytest.mark.parametrize("dtype", DTYPES)
def test_every_length_writes_only_out(dtype):
    x = np.arange(5000).astype(np.int8).astype(dtype)
    for length in (*range(300), 2047, 2048, 2049, 4999):
        start = length % 67
        memory = np.full(5200, 7, dtype)
        expected = memory.copy()
        expected[start:][:length] = -x[:length]
        lw.negative(x[:length], out=memory[start:][:length])
        assert_same_bits(memory, expected)


def test_nothing_past_the_ends_is_read():

    page = mmap.PAGESIZE
    memory = np.frombuffer(mmap.mmap(-1, 3 * page), np.uint8)
    for guard in (memory, memory[2 * page :]):
        assert ctypes.CDLL(None).mprotect(ctypes.c_void_p(guard.ctypes.data), page, 0) == 0
    for dtype in (np.int8, np.int32):
        inside = memory[page : 2 * page].view(dtype)
        for view in (inside[-5:], inside[:5], inside[1::2], inside[::-1], inside[3::3]):
            assert_same_bits(lw.add(view, 1), view + 1)


@seeded
@given(
    st.integers(0, 40),
    st.integers(0, 40),
    st.sampled_from([1, 2, -1]),
    st.sampled_from([9, 70_000]),
)
def test_out_may_overlap_an_input(source, target, step, length):
    for _ in range(2):
        x = np.arange(2 * length + 50, dtype=np.float32)
        expected = x.copy()
        expected[target:][:length] = x[source:][::step][:length] * 3 + x[target:][:length]
        scaled_add(x[source:][::step][:length], x[target:][:length], out=x[target:][:length])
        assert_same_bits(x, expected)


@lw.kernel
def scaled_add(a, b):
    return a * 3 + b


def test_a_replay_notices_overlap():
    x, y = np.arange(1000.0), np.zeros(1000)
    lw.negative(x[1:], out=y[:-1])
    lw.negative(x[:-1], out=x[1:])
    assert_same_bits(x[1:], -np.arange(999.0))


def test_out_may_be_a_broadcast_or_transposed_input():
    a = base(np.float64, 0)[0, :, :40].copy()
    expected = a + a[0]
    assert_same_bits(lw.add(a, a[0], out=a), expected)
    assert_same_bits(lw.add(a, a.T, out=a), expected + expected.T)


def test_out_may_overlap_an_input_of_another_width():
    x = np.arange(1000, dtype=np.int32)
    narrow = x.view(np.int16)[:1000]
    expected = narrow.astype(np.int32) + 1
    assert_same_bits(lw.add(narrow, 1, out=x), expected)


def test_interleaved_outputs_do_not_count_as_overlapping():
    x, out = np.arange(100.0), np.zeros((100, 2))
    pair = lw.kernel(lambda x: (x + 1, x * 2))
    pair(x, out=(out[:, 0], out[:, 1]))
    assert_same_bits(out, np.stack([x + 1, x * 2], axis=1))
    with pytest.raises(ValueError, match="share memory"):
        pair(x, out=(out.reshape(-1)[:100], out.reshape(-1)[50:150]))


def test_byte_swapped_arrays():
    x = np.arange(100, dtype=">f4")
    assert_same_bits(twice(lambda: lw.add(x, x)), np.arange(100, dtype=np.float32) * 2)
    for _ in range(2):
        assert lw.add(x, 1, out=x) is x
    assert x.tolist() == list(range(2, 102))


@pytest.mark.parametrize("offset", [0, 1, 4])
def test_stores_that_bypass_the_cache(offset, monkeypatch):
    monkeypatch.setattr(map_steps, "_STREAM_FROM_BYTES", 0)
    plan_of.cache_clear()
    x = np.arange(100_003, dtype=np.float32)
    out = np.zeros(x.nbytes + offset, np.uint8)[offset:].view(np.float32)
    halve = lw.kernel(lambda x: x / 2)
    assert "nontemporal" in halve.inspect(x, out=out, form="llvm")
    assert_same_bits(halve(x, out=out), x / 2)
    both, first = lw.kernel(lambda x: (x * 2, x + 1)), x.copy()
    both(first, out=(first, out))
    assert_same_bits(np.array([first, out]), np.array([x * 2, x + 1]))


@pytest.mark.parametrize("threads", [1, 2, 3, 8])
def test_thread_count_changes_nothing(threads):
    a = np.random.default_rng(0).random((1001, 703))
    before = lw.get_num_threads()
    lw.set_num_threads(threads)
    try:
        for view in (a, a[:, 1:], a.T[::2], a[:, :3]):
            assert_same_bits(twice(lambda view=view: lw.divide(view, view[0])), view / view[0])
    finally:
        lw.set_num_threads(before)


@pytest.mark.parametrize("dtype", [np.bool_, *DTYPES])
def test_an_operand_transposed_to_the_output(dtype):
    a = (np.random.default_rng(0).integers(0, 3, (2, 531, 531))).astype(dtype)
    for view in (a, a[0, :64, :64], a[:, :275, :275]):
        assert_same_bits(lw.add(view, view.swapaxes(-1, -2)), view + view.swapaxes(-1, -2))


@pytest.mark.parametrize("dtype", [np.bool_, np.int16, np.float64])
def test_short_rows(dtype):
    kernel = lw.kernel(lambda a, b, c, d: a * b + c * d)
    for length in (2, 3, 5, 16, 17, 32, 33):
        a = np.random.default_rng(0).integers(0, 9, (3, 700, 40)).astype(dtype)
        operands = a[..., :length].copy(), a[:, :1, :length], a[..., -1:], a[::-1, :, -length:]
        assert_same_bits(kernel(*operands), kernel.__wrapped__(*operands))
