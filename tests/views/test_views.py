"""Views, joins and assignments through views, against NumPy."""

import ml_dtypes
import numpy as np
import pytest
from numpy.lib.stride_tricks import sliding_window_view

import lanewise as lw
from tests.ptx.simulated_gpu import on_simulated_gpu
from tests.views.against_numpy import assert_same, check, numbers
from tests.views.programs import program, treat_small_arrays_as_large

READS = {
    "integers": lambda x: x[1] * x[-1, 2] + x[:, 0].sum(),
    "steps": lambda x: x[::2, 1::3] - x[::-2, -1::-3],
    "new axes": lambda x: x[None, :, 1, None] + x[..., None, 2],
    "unpacking": lambda x: (lambda a, b, *rest: a * b - rest[-1])(*x),
    "reshape": lambda x: (x + 1).reshape(3, -1, 4)[..., 1] * 2,
    "reshape that copies": lambda x: x.T.reshape(-1)[1:] * 2,
    "flip": lambda x: np.flip(x) + np.fliplr(x) - np.flipud(x) + np.rot90(x, 2),
    "roll": lambda x: np.roll(x, 1, 0) + np.roll(x, (-2, 13), (0, 1)) - np.roll(x, 5),
    "diff": lambda x: np.diff(x, 2)[1:] + np.diff(x, axis=0)[:, 2:],
    "diff with ends": lambda x: np.diff(x, prepend=0.0, append=x[:, :1]),
    "split": lambda x: np.split(x, 2, -1)[0] * np.array_split(x, [6], 1)[1],
    "stack": lambda x: (np.stack([x, x + 1, 2 * x], -1), np.stack([x[0], x[1]])),
    "stacks by name": lambda x: (np.vstack([x, x[0]]), np.hstack([x, x]), np.dstack([x, -x])),
    "columns": lambda x: np.column_stack([x[0], x[1] + 1]),
    "concatenate": lambda x: np.concatenate([-x[:, 6:], x[:, :0], x[:, :6]], 1) * x,
    "append": lambda x: np.append(x, x[0]),
    "pad": lambda x: np.pad(x, ((1, 0), (2, 3)), constant_values=2),
    "pad from within": lambda x: [
        np.pad(x, 2, mode) for mode in ("edge", "wrap", "reflect", "symmetric")
    ],
    "repeat": lambda x: (np.repeat(x, 3, 1), x.repeat(2)),
    "tile": lambda x: np.tile(x, (2, 1, 2)),
    "windows": lambda x: sliding_window_view(x, (2, 3)).sum((-1, -2)),
    "diagonal": lambda x: x.diagonal(1) * 2,
    "empty slices": lambda x: (x[3:3] + 1, x[:, 20:].sum(1), np.concatenate([x[:0], x[:0]])),
}


def shift_right(x):
    x[1:] = x[:-1]


def shift_left(x):
    x[:, :-1] += x[:, 1:]


def reverse(x):
    x[...] = x[::-1, ::-1]


def transpose(x):
    x[:6, :6] = x[:6, :6].T


def swap_through_views(x):
    x[0], x[1] = x[1], x[0]


def broadcast_own_row(x):
    x -= x[2]


def view_sees_later_write(x):
    y = x + 0
    row, flat = y[1], y.reshape(-1)
    y[:, 2] = 5
    flat[::5] = 1
    return row * 2, y


def copy_does_not(x):
    before = x[1].copy()
    x[1] = 0
    return before


def red_and_black(x):
    for _ in range(3):
        x[1:-1:2] = x[:-2:2] - x[2::2]
        x[2:-1:2] = x[1:-2:2] - x[3::2]


def steps_with_borders(x):
    for _ in range(5):
        x[1:-1, 1:-1] = np.maximum(x[2:, 1:-1], x[1:-1, :-2]) - 1
        x[0] = x[1]


def fill_zeros(x):
    y = np.zeros((*x.shape, 3), x.dtype)
    y[..., 0], y[1:, :, 2] = x, x[1:] * 2
    return y


WRITES = (
    *(shift_right, shift_left, reverse, transpose, swap_through_views, broadcast_own_row),
    *(view_sees_later_write, copy_does_not, red_and_black, steps_with_borders, fill_zeros),
)
ALL = READS | {function.__name__: function for function in WRITES}


@pytest.mark.parametrize("name", ALL)
def test_against_numpy(name):
    check(ALL[name], numbers((6, 12)))


@pytest.mark.parametrize("name", ALL)
def test_strided(name):
    check(ALL[name], numbers((24, 6))[::-2].T)


@pytest.mark.parametrize("name", ["roll", "stack", "pad", "shift_left", "steps_with_borders"])
@pytest.mark.parametrize("dtype", [np.float16, ml_dtypes.bfloat16])
def test_16_bit_floats(name, dtype):
    check(ALL[name], numbers((6, 12), dtype))


def test_a_store_rounds_16_bit_floats():
    def steps(x):
        for _ in range(4):
            x[1:] = x[:-1] * x[1:]

    check(steps, np.linspace(0.9, 1.1, 40).astype(np.float16))


@pytest.mark.parametrize("name", ["flip", "roll", "diff", "concatenate", "repeat", "shift_right"])
def test_empty(name):
    check(ALL[name], np.zeros((0, 12)), strict=False)


@pytest.mark.parametrize("name", ["steps", "roll", "stack", "repeat", "steps_with_borders"])
def test_on_a_gpu(name):
    check(ALL[name], numbers((6, 12)), run=lambda x: on_simulated_gpu(ALL[name], x))


@pytest.mark.parametrize("seed", range(30))
def test_random_programs(seed, monkeypatch):
    treat_small_arrays_as_large(monkeypatch.setattr)
    function, args, source = program(seed)
    print(source)
    check(function, *args)


@pytest.mark.parametrize("name", ["flip", "roll", "diff", "stack", "pad", "repeat", "tile"])
def test_one_kernel_on_several_shapes(name):
    kernel = lw.kernel(ALL[name], strict=True)
    for shape in ((6, 12), (9, 12), (9, 24), (6, 12)):
        assert_same(kernel(numbers(shape)), ALL[name](numbers(shape)))


def test_arguments_that_overlap():
    def add(x, y):
        x[1:] += y[:-1]

    kernel = lw.kernel(add)
    kernel(numbers(50), numbers(50))
    ours, theirs = numbers(60), numbers(60)
    kernel(ours[5:55], ours[:50])
    add(theirs[5:55], theirs[:50])
    np.testing.assert_array_equal(ours, theirs)


@pytest.mark.parametrize(
    "fault",
    [
        lambda x: x[6],
        lambda x: x[0, 0, 0],
        lambda x: x[::0],
        lambda x: x[1.0],
        lambda x: x.reshape(5, -1),
        lambda x: x.reshape(0, -1),
        lambda x: x[1:] + x,
        lambda x: np.split(x, 5),
        lambda x: np.stack([x, x[1:]]),
        lambda x: np.concatenate([x, x[0]]),
        lambda x: np.concatenate([]),
        lambda x: np.roll(x, 1, 2),
        lambda x: np.pad(x, -1),
        lambda x: np.repeat(x, -1),
        lambda x: x.__setitem__(slice(1, None), x),
    ],
)
def test_errors_are_numpys(fault):
    x = numbers((6, 12))
    with pytest.raises((IndexError, ValueError)) as expected:
        fault(x)
    with pytest.raises(expected.type):
        lw.kernel(fault)(x)
    np.testing.assert_array_equal(x, numbers((6, 12)))
