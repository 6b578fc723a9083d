"""In a kernel, SciPy's and NumPy's special functions fuse, and keep their types."""

import numpy as np
import pytest
from scipy import special

import lanewise as lw
from tools.accuracy import measure
from tools.accuracy.special import values

SPELLED = [
    *((getattr(special, name), name) for name in values.FUNCTIONS if hasattr(special, name)),
    *((getattr(np, name), name) for name in ("cbrt", "i0", "logaddexp2")),
    (special.softplus, "softplus"),
]


CASES = [(*each, "float32") for each in SPELLED]
CASES += [(*each, "int8") for each in SPELLED if each[1] in ("i0", "sinc", "gammaln", "polygamma")]


@pytest.mark.parametrize(("theirs", "name", "dtype"), CASES)
@np.errstate(all="ignore")
def test_same_result(theirs, name, dtype):
    inputs = [np.array([0, 1, 2, 7], dtype), *[np.array([0.25, 1, 0.5, 1]).astype(dtype)] * 2]
    inputs = [inputs[0].astype(int) if name == "polygamma" else inputs[0], *inputs[1:]]
    inputs = inputs[: measure.arity(name)]
    fused, right = lw.kernel(lambda *x: theirs(*x), strict=True), theirs(*inputs)
    np.testing.assert_allclose(fused(*inputs), right, 1e-6, 1e-7, strict=True)


def test_gradients_at_zero():
    x = np.zeros(1)
    assert lw.grad(lambda x: np.modf(x)[0])(x) == 1
    assert lw.grad(lambda x: special.exprel(x))(x) == 0.5
    assert lw.grad(lw.grad(lambda x: np.logaddexp2(x, 0)))(x) == np.log(2) / 4
