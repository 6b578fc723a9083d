"""The ways in which loops are split, interleaved and tiled, at sizes that bring each one on."""

import ctypes
import mmap
import sys

import numpy as np
import pytest

import lanewise as lw
from benchmarks import stencils
from tests.views.against_numpy import assert_same, check, numbers


@pytest.mark.parametrize("dtype", ["bool", "uint8", "int16", "float32", "float64"])
@pytest.mark.parametrize("channels", [2, 3, 4, 5])
def test_channels(dtype, channels):
    def turn(x):
        first, *rest = np.moveaxis(x, -1, 0)
        return np.stack([*rest, first], -1), np.maximum(first, x[:, -2]), x * x[:, :1]

    for length in (17, 64, 2500):
        check(turn, numbers((length, channels), dtype))


def test_channels_in_place():
    def swap(x):
        x[..., 0], x[..., 1], x[..., 2] = x[..., 2] + 1, x[..., 0] * 2, x[..., 1] - 1
        x[..., ::2] += 1

    check(swap, numbers((9, 33, 3), "float32"))


@pytest.mark.parametrize("dtype", ["int32", "float64"])
def test_taps(dtype):
    for length in (10, 27, 300):
        check(lambda u: u[:-9] - u[1:-8] * u[3:-6] + u[7:-2] * u[9:], numbers(length, dtype))


@pytest.mark.skipif(sys.platform == "win32", reason="needs mprotect")
@pytest.mark.parametrize("dtype", ["uint8", "float32"])
def test_nothing_past_the_end_is_touched(dtype):
    def touch(x, table, index):
        x[3::3] = x[:-3:3] + x[2:-1:3]
        return x[2:] - x[:-2], table[index]

    page, kernel = mmap.PAGESIZE, lw.kernel(touch, strict=True)
    memory = np.frombuffer(mmap.mmap(-1, 4 * page), np.uint8).reshape(2, 2, page)
    for guard in memory[:, 1]:
        assert ctypes.CDLL(None).mprotect(ctypes.c_void_p(guard.ctypes.data), page, 0) == 0
    for length in (7, 193, 196):
        x, table = memory[0, 0].view(dtype)[-length:], memory[1, 0].view(dtype)[-19:]
        x[:], table[:], index = numbers(length), numbers(19), np.arange(19)
        expected = touch(x.copy(), table, index)
        assert_same(kernel(x, table, index), expected)


def test_a_large_image_is_streamed():
    check(stencils.luma_chroma, numbers((2400, 2401, 3), "uint8"))


def test_a_strided_row_that_is_broadcast():
    boxes = np.cumsum(numbers((2, 70, 2, 2)) + 10, 2).reshape(2, 70, 4)
    check(stencils.overlaps, boxes[0].copy(), boxes[1].copy())
    check(lambda x, w: np.where(w[::2] > 0, x, w[1::2] * 3), numbers((40, 35)), numbers(70))
    check(lambda x, w: x * (w[::3] + 1), numbers((40, 35), "float16"), numbers(105, "float16"))


def test_a_roll_is_not_stored():
    u = numbers((40, 50))
    kernel = check(stencils.periodic, u)
    ((segment, arrays),) = kernel.explain(u).segments
    roles = [buffer.role for buffer in segment.library.program(segment.graph, arrays).buffers]
    assert sorted(roles) == ["input", "output"]


@pytest.mark.parametrize(
    "function",
    [
        lambda u: np.pad(u, 1, "edge")[::-1, 2:] - np.pad(u, 1)[:, :-2],
        lambda u: np.roll(u, (3, -2), (0, 1))[::-3, 1::2].T * 2,
        lambda u: np.concatenate([u * 2, u[:5]]) + np.roll(np.concatenate([u[:5], u]), 9, 0),
    ],
)
def test_split_loops(function):
    check(function, numbers((40, 50)))


def test_16_bit_floats_are_still_carried_in_a_split_loop():
    def function(u):
        return np.diff(np.roll(u, 1) * u * u * u)

    u = np.linspace(1, 2, 999).astype(np.float16)
    expected = function(u.astype(np.float32)).astype(np.float16)
    np.testing.assert_array_equal(lw.kernel(function)(u), expected, strict=True)


@pytest.mark.parametrize(
    ("inside", "shape"),
    [
        (stencils.line_inside, (100_003,)),
        (stencils.plane_inside, (1001, 70)),
        (stencils.plane_inside, (600, 500)),
        (stencils.cube_inside, (300, 5, 9)),
    ],
)
def test_time_steps_in_tiles(inside, shape):
    u = numbers(shape)
    kernel = check(stencils.in_time(inside), u)
    check(stencils.in_time(inside), u.T.copy().T)
    assert kernel.explain(u).loops <= stencils.STEPS + 6 * len(shape)


def test_a_small_piece_that_overlaps_itself_is_all_that_is_copied():
    def turn_rows(x):
        for i in range(0, len(x), 2):
            x[i] = np.roll(x[i], 1) - x[i, ::-1]

    x = numbers((12, 300))
    ((segment, arrays),) = check(turn_rows, x).explain(x).segments
    stages = segment.library.program(segment.graph, arrays).stages
    assert sum(np.prod(stage.shape) for stage in stages) <= x.size


@pytest.mark.parametrize("dtype", ["bool", "float32", "float64"])
def test_a_lookup_of_long_rows(dtype):
    check(lambda table, i: table[i], numbers((10, 150), dtype), numbers((3, 7), "int64"))


def test_a_staggered_grid_in_tiles():
    check(stencils.staggered, *(numbers((700, 60), seed=seed) for seed in range(3)))


def test_time_steps_share_their_compiled_loop():
    def steps(u):
        for _ in range(300):
            u[1:-1] = stencils.line_inside(u)

    u = numbers(64)
    assert check(steps, u).inspect(u, form="llvm").count("define void @loop") <= 3
