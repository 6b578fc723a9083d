"""Fixed point and quantization.

One direct call on a matrix, with parameters for the whole tensor, for each row (the first axis)
or for each column (the last). lanewise checks the parameters' values within the time shown.
Numba and JAX run the same arithmetic, with whole-tensor parameters compiled in. ONNX Runtime
writes to memory that is bound ahead, and runs `fake_quantize` only as two operators, so it is
left out there. PyTorch multiplies by the scale's reciprocal, which is quicker and misses ties.
"""

from functools import partial

import numpy as np

import lanewise as lw
from benchmarks import peers
from benchmarks.case import Case
from benchmarks.onnx_runtime import one_operator
from benchmarks.setting import Setting, current_threads

SETTINGS = [Setting()]
SHAPES = [(16, 64), (128, 512), (3072, 768)]
AXES = {"per tensor": None, "first axis": 0, "last axis": 1}
ZERO_POINT = 3


def shift(x, k):
    mask = (1 << k) - 1
    return (x >> k) + ((x & mask) > (mask >> 1) + (x < 0))


def high_product(dtype):
    d, wide = 8 * dtype.itemsize - 1, f"int{16 * dtype.itemsize}"

    def under(np):
        widen = getattr(np, wide)
        return lambda a, b: np.minimum(widen(widen(a) * widen(b) + 2 ** (d - 1)) >> d, 2**d - 1)

    return under


def requantize_single(np):
    def scaled(x, m, s):
        y = (np.int64(x) * m + (np.int64(1) << (30 - s))) >> (31 - s)
        return np.minimum(np.maximum(y + ZERO_POINT, -128), 127)

    return scaled


def requantize_double(np):
    def scaled(x, m, s):
        """As gemmlowp has it: the left shift may overflow, and m is never the least int32."""
        k, x = np.int32(np.maximum(-s, 0)), np.int32(x << np.maximum(s, 0))
        high, mask = np.int32((np.int64(x) * m + 2**30) >> 31), np.int32((1 << k) - 1)
        y = np.int32((high >> k) + ((high & mask) > np.int32((mask >> 1) + (high < 0))))
        return np.minimum(np.maximum(y, -128 - ZERO_POINT), 127 - ZERO_POINT) + ZERO_POINT

    return scaled


def quantize(np):
    low, high = np.float32(-128), np.float32(127)
    return lambda x, scale, zero: np.minimum(np.maximum(np.rint(x / scale) + zero, low), high)


def dequantize(np):
    return lambda q, scale, zero: np.float32(np.int32(q) - np.int32(zero)) * scale


def fake_quantize(np):
    low, high = np.float32(-128), np.float32(127)
    return lambda x, scale, zero: (
        (np.minimum(np.maximum(np.rint(x / scale) + zero, low), high) - zero) * scale
    )


def same_arithmetic(under, dtype):
    """Numba's loops and JAX, on the function that `under(np)` gives for their own NumPy."""

    def loops(x, *parameters):
        import numba

        names = {"f": numba.njit(under(np), error_model="numpy"), "np": np, "dtype": dtype}
        names |= {f"p{i}": each for i, each in enumerate(parameters)}
        arrays = {name: value for name, value in names.items() if isinstance(value, np.ndarray)}
        index = {(len(x), 1): "[i, 0]", x.shape[1:]: "[j]", x.shape: "[i, j]", (): ""}
        operands = (f"p{i}{index[np.shape(each)]}" for i, each in enumerate(parameters))
        exec(
            f"def loops(x, {', '.join(arrays)}):\n"
            "    y = np.empty(x.shape, dtype)\n"
            "    for i in range(x.shape[0]):\n"
            "        for j in range(x.shape[1]):\n"
            f"            y[i, j] = f(x[i, j], {', '.join(operands)})\n"
            "    return y",
            names,
        )
        return partial(numba.njit(names["loops"]), x, *arrays.values())

    def with_jax(jax):
        return lambda *inputs: under(jax.numpy)(*inputs).astype(dtype)

    return {"numba": loops} | peers.jax_jit(with_jax)


def onnx_runtime(name, axis):
    def prepare(x, scale, zero):
        constants = np.squeeze(scale), np.squeeze(np.asarray(zero, "int8"))
        return one_operator(name, x, *constants, threads=current_threads(), axis=axis or 0)

    return {"onnxruntime": prepare}


def pytorch(name, axis):
    def prepare(x, scale, zero):
        import torch

        x, along = peers.to_torch(x), () if axis is None else (axis,)
        if axis is not None:
            scale, zero = torch.tensor(scale.ravel()), torch.tensor(zero.ravel(), dtype=torch.int32)
        else:
            scale = float(scale)
        per = "per_tensor" if axis is None else "per_channel"
        if name == "fake_quantize":
            fake = getattr(torch, f"fake_quantize_{per}_affine")
            return partial(fake, x, scale, zero, *along, -128, 127)
        if name == "quantize":
            return partial(getattr(torch, f"quantize_{per}"), x, scale, zero, *along, torch.qint8)
        return getattr(torch, f"_make_{per}_quantized_tensor")(x, scale, zero, *along).dequantize

    return {"torch": prepare}


def draw(rng, low, high, dtype, shape):
    drawn = np.asarray(rng.uniform(low, high, shape)).astype(dtype)
    # A parameter for the whole tensor is a Python integer or a float32.
    return drawn if shape else drawn[()] if dtype == "float32" else drawn.item()


def functions(axis):
    """Each row's name, function and peers, and the interval and type of each operand."""
    for dtype in map(np.dtype, ("int8", "int16", "int32", "int64")):
        x = np.iinfo(dtype).min, np.iinfo(dtype).max, dtype
        others = same_arithmetic(lambda np: shift, dtype)
        yield f"rounding_shift_right {dtype}", lw.rounding_shift_right, others, [x, (1, 7, dtype)]
        if dtype != "int64":
            others = same_arithmetic(high_product(dtype), dtype)
            yield f"round_mulh_saturate {dtype}", lw.round_mulh_saturate, others, [x, x]

    operands = [(-3e4, 3e4, "int32"), (2**30, 2**31, "int32"), (-10, -6, "int32")]
    for rounding, under in (("double", requantize_double), ("single", requantize_single)):
        function = partial(lw.requantize, zero_point=ZERO_POINT, rounding=rounding)
        yield f"requantize {rounding}", function, same_arithmetic(under, np.int8), operands

    x, q, grid = (-4, 4, "float32"), (-128, 127, "int8"), [(0.02, 0.05, "float32"), (-9, 9, "int8")]
    others = same_arithmetic(quantize, np.int8) | onnx_runtime("QuantizeLinear", axis)
    yield "quantize", lw.quantize, others | pytorch("quantize", axis), [x, *grid]
    others = same_arithmetic(dequantize, np.float32) | onnx_runtime("DequantizeLinear", axis)
    yield "dequantize", lw.dequantize, others | pytorch("dequantize", axis), [q, *grid]
    others = same_arithmetic(fake_quantize, np.float32) | pytorch("fake_quantize", axis)
    yield "fake_quantize", partial(lw.fake_quantize, qmin=-128, qmax=127), others, [x, *grid]


def inputs(operands, shape, axis, rng):
    along = {None: (), 0: (shape[0], 1), 1: shape[1:]}[axis]
    return [draw(rng, *each, along if i else shape) for i, each in enumerate(operands)]


def plain_copy(x, *parameters):
    return x.copy


def cases(setting):
    for shape in SHAPES:
        for column, axis in AXES.items():
            for name, function, contenders, operands in functions(axis):
                yield Case(
                    f"{shape[0]} x {shape[1]}",
                    name,
                    column,
                    inputs=partial(inputs, operands, shape, axis),
                    lanewise=peers.direct(function),
                    peers=contenders,
                    references={"copy": plain_copy},
                    tolerance=0.05 if name in ("quantize", "fake_quantize") else None,
                )
