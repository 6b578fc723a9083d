"""Arithmetic, tests and bits on every type, against Python's integers and MPFR."""

import itertools
import math
from fractions import Fraction

import numpy as np
import pytest

import lanewise as lw
from tools.accuracy import measure, oracle, reference, samples
from tools.accuracy.reference import FLOATS, INTEGERS, TYPES, assert_same

UNARY = [name for name in reference.EXACT if measure.arity(name) == 1]


def operands(types, count=1500):
    """All combinations of edge values (thinned for three operands), then random ones."""
    rng = np.random.default_rng(0)
    edges = [samples.edge_values(t) for t in types]
    grids = np.meshgrid(*edges, indexing="ij")
    return [
        np.concatenate(
            [grid.ravel()[:: 1 + 10 * (grid.size > 5000)], samples.any_values(rng, t, count)]
        )
        for grid, t in zip(grids, types, strict=True)
    ]


def check(name, *arguments):
    """The right bits in the right type, or a refusal wherever NumPy refuses the types."""
    try:
        reference.loop_types(name, arguments)
    except TypeError:
        with pytest.raises(TypeError, match=name):
            getattr(lw, name)(*arguments)
    else:
        assert_same(getattr(lw, name)(*arguments), reference.result(name, *arguments), arguments)


@pytest.mark.parametrize(
    ("name", "dtype"),
    [(n, t) for n in reference.EXACT for t in TYPES if n != "pow" or t not in FLOATS],
)
def test_on_one_type(name, dtype):
    check(name, *operands([dtype] * measure.arity(name)))


@pytest.mark.parametrize("dtype", ["float16", "bfloat16"])
@pytest.mark.parametrize("name", [n for n in UNARY if n not in ("bitwise_invert", "relu")])
def test_on_every_16_bit_input(name, dtype):
    """float64 holds over twice the bits, so rounding its result again cannot change it."""
    x = samples.every_value(dtype)
    with np.errstate(all="ignore"):
        wide = getattr(np, name)(oracle.widen(x))
        expected = wide if wide.dtype == bool else wide.astype(dtype)
    assert_same(getattr(lw, name)(x), expected, [x])


@pytest.mark.parametrize("dtype", FLOATS)
@pytest.mark.parametrize("name", ["fmod", "remainder", "floor_divide"])
def test_division_in_every_binade(name, dtype):
    check(name, *samples.draw(dtype, 2, 2**14))


@pytest.mark.parametrize("dtype", FLOATS)
def test_fma_rounds_once(dtype):
    """A product on a tie, and an addend too small to survive a first rounding in a wider type."""
    form = oracle.float_format(np.dtype(dtype))
    odd = 2 ** (form.precision - 1) + np.arange(1, 40, 2)
    tiny = np.ldexp(1.0, np.arange(form.min_exponent - form.precision + 1, 0, 3))
    a, c = np.meshgrid(odd, np.concatenate([tiny, -tiny]))
    check("fma", a.astype(dtype), np.array(1.5, dtype), c.astype(dtype))


@pytest.mark.parametrize("dtype", FLOATS)
@pytest.mark.parametrize("ties", ["even", "away", "up"])
def test_round(ties, dtype):
    def nearest(x):
        if not math.isfinite(x):
            return x
        up, down = math.floor(Fraction(x) + Fraction(1, 2)), math.ceil(Fraction(x) - Fraction(1, 2))
        picks = {"up": up, "away": up if x > 0 else down, "even": down if up % 2 else up}
        return math.copysign(picks[ties], x)

    (x,) = operands([dtype])
    x = np.concatenate([x, samples.neighbours(np.arange(9) / 2, dtype)])
    expected = np.array(list(map(nearest, reference.numbers(x)))).astype(dtype)
    assert_same(lw.round(x, ties=ties), expected, [x])


@pytest.mark.parametrize("dtype", ["int8", "uint64", "int64", *FLOATS])
@pytest.mark.parametrize("equal_nan", [False, True])
def test_isclose(dtype, equal_nan):
    def close(a, b):
        if not (math.isfinite(a) and math.isfinite(b)):
            return a == b or (equal_nan and a != a and b != b)
        return abs(a - b) <= 0.5 + 0.25 * abs(b)

    a, b = operands([dtype] * 2)
    expected = np.array(list(map(close, reference.numbers(a), reference.numbers(b))))
    assert_same(lw.isclose(a, b, rtol=0.25, atol=0.5, equal_nan=equal_nan), expected, [a, b])


@pytest.mark.parametrize("types", list(itertools.combinations(TYPES, 2)), ids=str)
@pytest.mark.parametrize("name", ["subtract", "less"])
def test_on_two_types(name, types):
    check(name, *operands(types, 200))


@pytest.mark.parametrize("name", reference.COMPARISONS)
def test_signed_and_unsigned_64_bit_integers_compare_exactly(name):
    check(name, *operands(["int64", "uint64"]))
    check(name, *operands(["uint64", "int64"]))


@pytest.mark.parametrize("dtype", TYPES)
@pytest.mark.parametrize("name", ["multiply", "divide", "greater", "logical_xor"])
def test_python_scalars_are_weak(name, dtype):
    (x,) = operands([dtype], 200)
    for scalar in (True, 3, 0.1, math.nan):
        check(name, x, scalar)


@pytest.mark.parametrize("dtype", INTEGERS)
def test_python_integer_outside_the_type(dtype):
    x = samples.edge_values(dtype)
    for scalar in (np.iinfo(dtype).min - 1, np.iinfo(dtype).max + 1, 10**30):
        assert_same(lw.less(x, scalar), np.full(x.shape, scalar > 0), [x])
        with pytest.raises(OverflowError):
            lw.add(x, scalar)


@pytest.mark.parametrize("dtype", ["bool", *INTEGERS])
def test_integers_enter_float_functions_as_the_narrowest_wide_float(dtype):
    x = samples.edge_values(dtype)
    entered = np.float32 if x.itemsize <= 2 else np.float64
    assert_same(lw.exp(x), lw.exp(x.astype(entered)), [x])


def test_any_nonzero_byte_is_true():
    mask = np.arange(256, dtype=np.uint8).view(bool)
    clean = np.arange(256) != 0
    for name in ("equal", "less", "add", "bitwise_and", "bitwise_xor", "logical_xor", "maximum"):
        assert_same(getattr(lw, name)(mask, mask[::-1]), getattr(np, name)(clean, clean[::-1]), [])
    assert_same(lw.bitwise_invert(mask), ~clean, [])
    assert_same(lw.cast(mask, "int32"), clean.astype(np.int32), [])
    assert_same(lw.cast(mask, "bool"), clean, [])


def test_integer_inputs_that_other_libraries_got_wrong():
    assert lw.fmod(np.int64([-(2**63), 5]), np.int64([-1, 0])).tolist() == [0, 0]
    assert lw.pow(np.int8([2]), 64).tolist() == [0]
    assert lw.pow(np.int64([3]), 64).tolist() == [8733086111712066817]
    assert lw.bitwise_right_shift(np.int64([1000]), 64).tolist() == [0]
