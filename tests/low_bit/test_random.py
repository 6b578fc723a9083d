import math
from fractions import Fraction

import numpy as np
import pytest

import lanewise as lw
from tests.quantization.exact import assert_same_bits, every

KEY = 0xDEADBEEF_12345678


def philox(counter, key):
    """On Python's integers, with a counter of 128 bits and a key of 64."""
    a, b, c, d = (counter >> 32 * i & 0xFFFFFFFF for i in range(4))
    k0, k1 = key % 2**32, key >> 32
    for _ in range(10):
        (high_a, low_a), (high_c, low_c) = (
            divmod(a * 0xD2511F53, 2**32),
            divmod(c * 0xCD9E8D57, 2**32),
        )
        a, b, c, d = high_c ^ b ^ k0, low_c, high_a ^ d ^ k1, low_a
        k0, k1 = (k0 + 0x9E3779B9) % 2**32, (k1 + 0xBB67AE85) % 2**32
    return [a, b, c, d]


def stream(key, size):
    return np.uint32([philox(i, key) for i in range(size // 4 + 1)]).ravel()[:size]


def test_the_published_known_answers():
    """Those of Random123. Only the first has a counter that a position can reach."""
    zeros = [0x6627E8D5, 0xE169C58D, 0xBC57AC4C, 0x9B00DBD8]
    assert philox(0, 0) == lw.random_bits(0, 4).tolist() == zeros
    assert philox(2**128 - 1, 2**64 - 1) == [0x408F276D, 0x41C83B0E, 0xA20BC7C6, 0x6D5451FD]
    digits_of_pi = philox(0x03707344_13198A2E_85A308D3_243F6A88, 0x299F31D0_A4093822)
    assert digits_of_pi == [0xD16CFE09, 0x94FDCCEB, 0x5001E420, 0x24126EA1]


@pytest.mark.parametrize("shape", [(), (0, 3), (1,), (1003,), (7, 11, 13)])
def test_an_element_depends_on_its_key_and_position(shape):
    for key in (1, 2, KEY, 2**64 - 1, np.uint64(KEY), np.array(7)):
        expected = stream(int(key), math.prod(shape)).reshape(shape)
        np.testing.assert_array_equal(lw.random_bits(key, shape), expected, strict=True)


@pytest.mark.parametrize(
    "use",
    [
        lambda bits, x: bits[:, 1:] ^ x[:, 1:],
        lambda bits, x: bits.T[::-1] + 1,
        lambda bits, x: bits + x[0],
        lambda bits, x: bits[:, ::2] + bits[:, :1],
        lambda bits, x: bits.max(axis=0),
        lambda bits, x: bits.sum(axis=1),
        lambda bits, x: bits.reshape(-1)[5:] >> 3,
    ],
)
def test_fused_in_any_order(use):
    fused = lw.kernel(lambda x, key: use(lw.random_bits(key, x.shape), x))
    for shape, order in (((9, 70), "C"), ((9, 70), "F"), ((12, 64), "C")):
        x = np.arange(math.prod(shape), dtype="uint32").reshape(shape).copy(order)
        for key in (3, 4, KEY):
            np.testing.assert_array_equal(fused(x, key), use(stream(key, x.size).reshape(shape), x))


def test_a_fixed_shape_does_not_follow_an_operand():
    fused = lw.kernel(lambda x: x.sum() * 0 + lw.random_bits(5, 40))
    for size in (40, 50):
        np.testing.assert_array_equal(fused(np.ones(size, "uint32")), stream(5, 40))


def test_positions_beyond_32_bits():
    for start in (2**34 - 32, 2**34 - 31):
        far = lw.kernel(lambda key, start=start: lw.random_bits(key, 2**35)[start : start + 64] + 0)
        expected = [philox(i // 4, KEY)[i % 4] for i in range(start, start + 64)]
        assert far(KEY).tolist() == expected


def test_any_thread_count():
    before, drawn = lw.get_num_threads(), []
    try:
        for threads in (1, 3):
            lw.set_num_threads(threads)
            drawn.append(lw.random_bits(KEY, 2**21 + 2))
    finally:
        lw.set_num_threads(before)
    np.testing.assert_array_equal(*drawn)
    assert drawn[0][-2:].tolist() == philox(2**19, KEY)[:2]


@pytest.mark.parametrize(
    ("dtype", "digits"), [("bfloat16", 8), ("float16", 11), ("float32", 24), ("float64", 53)]
)
def test_uniform_is_the_high_bits(dtype, digits):
    bits = stream(KEY, 1000).view("uint64" if digits > 32 else "uint32")
    expected = (bits >> (8 * bits.itemsize - digits)) / 2**digits
    drawn = lw.random_uniform(KEY, len(bits), dtype)
    assert drawn.dtype == dtype
    np.testing.assert_array_equal(drawn.astype("float64"), expected)


def test_bad_arguments():
    x = np.ones(2, "float32")
    for error, message, call in [
        (ValueError, "key is -1", lambda: lw.random_bits(-1, 3)),
        (TypeError, "key must be one integer", lambda: lw.random_bits(1.5, 3)),
        (TypeError, "key must be one integer", lambda: lw.random_bits(np.arange(3), 3)),
        (ValueError, "negative length", lambda: lw.random_bits(1, (2, -3))),
        (TypeError, "dtype is int8", lambda: lw.random_uniform(1, 3, "int8")),
        (TypeError, "noise is float32", lambda: lw.cast(x, "bfloat16", noise=x)),
        (TypeError, "noise is int64", lambda: lw.cast(x, "bfloat16", noise=5)),
        (TypeError, "cannot round", lambda: lw.cast(x, "bool", noise=np.uint8(1))),
        (ValueError, "broadcast", lambda: lw.cast(x, "bfloat16", noise=np.uint8([1, 2, 3]))),
    ]:
        with pytest.raises(error, match=message):
            call()


GRIDS = ["bfloat16", "float16", "float8_e4m3fn", "float8_e5m2fnuz", "float8_e8m0fnu"]
GRIDS += ["float4_e2m1fn", "int4", "uint8"]


@pytest.mark.parametrize("source", ["float32", "float64"])
@pytest.mark.parametrize("target", GRIDS)
def test_the_share_of_noise_that_rounds_outward_is_the_distance(source, target):
    with np.errstate(invalid="ignore"):
        grid = np.unique(every(target).astype("float64"))
    grid, rng = grid[np.isfinite(grid)], np.random.default_rng(0)
    near_zero = np.clip(np.searchsorted(grid, 0) + np.arange(-20, 20), 0, len(grid) - 2)
    i = np.concatenate([rng.integers(0, len(grid) - 1, 400), near_zero, [0, len(grid) - 2]])
    x = (grid[i] + rng.uniform(0.001, 0.999, len(i)) * (grid[i + 1] - grid[i])).astype(source)
    inner, outer = np.where(x > 0, [grid[i], grid[i + 1]], [grid[i + 1], grid[i]])
    exact = (
        [Fraction(float(each)) for each in three] for three in zip(x, inner, outer, strict=True)
    )
    least = np.array([2**32 - math.floor((v - a) / (b - a) * 2**32) for v, a, b in exact])
    for noise, expected in ((0 * least, inner), (least - 1, inner), (least, outer)):
        rounded = lw.cast(x, target, noise=noise.astype("uint32"))
        assert rounded.dtype == target
        np.testing.assert_array_equal(rounded.astype("float64"), expected)


@pytest.mark.parametrize("target", GRIDS)
def test_exact_values_infinities_and_nan_are_unchanged(target):
    with np.errstate(invalid="ignore"):
        x = np.append(every(target).astype("float32"), np.float32([np.inf, -np.inf, -0.0]))
    x = np.append(x, np.uint32([0x7FFFFFFF, 0xFFFFFFFF, 0x7F800001]).view("float32"))
    for noise in (0, 2**32 - 1):
        assert_same_bits(lw.cast(x, target, noise=np.uint32(noise)), lw.cast(x, target))


def test_the_mean_over_all_noise_is_exact():
    x, noise = np.float32([[1.2345678], [-3e-40], [-77.777]]), every("uint16")
    for bits in (noise, noise.astype("uint64") << 48):
        mean = lw.cast(x, "bfloat16", noise=bits).astype("float64").mean(axis=1, keepdims=True)
        np.testing.assert_array_equal(mean, x)
    assert lw.cast(np.int32(2**24 + 1), "float32", noise=noise).mean(dtype="float64") == 2**24 + 1
    assert lw.cast(np.int16(300), "int8", noise=noise[:2]).tolist() == [44, 44]


def test_overflow_saturation_and_the_gradient():
    x, noise = np.float32([450, -450]), np.uint8(255)
    assert np.isnan(lw.cast(x, "float8_e4m3fn", noise=noise)).all()
    assert lw.cast(x, "float8_e4m3fn", noise=noise, saturate=True).tolist() == [448, -448]
    slope = lw.grad(lambda x: lw.cast(x * 3, "bfloat16", noise=lw.random_bits(1, x.shape)).sum())
    assert slope(x).tolist() == [3, 3]
