"""One random expression, and the check that its kernel gives what its steps give."""

from typing import NamedTuple

import numpy as np

import lanewise as lw
from tools.accuracy import measure, reference, screen
from tools.accuracy.reference import FLOATS, TYPES, assert_same
from tools.fuzz import unfused
from tools.fuzz.operands import laid_out, pick, plain, random_array, random_shape

# These have no reference here, so only fusion is checked. Each is given with its arity.
_UNJUDGED = {
    **dict.fromkeys(("exp_minus_approx", "stop_gradient"), 1),
    **dict.fromkeys(("isclose", "straight_through", "quantize", "dequantize"), 2),
    **dict.fromkeys(("add_saturate", "subtract_saturate"), 2),
    **dict.fromkeys(("round_mulh_saturate", "rounding_shift_right"), 2),
}
_FAVOURED = ["cast", "where", "add", "multiply"] * 5
_NAMES = [*reference.EXACT, *screen.REFERENCES, *_UNJUDGED, *_FAVOURED]
_SCALARS = [True, 0, 1, 2, 3, 7, 100, 0.0, -0.0, 1.0, -1.0, 0.5, 2.0, 0.1, -2.5, np.inf, np.nan]
# The sign of a computed NaN is not promised, so these operands are always inputs.
_READS_SIGN = {("signbit", 0), ("copysign", 1)}


class Step(NamedTuple):
    function: str
    operands: list[int]
    """Positions among the inputs, followed by the earlier steps' results."""
    options: dict


class Expression:
    def __init__(self, seed: int) -> None:
        self.rng = rng = np.random.default_rng(seed)
        shape, types = random_shape(rng), [pick(rng, pick(rng, [FLOATS, TYPES])) for _ in range(2)]
        self.arrays = [
            random_array(rng, pick(rng, types), shape) for _ in range(rng.integers(1, 5))
        ]
        self.scalars = [pick(rng, _SCALARS) for _ in range(3)]
        self.known = [*self.scalars, *(unfused.given(plain(x)) for x in self.arrays)]
        self.inputs, self.steps, self.outputs = len(self.known), [], []

    def _random_step(self) -> Step:
        rng, name, first_array = self.rng, pick(self.rng, _NAMES), len(self.scalars)
        arity = _UNJUDGED.get(name) or measure.arity(name)
        recent = [max(len(self.known) - int(rng.geometric(0.5)), first_array)]
        others = rng.integers(len(self.known), size=arity - 1).tolist()
        operands = [
            int(rng.integers(first_array, self.inputs) if (name, i) in _READS_SIGN else position)
            for i, position in enumerate(rng.permutation(recent + others))
        ]
        if name == "clip":  # It is two steps, of which the first must also see an array.
            operands = recent + others
        options = {"dtype": pick(rng, TYPES), "saturate": bool(rng.random() < 0.3)}
        return Step(name, operands, options if name == "cast" else {})

    def _grow(self) -> None:
        self.steps.append(step := self._random_step())
        operands = [self.known[i] for i in step.operands]
        evaluate = unfused.unjudged_call if step.function in _UNJUDGED else unfused.call
        if step.function == "cast":
            self.known.append(unfused.cast(*operands, **step.options))
        elif result := evaluate(step.function, operands):
            self.known.append(result)
        else:
            self.steps.pop()

    def _body(self, *inputs):
        values = list(inputs)
        for function, operands, options in self.steps:
            values.append(getattr(lw, function)(*(values[i] for i in operands), **options))
        return tuple(values[i] for i in self.outputs)

    def check(self) -> None:
        """Raise if a step is wrong, or if fusing the steps changes a bit."""
        rng, length = self.rng, self.rng.integers(1, 13)
        while len(self.steps) < length:
            self._grow()
        used = {i for step in self.steps for i in step.operands}
        self.outputs = [i for i in range(self.inputs, len(self.known)) if i not in used]
        expected = [self.known[i].stored for i in self.outputs]
        out = tuple(laid_out(rng, np.zeros_like(x)) for x in expected)
        keywords = {"out": out} if rng.random() < 0.3 else {}
        if rng.random() < 0.5:
            results = lw.kernel(self._body)(*self.scalars, *self.arrays, **keywords)
        else:
            captures = lw.kernel(lambda *arrays: self._body(*self.scalars, *arrays))
            results = captures(*self.arrays, **keywords)
        for result, wanted in zip(results, expected, strict=True):
            assert_same(plain(result), wanted)

    def __str__(self) -> str:
        inputs = [
            *map(repr, self.scalars),
            *(f"{x.dtype}{x.shape} by {x.strides}" for x in self.arrays),
        ]
        steps = [
            f"{name}({', '.join([*(f'v{i}' for i in operands), *map(str, options.values())])})"
            for name, operands, options in self.steps
        ]
        return "\n".join(f"v{i} = {text}" for i, text in enumerate(inputs + steps))
