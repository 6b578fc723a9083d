"""The judges themselves: they must pass right answers and catch each kind of wrong one."""

import math

import gmpy2
import numpy as np
import pytest

from tools.accuracy import derivatives, exhaustive, measure, oracle, samples, screen


@pytest.mark.parametrize("judge", [oracle.ulp_errors, screen.estimated_errors])
@pytest.mark.parametrize(
    ("name", "x", "output", "error"),
    [
        ("exp2", 1, 2 + 2**-21, 2),
        ("exp2", 1, 2 - 2**-23, 0.5),
        ("exp2", -149, 2**-148, 1),
        ("exp2", 128, math.inf, 0),
        ("exp2", 127.99999, math.inf, math.inf),
        ("exp", -200, -0.0, math.inf),
        ("sin", -0.0, 0.0, math.inf),
        ("log", 1, 2**-149, math.inf),
        ("log", -1, math.nan, 0),
        ("log", -1, 0, math.inf),
        ("log", 2, math.nan, math.inf),
    ],
)
def test_error_of_one_output(judge, name, x, output, error):
    assert judge(name, [np.float32([x])], np.float32([output])) == pytest.approx([error])


def test_a_tie_must_go_to_even():
    x = np.float16([-25, -25])
    even, odd = oracle.ulp_errors("exp2", [x], np.float16([0, 2**-24]))
    assert even == 0.5 < odd


@pytest.mark.parametrize("name", screen.REFERENCES)
def test_screen_agrees_with_mpfr(name):
    inputs = samples.draw("float32", measure.arity(name), 1000)
    outputs = oracle.rounded(oracle.exact(name, *inputs), "float32")
    errors = oracle.ulp_errors(name, inputs, outputs)
    assert errors.max() <= 0.5
    assert np.abs(screen.estimated_errors(name, inputs, outputs) - errors).max() < screen.MARGIN / 8


@pytest.mark.parametrize(
    ("name", "x", "steps"),
    [
        ("exp", 1.2345, 2),
        ("exp", 1e9, -1),
        ("log", -3.3, -(2**22)),
        ("tan", 1e20, 2),
        ("sqrt", 3, 1),
    ],
)
def test_sweep_finds_one_planted_fault(name, x, steps):
    def faulty(values, out=None):
        result = np.empty_like(values) if out is None else out
        result[...] = getattr(np, name)(values.astype(np.float64))
        result[np.isnan(result)] = np.nan
        result.view(np.int32)[values == np.float32(x)] += steps
        return result

    bound = 0.5 if name == "sqrt" else 1
    worst = exhaustive.sweep(name, faulty, bound, [int(np.float32(x).view(np.uint32)) >> 23])
    assert worst.error > bound
    assert worst.arguments == (np.float32(x),)


@pytest.mark.parametrize("name", derivatives.EVERY_PARTIAL)
def test_derivative_formulas_match_difference_quotients(name):
    function, step = oracle.FUNCTIONS[name], 2.0**-50
    with gmpy2.context(oracle.WORKING):
        first = {"acosh": 1.7, "log1mexp": -0.7, "polygamma": 2}.get(name, 0.7)
        point = [gmpy2.mpfr(x) for x in (first, 0.3, 0.4)[: measure.arity(name)]]
        for position, partial in enumerate(derivatives.EVERY_PARTIAL[name]):
            moved = [x + step * (i == position) for i, x in enumerate(point)]
            if partial:
                quotient = (function(*moved) - function(*point)) / step
                assert abs(quotient - partial(*point)) < 1e-12 * max(abs(quotient), 1)
