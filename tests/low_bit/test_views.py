"""`view` as another type, `packbits` and `unpackbits`, against NumPy."""

import ml_dtypes
import numpy as np
import pytest

import lanewise as lw
from tests.views.against_numpy import check

TYPES = ["uint8", "float16", "int32", "float32", "uint64"]


def random_bytes(*shape):
    """Small enough that they make no NaN."""
    return np.random.default_rng(0).integers(0, 120, shape, "uint8")


@pytest.mark.parametrize("target", TYPES)
@pytest.mark.parametrize("source", ["uint8", "float16", "float64"])
def test_a_computed_array_and_an_argument(source, target):
    def viewed(x):
        return -(-x).view(target)[:, ::-1], -x.view(target), (-x).view(target)

    kernel = check(viewed, random_bytes(5, 48).view(source))
    x = random_bytes(3, 16).view(source)
    np.testing.assert_array_equal(kernel(x)[0], viewed(x)[0], strict=True)


@pytest.mark.parametrize(
    "narrow", ["bfloat16", "float16", "float8_e4m3fn", "float8_e8m0fnu", "int4", "float4_e2m1fn"]
)
def test_every_pattern_of_a_narrow_type_is_kept(narrow):
    bits = np.dtype(f"u{np.dtype(narrow).itemsize}")
    every = np.arange(256**bits.itemsize).astype(bits)
    check(lambda x: x.view(bits) ^ 1, every.view(narrow))
    check(lambda x: (x ^ 1).view(narrow).view(bits) + 1, every)
    check(lambda x: np.concatenate([(x ^ 1).view(narrow), x.view(narrow)]).view("u1") + 1, every)
    check(lambda x: x.astype(narrow).view(bits) + 1, np.float32([1, 2.5, 6]))


def test_a_16_bit_result_is_rounded_before_its_bits_are_read():
    x = np.linspace(1, 2, 99).astype(ml_dtypes.bfloat16)
    check(lambda x: (x * x).view(np.uint16) + 0, x)


def test_bools():
    check(lambda x: ((x > 50).view(np.uint8) * 3, ~(x & 6).view(bool)), random_bytes(40))
    check(lambda x: x.view(np.uint8) + 1, random_bytes(40).view(bool))


@pytest.mark.parametrize("target", ["uint8", "int32", "uint64", "bfloat16", "bool"])
def test_a_write_through_a_view_reaches_the_array(target):
    def write(x):
        y = x + 1
        y.view(target)[1:, ::2] = 1
        x.view(target)[0] = y.view(target)[1] > 0
        seen = y.view("uint32")
        y[0] = 7
        seen[-1] += 1
        return y * 2, seen + 0

    check(write, random_bytes(3, 16).view("int32"), strict=False)


def test_assigning_one_view_to_another_converts():
    def convert(x):
        y = x * 2
        y.view("int32")[...] = y.view("float32")
        return y

    check(convert, np.float32([1.5, 8]), strict=False)


def test_scalars_and_what_a_view_says_of_itself():
    def ask(x):
        v = (x + 1).view("uint8")
        facts = v.shape, v.dtype.name, v.itemsize, x.view("int32").dtype.name
        return x.max().view("int32"), v.T.reshape(-1) + 1, str(facts)

    check(ask, np.ones((2, 3), "float32"))


@pytest.mark.parametrize(
    "bad",
    [
        lambda x: (x + 1).T.view("uint8"),
        lambda x: (x + 1).view("uint64"),
        lambda x: (x + 1)[:, ::2].view("uint8"),
        lambda x: x.view("uint64"),
        lambda x: x.max().view("uint8"),
    ],
)
def test_numpys_errors(bad):
    with pytest.raises(ValueError, match=r"(?i)dtype"):
        lw.kernel(bad)(np.ones((2, 3), "float32"))


def test_bits_have_no_gradient():
    power = lambda x: (x.view("int32") & 0x7F800000).view("float32")  # noqa: E731
    slope = lw.grad(lambda x: (x / power(x)).sum())
    assert slope(np.float32([3, 9])).tolist() == [1 / 2, 1 / 8]


@pytest.mark.parametrize(("axis", "bitorder"), [(None, "big"), (0, "little"), (-1, "little")])
def test_packing_bits(axis, bitorder):
    def both(x):
        options = {"axis": axis, "bitorder": bitorder}
        packed = np.packbits(x > 60, **options), np.packbits(x & 6, **options)
        return *packed, np.unpackbits(x, **options), np.unpackbits(x, count=-3, **options)

    check(both, random_bytes(11, 24))
