import pickle

import ml_dtypes
import numpy as np
import pytest

import lanewise as lw
from lanewise.types.encoding import encode
from tests.quantization.exact import assert_same_bits, every

FLOATS = ["float4_e2m1fn", "float8_e8m0fnu", "float8_e4m3fnuz", "float8_e5m2fnuz"]
NIBBLES = ["int4", "uint4"]


@pytest.fixture(autouse=True)
def silence_numpy():
    with np.errstate(all="ignore"):
        yield


def assert_same_bytes(result, expected):
    assert result.dtype == expected.dtype
    np.testing.assert_array_equal(result.view("u1"), expected.view("u1"))


@pytest.mark.parametrize("target", FLOATS)
@pytest.mark.parametrize("source", ["float16", "bfloat16", "int16", "uint16"])
def test_every_16_bit_input_against_ml_dtypes(source, target):
    x, info = every(source), ml_dtypes.finfo(target)
    wide = x.astype("float32")
    assert_same_bytes(lw.cast(x, target), wide.astype(target))
    clamped = np.clip(wide, float(info.min), float(info.max))
    assert_same_bits(lw.cast(x, target, saturate=True), clamped.astype(target))


@pytest.mark.parametrize("source", FLOATS + NIBBLES)
def test_every_byte_is_read_as_ml_dtypes_reads_it(source):
    x = every(source)
    for target in ("float32", "float64", "bfloat16", "float8_e5m2"):
        assert_same_bits(lw.cast(x, target), x.astype("float32").astype(target))
    np.testing.assert_array_equal(lw.cast(x, "bool"), x.astype("float32") != 0)
    assert_same_bits(lw.cast(np.array([False, True]), source), np.float32([0, 1]).astype(source))


@pytest.mark.parametrize("source", ["float32", "float64"])
@pytest.mark.parametrize("target", FLOATS)
def test_one_rounding_beside_every_tie(source, target):
    grid = every(target)[: encode(float(ml_dtypes.finfo(target).max), lw.element_type(target)) + 1]
    values, below = grid.astype("float64"), np.arange(len(grid) - 1)
    ties = ((values[:-1] + values[1:]) / 2).astype(source)
    x = np.stack([np.nextafter(ties, 0), ties, np.nextafter(ties, np.inf)])
    tie_goes_up = 1 if target == "float8_e8m0fnu" else below % 2
    expected = grid[np.stack([below, below + tie_goes_up, below + 1])]
    assert_same_bytes(lw.cast(x, target), expected)
    folded = [encode(number, lw.element_type(target)) for number in x.ravel().tolist()]
    assert folded == expected.view("u1").ravel().tolist()


@pytest.mark.parametrize("target", FLOATS)
def test_extremes_at_run_time_and_as_constants(target):
    x = np.array([0, -0.0, 1e-300, -1e-300, 1e300, -1e300, np.inf, -np.inf, np.nan, -1])
    assert_same_bytes(lw.cast(x, target), x.astype(target))
    assert [encode(n, lw.element_type(target)) for n in x.tolist()] == list(
        x.astype(target).tobytes()
    )


@pytest.mark.parametrize("target", NIBBLES)
def test_four_bit_integers_wrap_saturate_and_truncate(target):
    info = ml_dtypes.iinfo(target)
    for source in ("int16", "uint16", "int8", *NIBBLES):
        x = every(source)
        wide = x.astype("int32")
        assert_same_bytes(
            lw.cast(x, target, saturate=True), wide.clip(info.min, info.max).astype(target)
        )
        if source != target:
            assert_same_bytes(lw.cast(x, target), wide.astype(target))
    x = every("float16")
    whole = np.nan_to_num(x.astype("float32")).clip(info.min, info.max).astype("int8")
    assert_same_bytes(lw.cast(x, target), whole.astype(target))
    there_and_back = lw.kernel(lambda x: lw.cast(lw.cast(x, target), "int32"))
    x = np.arange(-40, 40)
    np.testing.assert_array_equal(there_and_back(x), x.astype(target).astype("int32"))


@pytest.mark.parametrize("dtype", NIBBLES)
def test_quantize_to_four_bits(dtype):
    x, info = np.linspace(-6, 6, 97, dtype="float32"), ml_dtypes.iinfo(dtype)
    steps = np.clip(np.rint(x * 2) + 3, info.min, info.max).astype("int8")
    q = lw.quantize(x, 0.5, 3, dtype=dtype)
    assert_same_bytes(q, steps.astype(dtype))
    assert_same_bytes(lw.quantize(x, 0.5, np.array(3).astype(dtype)), q)
    np.testing.assert_array_equal(lw.dequantize(q, 0.5, 3), (steps - 3) / 2)
    halved = lw.requantize(np.int32([-90, 6, 90]), 2**30, 0, rounding="single", dtype=dtype)
    assert halved.astype(int).tolist() == [info.min, 3, info.max]
    with pytest.raises(ValueError, match="zero_point is 16"):
        lw.quantize(x, 0.5, 16, dtype=dtype)
    with pytest.raises(ValueError, match="zero_point is 16"):
        lw.dequantize(q, 0.5, 16)


@pytest.mark.parametrize("dtype", ["float4_e2m1fn", "float8_e4m3fn", "float8_e5m2fnuz"])
def test_quantize_to_small_floats(dtype):
    x, largest = np.float32([0, 0.3, -5, 1e9, -np.inf]), float(ml_dtypes.finfo(dtype).max)
    scale = np.array(2.0).astype("float8_e8m0fnu")
    q = lw.quantize(x, scale, dtype=dtype)
    assert_same_bytes(q, np.clip(x / 2, -largest, largest).astype(dtype))
    np.testing.assert_array_equal(lw.dequantize(q, scale), q.astype("float32") * 2)
    assert lw.dequantize(q[1], scale[()]) == float(q[1]) * 2
    with pytest.raises(TypeError, match="takes no zero_point"):
        lw.quantize(x, 2.0, 1, dtype=dtype)


@pytest.mark.parametrize("name", FLOATS + NIBBLES)
def test_they_are_moved_but_have_no_arithmetic_of_ours(name):
    element, x = lw.element_type(name), np.float32([1, 2, 4, 1]).astype(name)
    assert pickle.loads(pickle.dumps(element)) is element and element.dtype == name
    for function in (lw.abs, lw.sum):
        with pytest.raises(TypeError, match="for storage"):
            function(x)

    def moved(x, index):
        return np.concatenate([x[::-1], x[index]]), x + x, np.zeros_like(x), x == x[0], x.max()

    index = np.array([2, 2, 0])
    for result, expected in zip(lw.kernel(moved)(x, index), moved(x, index), strict=True):
        assert (result.dtype, result.tobytes()) == (expected.dtype, expected.tobytes())
