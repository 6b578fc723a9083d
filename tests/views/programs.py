"""Random programs of views, joins and assignments, as source text.

`python -m tests.views.programs 0 1000` runs more of them than the tests do.
"""

import random
import sys

import numpy as np

from lanewise.passes import buffers, regions
from lanewise.schedule import time_tiles
from tests.views.against_numpy import check, numbers

_LENGTHS = (1, 2, 3, 3, 4, 5, 8, 19, 37, 70)


class _Writer:
    """Runs each statement as it writes it, to know the shapes."""

    def __init__(self, seed):
        self.random = random.Random(seed)
        self.dtype = self.random.choice(["float64", "float32", "int32", "uint8", "int16"])
        shape = tuple(self.random.choices(_LENGTHS, k=self.random.randint(1, 3)))
        self.args = [numbers(shape, self.dtype, seed), self.laid_out(shape, seed + 1)]
        self.arrays = {"a": self.args[0].copy(), "b": self.args[1].copy()}
        self.lines = []

    def laid_out(self, shape, seed):
        match self.random.randrange(4):
            case 0:
                return numbers(shape[::-1], self.dtype, seed).T
            case 1:
                return numbers((*shape[:-1], 2 * shape[-1]), self.dtype, seed)[..., ::-2]
        return numbers(shape, self.dtype, seed)

    def name(self):
        return self.random.choice([*list(self.arrays)[-4:], "a"])

    def window(self, length, count):
        """A slice that picks `count` of `length`."""
        steps = [s for s in (1, 1, 1, 1, -1, 2, -2, 3) if (count - 1) * abs(s) < length]
        step = self.random.choice(steps)
        span = (count - 1) * abs(step)
        low = self.random.choice([0, length - span - 1, self.random.randrange(length - span)])
        if step > 0:
            return f"{low}:{low + span + 1}:{step}"
        return f"{low + span}:{low - 1 if low else ''}:{step}"

    def windows(self, name, count):
        """Parts of one array that have the same shape."""
        axes = []
        for n in self.arrays[name].shape:
            size = self.random.choice([n, n, max(n - 1, 1), max(n - 2, 1), n // 2 or 1, 1, 0])
            size = size or (0 if axes else 1)
            pick = self.window if size else lambda n, _: str(self.random.randrange(n))
            axes.append([pick(n, size) for _ in range(count)])
        return [f"{name}[{', '.join(index)}]" for index in zip(*axes, strict=True)]

    def time_step(self, x, y):
        def taps(name):
            starts = [(self.random.randrange(3), n) for n in self.arrays[x].shape]
            return f"{name}[{', '.join(f'{i}:{i + n - 2}' if n > 2 else ':' for i, n in starts)}]"

        return f"{taps(x)} = {taps(y)} - {taps(x)}; {taps(y)} -= {taps(x)}"

    def statement(self):
        choice, x = self.random.choice, self.name()
        shape = self.arrays[x].shape
        y = choice([name for name, each in self.arrays.items() if each.shape == shape])
        axis = self.random.randrange(len(shape))
        p, q, r = self.windows(x, 3)
        s = y + q[len(x) :]
        split = next((k for k in (4, 3, 2, 5) if np.prod(shape) % k == 0), 1)
        mode = choice(["constant", "edge", "wrap", "symmetric"])
        writes = [f"{p} = {q}", f"{p} += {s}", f"{p} = {s} - {r}", f"{p} = 7", f"{p} *= 3"]
        writes += [f"for _ in range(4): {self.time_step(x, y)}"] * 3
        writes += [f"{x}[...] = {y} + 1", f"{x}[{y} > 2] = 3", f"{p}, {r} = {s} + 1, {q} + 2"]
        values = [
            *(p, f"{p} + {s}", f"{p} - {s} + {r}", f"{x} + {y}", f"{x}.copy()", f"{x}.T"),
            f"np.roll({x}, {choice([-2, -1, 1, 3])}, {axis}) + {y}",
            f"np.roll({x}, 1, {axis}) - np.roll({y}, -1, {choice([0, -1])})",
            f"np.concatenate([{p}, {s} + 1, {r}], {choice([0, -1])})",
            f"np.stack([{p}, {s} + 1, {r}][:{choice([2, 3])}], {choice([0, -1, -1])})",
            f"np.pad({x}, 1, '{mode}')",
            f"{x}.reshape(-1, {split})",
            f"np.flip({x}, {axis})",
            f"np.repeat({x}, 2, {axis})",
            f"{x} - {x}.max({axis}, keepdims=True)",
            f"np.take({x}, np.array([0, -1, {shape[axis] // 2}]), {axis})",
        ]
        if self.random.random() < 0.4:
            return choice(writes)
        return f"v{len(self.lines)} = {choice(values)}"

    def source(self):
        for _ in range(self.random.randint(2, 8)):
            self.lines.append(self.statement())
            exec(self.lines[-1], {"np": np}, self.arrays)
            self.arrays.pop("_", None)
            if max(x.size for x in self.arrays.values()) > 10**5:
                break
        results = ", ".join(dict.fromkeys([list(self.arrays)[-1], self.name()]))
        return "\n    ".join(["def program(a, b):", *self.lines, f"return {results}"])


def program(seed):
    """The function, its arguments and its source."""
    writer, names = _Writer(seed), {"np": np}
    exec(source := writer.source(), names)
    return names["program"], writer.args, source


def treat_small_arrays_as_large(assign):
    """Lower the sizes from which loops are split and tiled, by `assign(module, name, value)`."""
    assign(regions, "_FEWEST_ELEMENTS", 1)
    assign(buffers, "_LEND_FROM_ELEMENTS", 1)
    assign(time_tiles, "_TILE_BYTES", (16, 64, 256, 1024, 4096))
    assign(time_tiles, "_FEWEST_ROWS", 2)
    assign(time_tiles, "_FEWEST_TILES", 2)


if __name__ == "__main__":
    treat_small_arrays_as_large(setattr)
    for seed in range(*map(int, sys.argv[1:])):
        function, args, source = program(seed)
        try:
            check(function, *args)
        except Exception as error:
            print(seed, args[0].dtype, args[0].shape, args[1].strides, source, repr(error)[:400])
