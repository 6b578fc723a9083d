"""gguf's own block functions, unchanged, under the decorator."""

import numpy as np
import pytest

import lanewise as lw
from tests.low_bit.weights import blocks_of, with_infinities_and_nan

quants = pytest.importorskip("gguf.quants")


@pytest.fixture(autouse=True)
def silence_numpy():
    with np.errstate(all="ignore"):
        yield


@pytest.mark.parametrize("name", ["Q8_0", "Q4_0", "Q4_1", "Q5_0", "Q5_1", "MXFP4", "BF16"])
def test_quantizing_gives_the_same_bytes(name):
    function = getattr(quants, name).quantize_blocks
    fused = lw.kernel(function, strict=True)
    for count in (70, 2500, 70):
        x = blocks_of(32, count)
        x = x if name == "MXFP4" else with_infinities_and_nan(x)
        np.testing.assert_array_equal(fused(x), function(x), strict=True)
    assert fused.explain(x).is_cached


@pytest.mark.parametrize("name", ["Q8_0", "Q4_0", "Q5_0", "Q5_1", "Q4_K", "Q6_K", "MXFP4"])
def test_dequantizing_any_bytes_gives_the_same_numbers(name):
    format = getattr(quants, name)
    fused = lw.kernel(format.dequantize_blocks, strict=True)
    for count in (300, 37, 300):
        data = np.random.default_rng(count).integers(0, 256, (count, format.type_size), "uint8")
        data[0] = 0
        np.testing.assert_array_equal(fused(data), format.dequantize_blocks(data), strict=True)
    assert fused.explain(data).is_cached
