"""Fixed-point arithmetic and quantization, exact to the bit."""

from lanewise.ops.quantization.affine import dequantize, fake_quantize, quantize
from lanewise.ops.quantization.fixed_point import (
    add_saturate,
    round_mulh_saturate,
    rounding_shift_right,
    subtract_saturate,
)
from lanewise.ops.quantization.rescaling import quantize_multiplier, requantize

__all__ = [
    "add_saturate",
    "dequantize",
    "fake_quantize",
    "quantize",
    "quantize_multiplier",
    "requantize",
    "round_mulh_saturate",
    "rounding_shift_right",
    "subtract_saturate",
]
