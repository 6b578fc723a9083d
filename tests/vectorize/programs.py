"""Random functions of numbers, with nested branches, loops, early exits and helpers.

They use only correctly rounded arithmetic, so plain Python on NumPy's scalars gives the same bits.
For a longer run, give a range of seeds: `python -m tests.vectorize.programs 100 2000`.
"""

import math
import operator
import random
import sys

import numpy as np

import lanewise as lw

FLOATS, INTEGERS = ("x", "y", "a", "b"), ("m", "k")


class _Writer:
    def __init__(self, rng, helpers):
        self.rng, self.helpers, self.counters = rng, helpers, []
        self.lines = []

    def pick(self, *choices):
        return self.rng.choice(choices)

    def real(self, depth=2):
        """An expression that has the type of x on every path."""
        if not depth:
            return self.pick(*FLOATS)

        def part():
            return self.real(self.rng.randrange(depth))

        number = self.pick("0.3", "2", "-1.7", "0.5")
        return self.pick(
            lambda: f"({part()} {self.pick('+', '-', '*', '/')} {part()})",
            lambda: f"({part()} {self.pick('+', '-', '*')} {number})",
            lambda: f"({number} {self.pick('-', '/')} {part()})",
            lambda: f"({part()} + {self.integer(0)})",
            lambda: f"{self.pick('min', 'max')}({part()}, {part()})",
            lambda: f"np.sqrt(abs({part()}))",
            lambda: f"({part()} if {self.condition(depth - 1)} else -{part()})",
            lambda: f"({part()} {self.pick('and', 'or')} {part()})",
            lambda: f"{self.pick(*self.helpers)}({part()}, y, k)[0]" if self.helpers else part(),
        )()

    def integer(self, depth=2):
        """An expression that is a small Python int."""
        if not depth:
            return self.pick(*INTEGERS, *self.counters, "3")

        def part():
            return self.integer(self.rng.randrange(depth))

        return self.pick(
            lambda: f"({part()} {self.pick('+', '-', '*', '&', '|', '^')} {part()})",
            lambda: f"({part()} {self.pick('//', '%', '>>')} {self.pick(2, 3, 7)})",
            lambda: f"({part()} % (abs({part()}) + 1))",
            lambda: f"({part()} if {self.condition(depth - 1)} else 1)",
            lambda: f"(4, -1, 9)[{part()} % 3]",
            lambda: "(math.floor(a) if abs(a) < 50 else 0)",
        )()

    def condition(self, depth=2):
        if depth and self.rng.random() < 0.35:
            first, word = self.condition(depth - 1), self.pick("and", "or", "and not")
            return f"({first} {word} {self.condition(0)})"
        order = self.pick("<", "<=", ">", ">=", "!=")
        return self.pick(
            lambda: f"{self.real(depth // 2)} {order} {self.pick(self.real(0), 0, 1.5)}",
            lambda: f"{self.integer(depth // 2)} {order} {self.integer(0)}",
            lambda: f"{self.integer(0)} % 3 == 1",
            lambda: f"-1 < {self.real(0)} <= 2",
        )()

    def block(self, indent, depth, in_loop):
        for _ in range(self.rng.randint(1, 3)):
            self.statement(indent, depth, in_loop)

    def statement(self, indent, depth, in_loop):
        def write(line, more=0):
            self.lines.append("    " * (indent + more) + line)

        kind = self.pick(
            "real", "real", "integer", "swap", "exit", *["if", "if", "for", "while"] * bool(depth)
        )
        if kind == "real":
            write(f"{self.pick(*FLOATS)} {self.pick('=', '+=', '*=')} {self.real()}")
        elif kind == "integer":
            write(f"{self.pick(*INTEGERS)} = {self.integer()} % 101")
        elif kind == "swap":
            write(f"a, b, m = b, {self.real(1)}, k")
        elif kind == "exit":
            write(f"if {self.condition()}:")
            write(self.pick(f"return {self.real(1)}, m", *["break", "continue"] * in_loop), 1)
        elif kind == "if":
            for opening in ["if", *["elif"] * self.pick(0, 0, 1)]:
                write(f"{opening} {self.condition()}:")
                self.block(indent + 1, depth - 1, in_loop)
        else:
            counter = f"i{indent}"
            if kind == "for":
                bounds = self.pick("3", "6", "k % 5", "m % 4, 7", "k % 9, 0, -2", "m % 7 * (k % 8)")
                write(f"for {counter} in range({bounds}):")
            else:
                write(f"{counter} = 0")
                limit, more = f"{counter} < {self.pick(4, 'k % 6', 40)}", self.condition(1)
                test = self.pick(
                    limit, f"{limit} and {more}", f"{counter} < 2 or {limit} and {more}"
                )
                write(f"while {self.pick(test, test, 'True')}:")
                write(f"if {counter} > {self.pick(5, 45)}: break", 1)
                write(f"{counter} += 1", 1)
            self.counters.append(counter)
            self.block(indent + 1, depth - 1, in_loop=True)
            self.counters.pop()
        if kind in ("if", "for", "while") and self.rng.random() < 0.4:
            write("else:")
            self.block(indent + 1, depth - 1, in_loop)


def program(seed, depth=3):
    """The source of `f(x, y, n)`, which gives a float and an integer, and of its helpers."""
    rng, lines = random.Random(seed), []
    for name, helpers, levels in (("helper", (), 1), ("f", ("helper",), depth)):
        writer = _Writer(rng, helpers)
        writer.lines += [f"def {name}(x, y, n):", "    a, b, m, k = x, y, 0, int(n)"]
        for _ in range(levels):
            writer.statement(1, levels, in_loop=False)
        lines += [*writer.lines, "    return a + b - x * y, m + k"]
    return "\n".join(lines)


def function_of(source):
    """A function that has no source file, as at a prompt."""
    names = {"np": np, "math": math}
    exec(source, names)
    return names["f"]


def inputs(seed):
    rng = np.random.default_rng(seed)
    x, y = rng.uniform(-3, 3, (2, 150)).astype(["float32", "float64"][seed % 2])
    return x, y, rng.integers(0, 100, 150)


def differences(seed, run=operator.call):
    """The positions at which the compiled program and Python's own differ."""
    f, args = function_of(program(seed)), inputs(seed)
    with np.errstate(all="ignore"):
        expected = list(map(f, *args))
    reals, integers = run(lw.vectorize(f), *args)
    found = zip(reals, integers.tolist(), strict=True)
    return [i for i, pair in enumerate(found) if repr(pair) != repr(expected[i])]


if __name__ == "__main__":
    for seed in range(*map(int, sys.argv[1:])):
        if wrong := differences(seed):
            sys.exit(f"{program(seed)}\nProgram {seed} differs at {wrong}.")
