"""One random reduction or scan of an expression, checked against NumPy and SciPy in wide types."""

import math

import numpy as np
from scipy import special

import lanewise as lw
from tools.accuracy.reference import TYPES
from tools.fuzz.operands import laid_out, pick

_EXACT = {
    name: getattr(np, name)
    for name in ("sum", "cumsum", "max", "min", "argmax", "argmin", "any", "all")
}
_ROUNDED = {
    **{name: getattr(np, name) for name in ("mean", "var", "std")},
    **{name: getattr(special, name) for name in ("logsumexp", "softmax", "log_softmax")},
    "logcumsumexp": np.logaddexp.accumulate,
}
_ONE_AXIS = ("cumsum", "logcumsumexp", "argmax", "argmin")
_LENGTHS = [1, 2, 3, 4, 7, 8, 16, 17, 33, 63, 64, 65, 130, 257, 1000, 4100, 70_001, 300_000]
_MOST_ELEMENTS = 1_500_000


class Fold:
    """`function(maximum(x, floor), axis)`, on small whole numbers so that every sum is exact."""

    def __init__(self, seed: int) -> None:
        rng = np.random.default_rng(seed)
        self.name, dtype = pick(rng, [*_EXACT, *_ROUNDED]), np.dtype(pick(rng, TYPES))
        shape = [_MOST_ELEMENTS + 1]
        while math.prod(shape) > _MOST_ELEMENTS:
            shape = [pick(rng, _LENGTHS) for _ in range(rng.integers(1, 5))]
        values = rng.integers(1, 9, shape) * (rng.random(shape) < pick(rng, [1e-4, 0.5, 1]))
        values = values.astype(dtype)
        if lw.element_type(dtype).is_float and rng.random() < 0.3:
            values[rng.random(shape) < 2 / values.size] = np.nan
        floor = rng.random([pick(rng, [1, n]) for n in shape]) < pick(rng, [0, 0, 0.1])
        self.x, self.floor = laid_out(rng, values), laid_out(rng, floor.astype(dtype))
        axes = rng.permutation(len(shape))[: rng.integers(1, len(shape) + 1)].tolist()
        self.axis = axes[0] if self.name in _ONE_AXIS else tuple(axes)
        if "cum" not in self.name and rng.random() < 0.2:
            self.axis = None

    @np.errstate(all="ignore")
    def check(self) -> None:
        function = getattr(lw, self.name)
        fused = lw.kernel(lambda x, floor, axis: function(lw.maximum(x, floor), axis))
        got = np.asarray(fused(self.x, self.floor, self.axis))
        wide = np.maximum(self.x.astype(np.float64), self.floor.astype(np.float64))
        expected = np.asarray((_EXACT | _ROUNDED)[self.name](wide, self.axis))
        if self.name in _EXACT:
            np.testing.assert_array_equal(np.float64(got), np.float64(expected.astype(got.dtype)))
            return
        # NumPy's own running sums lose about this much.
        element = lw.element_type(got.dtype)
        error = max(4 * float(element.eps), 1e-10)
        least = float(element.smallest_normal) if self.name == "softmax" else error
        np.testing.assert_allclose(np.float64(got), expected, error, least)

    def __str__(self) -> str:
        arrays = (f"{x.dtype}{x.shape} by {x.strides}" for x in (self.x, self.floor))
        return f"{self.name}(maximum({', '.join(arrays)}), axis={self.axis})"
