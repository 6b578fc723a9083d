"""Each built-in's first derivative holds over its whole domain, tails included."""

import numpy as np
import pytest

import lanewise as lw
from tools.accuracy import declared, derivatives, measure, samples, screen
from tools.accuracy.reference import FLOATS

BOUND = 8


@pytest.mark.parametrize("dtype", FLOATS)
@pytest.mark.parametrize("name", derivatives.PARTIALS)
def test_first_derivative(name, dtype):
    inputs = samples.draw(dtype, measure.arity(name), 2**12, declared.thresholds(name, dtype))
    gradients = getattr(lw, name).backward(np.ones_like(inputs[0]), *inputs)
    for position, gradient in enumerate(gradients if len(inputs) > 1 else [gradients]):
        worst = screen.worst_of(derivatives.ulp_errors(name, position, inputs, gradient), inputs)
        assert worst.error <= BOUND, f"argument {position}: {worst}"
