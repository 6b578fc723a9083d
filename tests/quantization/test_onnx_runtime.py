"""`quantize` and `dequantize` against ONNX Runtime's QuantizeLinear and DequantizeLinear."""

import numpy as np
import pytest

import lanewise as lw
from benchmarks.onnx_runtime import one_operator
from tests.quantization.exact import assert_exact, assert_same_bits

pytest.importorskip("onnxruntime")

SHAPE = 37, 5, 67
AXES = [None, 0, 2]


def parameters(rng, axis, source, dtype):
    """A scale and a zero point as ONNX takes them, and the shape that broadcasts them."""
    shape, info = () if axis is None else SHAPE[axis], np.iinfo(dtype)
    scale = np.asarray(rng.uniform(0.001, 0.3, shape), source)
    zero = np.asarray(rng.integers(info.min, info.max, shape), dtype)
    return scale, zero, (-1, 1, 1) if axis == 0 else (-1,)


@pytest.mark.parametrize("axis", AXES)
@pytest.mark.parametrize("dtype", ["int8", "uint8", "int16", "uint16"])
@pytest.mark.parametrize("source", ["float32", "float16"])
def test_quantize(source, dtype, axis):
    rng = np.random.default_rng(0)
    scale, zero, along = parameters(rng, axis, source, dtype)
    # Half of these are ties but for rounding, where a product with the reciprocal goes wrong.
    x = (rng.integers(-600, 600, SHAPE) / 2 * scale.reshape(along)).astype(source)
    expected = one_operator("QuantizeLinear", x, scale, zero, axis=axis or 0)()
    assert_exact(lw.quantize(x, scale.reshape(along), zero.reshape(along)), expected, dtype)


@pytest.mark.parametrize("axis", AXES)
@pytest.mark.parametrize("dtype", ["int8", "uint8", "int16", "uint16", "int32"])
@pytest.mark.parametrize("target", ["float32", "float16"])
def test_dequantize(target, dtype, axis):
    rng = np.random.default_rng(0)
    scale, zero, along = parameters(rng, axis, target, dtype)
    if dtype == "int32":  # ONNX allows it no other zero point.
        zero[...] = 0
    q = rng.integers(np.iinfo(dtype).min, np.iinfo(dtype).max, SHAPE, dtype, endpoint=True)
    expected = one_operator("DequantizeLinear", q, scale, zero, axis=axis or 0)()
    result = lw.dequantize(q, scale.reshape(along), zero.reshape(along), dtype=target)
    assert_same_bits(result, expected)
