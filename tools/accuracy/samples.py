"""Seeded inputs that reach every binade, and crowd where algorithms go wrong."""

import math
from collections.abc import Sequence

import numpy as np

from tools.accuracy.oracle import float_format, widen


def unsigned(dtype) -> np.dtype:
    return np.dtype(f"u{np.dtype(dtype).itemsize}")


def every_value(dtype) -> np.ndarray:
    """Every bit pattern of a type of 8 or 16 bits."""
    return np.arange(256 ** np.dtype(dtype).itemsize).astype(unsigned(dtype)).view(dtype)


def special_values(dtype) -> np.ndarray:
    """Zeros, infinities, NaN, the format's ends and small numbers, in both signs."""
    form = float_format(np.dtype(dtype))
    eps, normal = 2.0 ** (1 - form.precision), 2.0**form.min_exponent
    ends = [normal * eps, normal * (1 - eps), normal, form.largest, math.inf, math.nan]
    whole = [1 / eps - 0.5, 1 / eps + 1, 2 / eps - 1, 2 / eps]
    values = np.array(
        [0, 0.5 - eps / 4, 0.5, 1 - eps / 2, 1, 1 + eps, 1.5, 2, 2.5, 3, *whole, *ends]
    )
    return np.concatenate([values, -values]).astype(dtype)


def all_combinations(values: np.ndarray, arity: int) -> list[np.ndarray]:
    return [grid.ravel() for grid in np.meshgrid(*[values] * arity, indexing="ij")]


def across_binades(rng, dtype, count: int) -> np.ndarray:
    """Random significands in each binade in turn, subnormal ones too, in shuffled order."""
    form = float_format(np.dtype(dtype))
    exponents = np.arange(form.min_exponent - form.precision + 1, form.max_exponent + 1)
    binades = np.concatenate([np.ldexp(1.0, exponents), np.ldexp(-1.0, exponents)])
    return rng.permutation(np.resize(rng.permutation(binades), count)) * rng.uniform(1, 2, count)


def around(rng, centres: np.ndarray, dtype, count: int) -> np.ndarray:
    """Near `centres`, at distances spread from under an ULP to a sixteenth of the centre."""
    distances = np.exp2(rng.uniform(-float_format(np.dtype(dtype)).precision - 1, -4, count))
    return np.resize(centres, count) * (1 + distances * rng.choice([-1, 1], count))


def neighbours(centres: np.ndarray, dtype) -> np.ndarray:
    """`centres` in both signs, with the two floats on either side of each."""
    bits = np.concatenate([centres, -centres]).astype(dtype).view(unsigned(dtype))
    return (bits[:, None] + np.arange(-2, 3).astype(bits.dtype)).ravel().view(dtype)


def landmarks(dtype) -> np.ndarray:
    """Where functions have zeros and poles, saturate, overflow and underflow."""
    form = float_format(np.dtype(dtype))
    exponents = [form.precision, form.max_exponent + 1, form.max_exponent + 2, -form.min_exponent]
    powers = np.array([0.5, 1, *exponents, form.precision - form.min_exponent])
    logs = powers * math.log(2)
    ends = np.power.outer([form.largest, 1.5 * 2.0**form.min_exponent], 1 / np.arange(1, 5))
    others = [2.0**form.min_exponent, math.sqrt(0.5), *ends.flat, *np.arange(1, 9) * math.pi / 4]
    return np.concatenate([powers, logs, logs / 2, np.sqrt(logs), np.sqrt(2 * logs), others])


def _one_argument(rng, dtype, count: int, centres: np.ndarray) -> np.ndarray:
    share = count // 16
    signs = rng.choice([-1, 1], 16 * share)
    quarter_turns = np.rint(np.exp2(rng.uniform(0, 45, share))) * (math.pi / 2)
    magnitudes = [
        np.exp2(rng.uniform(-30, 40, 2 * share)),
        np.exp2(rng.uniform(-6, 10.2, 4 * share)),
        rng.uniform(0, 2, 2 * share),
        around(rng, centres, dtype, 2 * share),
        around(rng, np.ones(1), dtype, share),
        quarter_turns,
    ]
    signed = np.concatenate(magnitudes) * signs[: 12 * share]
    return np.concatenate([across_binades(rng, dtype, count - signed.size), signed])


def _partners(rng, x: np.ndarray, dtype, centres: np.ndarray) -> np.ndarray:
    """A second argument for each of `x`: unrelated, or related in a way that matters."""
    form, count = float_format(np.dtype(dtype)), x.size
    signs = rng.choice([-1, 1], count)
    powers = rng.uniform(form.min_exponent - form.precision - 2, form.max_exponent + 2, count)
    exponent_in_range = powers / np.log2(np.abs(x))
    choices = [
        rng.permutation(_one_argument(rng, dtype, count, centres)),
        exponent_in_range,
        np.rint(exponent_in_range),
        rng.integers(-12, 13, count) / 2,
        x * signs * np.exp2(rng.uniform(-3, 3, count)),
        x * signs * np.exp2(rng.uniform(-2, 2, count) * form.precision),
        around(rng, x * signs, dtype, count),
        around(rng, x * rng.permutation(np.resize(centres, count)), dtype, count),
        x + signs * np.exp2(rng.uniform(-8, 10, count)),
        np.log(np.abs(np.expm1(x))),
    ]
    return np.choose(rng.integers(len(choices), size=count), choices)


@np.errstate(all="ignore")
def draw(dtype, arity: int, count: int, thresholds: Sequence[float] = (), seed: int = 0):
    """One array per argument: `count` random inputs, then the special and threshold ones."""
    rng = np.random.default_rng(seed)
    centres = np.concatenate([landmarks(dtype), np.abs(thresholds)])
    first = _one_argument(rng, dtype, count, centres).astype(dtype)
    edges = neighbours(centres, dtype)
    first = widen(np.concatenate([first, edges]))
    columns = [first, *(_partners(rng, first, dtype, centres) for _ in range(arity - 1))]
    if arity == 2:
        columns = np.where(rng.random(first.size) < 0.25, columns[::-1], columns)
    specials = all_combinations(special_values(dtype), arity)
    return [np.concatenate([x.astype(dtype), s]) for x, s in zip(columns, specials, strict=True)]


def edge_values(dtype) -> np.ndarray:
    """The values of any type at which rules change: for integers, the ends and shift widths."""
    dtype = np.dtype(dtype)
    if dtype.kind == "b":
        return np.array([False, True])
    if dtype.kind not in "iu":
        with np.errstate(all="ignore"):
            return special_values(dtype)
    low, high, width = np.iinfo(dtype).min, np.iinfo(dtype).max, 8 * dtype.itemsize
    near = [0, 1, 2, 3, 7, width - 1, width, width + 1, 64, 2 ** (width // 2), high // 2 + 1]
    values = {*near, *(-n for n in near), low, low + 1, high - 1, high}
    return np.array(sorted(n for n in values if low <= n <= high), dtype)


@np.errstate(all="ignore")
def any_values(rng, dtype, count: int) -> np.ndarray:
    """Edge, small, middling and arbitrary values of any type, mixed."""
    dtype = np.dtype(dtype)
    if dtype.kind == "b":
        return rng.random(count) < 0.5
    arbitrary = np.frombuffer(rng.bytes(count * dtype.itemsize), dtype)
    if dtype.kind in "iu":
        middling = arbitrary >> rng.integers(8 * dtype.itemsize, size=count).astype(dtype)
        small = rng.integers(-9, 10, count).astype(dtype)
    else:
        middling = (rng.normal(size=count) * np.exp2(rng.integers(-4, 12, count))).astype(dtype)
        small = (rng.integers(-40, 41, count) / 4).astype(dtype)
    edges = rng.choice(edge_values(dtype), count)
    return np.choose(rng.choice(5, count), [edges, small, middling, middling, arbitrary])
