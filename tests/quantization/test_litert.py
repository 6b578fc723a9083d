"""`requantize` against an int8 CONV_2D that LiteRT's reference kernels run."""

import numpy as np
import pytest

import lanewise as lw

flatbuffers = pytest.importorskip("flatbuffers")
litert = pytest.importorskip("ai_edge_litert.interpreter")
schema = pytest.importorskip("ai_edge_litert.schema_py_generated")

REFERENCE_ROUNDING = "double"
"""What the reference kernels of the pinned release do."""
OUTPUT_ZERO_POINT, INPUT_ZERO_POINT = -11, 5


def table(name, **fields):
    made = getattr(schema, f"{name}T")()
    vars(made).update(fields)
    return made


def tensor(kind, shape, scale, zero_point=0, buffer=0):
    scale = np.atleast_1d(scale)
    zero_point = np.full(scale.shape, zero_point, np.int64)
    quantization = table("QuantizationParameters", scale=scale, zeroPoint=zero_point)
    kind = getattr(schema.TensorType, kind)
    return table("Tensor", type=kind, shape=shape, buffer=buffer, quantization=quantization)


def convolve(image, weights, bias, scales, activation):
    """CONV_2D without padding. `scales` are the image's, the weights' and the output's."""
    height, width = np.subtract(image.shape[1:3], weights.shape[1:3]) + 1
    tensors = [
        tensor("INT8", image.shape, scales[0], INPUT_ZERO_POINT),
        tensor("INT8", weights.shape, scales[1], buffer=1),
        tensor("INT32", bias.shape, scales[0] * scales[1], buffer=2),
        tensor("INT8", (1, height, width, len(weights)), scales[2], OUTPUT_ZERO_POINT),
    ]
    options = table(
        "Conv2DOptions",
        padding=schema.Padding.VALID,
        strideW=1,
        strideH=1,
        fusedActivationFunction=getattr(schema.ActivationFunctionType, activation),
    )
    operator = table(
        "Operator",
        inputs=[0, 1, 2],
        outputs=[3],
        builtinOptionsType=schema.BuiltinOptions.Conv2DOptions,
        builtinOptions=options,
    )
    code = schema.BuiltinOperator.CONV_2D
    constants = (table("Buffer", data=each.ravel().view(np.uint8)) for each in (weights, bias))
    model = table(
        "Model",
        version=3,
        operatorCodes=[table("OperatorCode", builtinCode=code, deprecatedBuiltinCode=code)],
        subgraphs=[
            table("SubGraph", tensors=tensors, inputs=[0], outputs=[3], operators=[operator])
        ],
        buffers=[table("Buffer"), *constants],
    )
    builder = flatbuffers.Builder()
    builder.Finish(model.Pack(builder), file_identifier=b"TFL3")
    interpreter = litert.Interpreter(
        model_content=bytes(builder.Output()),
        experimental_op_resolver_type=litert.OpResolverType.BUILTIN_REF,
    )
    interpreter.allocate_tensors()
    interpreter.set_tensor(0, image)
    interpreter.invoke()
    return interpreter.get_tensor(3)


@lw.kernel
def output_stage(sums, bias, m, s, qmin, rounding):
    return lw.requantize(sums + bias, m, s, OUTPUT_ZERO_POINT, rounding=rounding, qmin=qmin)


@pytest.mark.parametrize("activation, qmin", [("NONE", None), ("RELU", OUTPUT_ZERO_POINT)])
def test_int8_convolution(activation, qmin):
    rng, channels = np.random.default_rng(0), 48
    image = rng.integers(-8, 18, (1, 34, 34, 3), np.int8)
    # Larger weights get smaller scales, so that shifts from -9 to 2 all give results in range.
    size = np.geomspace(1, 127, channels)
    weights = np.rint(rng.uniform(-1, 1, (channels, 3, 3, 3)) * size[:, None, None, None])
    weights, bias = weights.astype(np.int8), rng.integers(-50, 50, channels, np.int32)
    scales = np.float32(0.02), (5 / size**1.5).astype(np.float32), np.float32(0.047)
    expected = convolve(image, weights, bias, scales, activation)

    centred = image.astype(np.int32) - INPUT_ZERO_POINT
    windows = np.lib.stride_tricks.sliding_window_view(centred, (3, 3), axis=(1, 2))
    sums = np.einsum("nyxcij,oijc->nyxo", windows, weights.astype(np.int32))
    m, s = lw.quantize_multiplier(float(scales[0]) * scales[1].astype(float) / float(scales[2]))
    assert (s.min(), s.max()) == (-9, 2)
    matches = {
        rounding: np.array_equal(output_stage(sums, bias, m, s, qmin, rounding), expected)
        for rounding in ("double", "single")
    }
    assert [rounding for rounding in matches if matches[rounding]] == [REFERENCE_ROUNDING]
