"""Convert a checkpoint's weights to formats of 4 to 16 bits, and report the size and error of each.

It needs huggingface_hub, safetensors and tqdm.
"""

import argparse
from pathlib import Path

import numpy as np
from huggingface_hub import hf_hub_download
from safetensors import safe_open
from tqdm import tqdm

import lanewise as lw

DEFAULT_MODEL = "sentence-transformers/all-MiniLM-L6-v2"
FLOAT8 = lw.element_type("float8_e4m3fn")
FLOAT4 = lw.element_type("float4_e2m1fn")


def scale_to(largest, weights, axis=None):
    """The scale that takes the largest weight along `axis` to `largest`; 1 if all are 0."""
    peak = np.abs(lw.cast(weights, "float32")).max(axis=axis, keepdims=True)
    return np.where(peak > 0, peak / largest, 1)


@lw.kernel
def to_int8(weights):
    """With a scale for each output channel, which is the first axis."""
    scale = scale_to(127, weights, axis=tuple(range(1, weights.ndim)))
    return lw.quantize(weights, scale, qmin=-127), scale


@lw.kernel
def to_float8(weights):
    """With one scale for the tensor."""
    scale = scale_to(float(FLOAT8.max), weights)
    return lw.quantize(weights, scale, dtype=FLOAT8), scale


def in_blocks(weights, length):
    """Rows of `length` weights, the last filled up with zeros, and the largest size in each."""
    flat = lw.cast(weights, "float32").reshape(-1)
    if missing := -flat.size % length:
        flat = np.pad(flat, (0, missing))
    blocks = flat.reshape(-1, length)
    return blocks, np.abs(blocks).max(axis=1, keepdims=True)


def packed(codes):
    """Two 4-bit codes to a byte, the first in the low half."""
    bits = codes.view(np.uint8)
    return bits[:, 0::2] | bits[:, 1::2] << 4


@lw.kernel
def to_int4(weights):
    """Groups of 64 integers from -7 to 7, each with a float16 scale."""
    blocks, peak = in_blocks(weights, 64)
    scale = lw.cast(peak / 7, "float16")
    return packed(lw.quantize(blocks, scale, dtype="int4", qmin=-7)), scale


@lw.kernel
def to_mxfp4(weights):
    """Blocks of 32 float4, each with the power of two that takes its peak to [4, 8)."""
    blocks, peak = in_blocks(weights, 32)
    power = (peak.view(np.uint32) & 0x7F80_0000).view(np.float32)
    scale = lw.cast(power / 4, "float8_e8m0fnu", saturate=True)
    return packed(lw.quantize(blocks, scale, dtype=FLOAT4)), scale


@lw.kernel
def to_nvfp4(weights):
    """Blocks of 16 float4, each with a float8 scale, under one float32 scale for the tensor."""
    blocks, peak = in_blocks(weights, 16)
    overall = scale_to(float(FLOAT4.max) * float(FLOAT8.max), peak)
    scale = lw.quantize(peak / float(FLOAT4.max), overall, dtype=FLOAT8)
    return packed(lw.quantize(blocks, lw.dequantize(scale, overall), dtype=FLOAT4)), scale, overall


@lw.kernel
def restored(stored, nibbles=None):
    """Any format's codes times its scales. `nibbles` is the type of codes that are packed."""
    codes, *scales = stored
    if nibbles:
        codes = np.stack([codes & 15, codes >> 4], axis=-1).reshape(len(codes), -1).view(nibbles)
    weights = lw.cast(codes, "float32")
    for scale in scales:
        weights = weights * lw.cast(scale, "float32")
    return weights


FORMATS = {
    "int8": (to_int8, None),
    "bfloat16": (lambda weights: (lw.cast(weights, "bfloat16"),), None),
    "float8": (to_float8, None),
    "int4": (to_int4, "int4"),
    "MXFP4": (to_mxfp4, FLOAT4.name),
    "NVFP4": (to_nvfp4, FLOAT4.name),
}


def round_trip(weights, convert, nibbles):
    """The bytes that a format takes, and its largest absolute error."""
    stored = convert(weights)
    back = restored(stored, nibbles).reshape(-1)[: weights.size].reshape(weights.shape)
    return sum(part.nbytes for part in stored), lw.compare(back, weights).max_abs


def errors(path):
    """For each weight matrix: its name, shape and largest magnitude, and `round_trip`'s results."""
    with safe_open(path, framework="numpy") as checkpoint:
        for name in tqdm(checkpoint.keys(), unit="tensor", leave=False):
            weights = checkpoint.get_tensor(name)
            # Biases and normalisation weights are too small to be worth converting.
            if weights.ndim > 1 and lw.element_type(weights.dtype).kind == "float":
                sizes, worst = zip(
                    *(round_trip(weights, *each) for each in FORMATS.values()), strict=True
                )
                yield name, weights.shape, float(lw.max(lw.abs(weights))), sizes, worst


def main(arguments=None):
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "model", nargs="?", default=DEFAULT_MODEL, help="a .safetensors file or a Hugging Face name"
    )
    model = parser.parse_args(arguments).model
    is_file = Path(model).suffix == ".safetensors"
    rows = list(errors(model if is_file else hf_hub_download(model, "model.safetensors")))
    if not rows:
        parser.exit(message="The checkpoint has no weight matrices.\n")

    width = max(len(name) for name, *_ in rows)
    print("The largest weight of each tensor, and its largest absolute error in each format.\n")
    print(f"{'':{width}} {'shape':>13}", *(f"{title:>9}" for title in ("weight", *FORMATS)))
    for name, shape, largest, _, worst in rows:
        print(f"{name:{width}} {shape!s:>13} {largest:9.3f}", *(f"{e:9.2e}" for e in worst))
    count = sum(np.prod(shape) for _, shape, *_ in rows)
    totals = np.sum([sizes for *_, sizes, _ in rows], axis=0)
    for title, figures in {"megabytes": totals / 1e6, "bits a weight": 8 * totals / count}.items():
        print(f"{title:{width + 24}}", *(f"{figure:9.2f}" for figure in figures))


if __name__ == "__main__":
    main()
