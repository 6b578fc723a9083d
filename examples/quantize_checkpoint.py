"""Convert a checkpoint's weights to int8, bfloat16 and float8, and report what each loses.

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
    return lw.cast(weights / scale, FLOAT8, saturate=True), scale


@lw.kernel
def from_float8(stored, scale):
    return lw.cast(stored, "float32") * scale


ROUND_TRIPS = {
    "int8": lambda weights: lw.dequantize(*to_int8(weights)),
    "bfloat16": lambda weights: lw.cast(weights, "bfloat16"),
    "float8": lambda weights: from_float8(*to_float8(weights)),
}


def errors(path):
    """For each weight matrix: its name, shape, largest magnitude and each format's worst error."""
    with safe_open(path, framework="numpy") as checkpoint:
        for name in tqdm(checkpoint.keys(), unit="tensor", leave=False):
            weights = checkpoint.get_tensor(name)
            # Biases and normalisation weights are too small to be worth converting.
            if weights.ndim > 1 and lw.element_type(weights.dtype).kind == "float":
                worst = [lw.compare(f(weights), weights).max_abs for f in ROUND_TRIPS.values()]
                yield name, weights.shape, float(lw.max(lw.abs(weights))), worst


def main(arguments=None):
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "model", nargs="?", default=DEFAULT_MODEL, help="a .safetensors file or a Hugging Face name"
    )
    model = parser.parse_args(arguments).model
    is_file = Path(model).suffix == ".safetensors"
    rows = list(errors(model if is_file else hf_hub_download(model, "model.safetensors")))

    width = max((len(name) for name, *_ in rows), default=0)
    print("The largest weight of each tensor, and its largest absolute error in each format.\n")
    print(f"{'':{width}} {'shape':>13}", *(f"{title:>9}" for title in ("weight", *ROUND_TRIPS)))
    for name, shape, largest, worst in rows:
        print(f"{name:{width}} {shape!s:>13} {largest:9.3f}", *(f"{e:9.2e}" for e in worst))


if __name__ == "__main__":
    main()
