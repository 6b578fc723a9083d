"""frexp, ldexp and nextafter are exact."""

import gmpy2
import numpy as np
import pytest

import lanewise as lw
from tools.accuracy import oracle, samples
from tools.accuracy.reference import FLOATS, assert_same


def values(dtype, seed=0):
    rng = np.random.default_rng(seed)
    return np.concatenate([samples.special_values(dtype), samples.any_values(rng, dtype, 3000)])


@pytest.mark.parametrize("dtype", FLOATS)
@np.errstate(all="ignore")
def test_frexp(dtype):
    x = values(dtype)
    (m, n), (their_m, their_n) = lw.frexp(x), np.frexp(oracle.widen(x))
    assert_same(m, their_m.astype(dtype), [x])
    assert_same(n, np.where(np.isfinite(their_m), their_n, 0).astype(np.int32), [x])
    assert_same(lw.ldexp(m, n), x)


@pytest.mark.parametrize("dtype", FLOATS)
def test_ldexp(dtype):
    x, form = values(dtype), oracle.float_format(np.dtype(dtype))
    reach = 2 * form.max_exponent + form.precision + 2
    n = np.random.default_rng(1).integers(-reach, reach, x.size)
    exact = map(gmpy2.mul_2exp, map(gmpy2.mpfr, oracle.widen(x).tolist()), (n + reach).tolist())
    right = oracle.rounded([gmpy2.div_2exp(value, reach) for value in exact], dtype)
    assert_same(lw.ldexp(x, n), right, [x, n])
    assert lw.ldexp(np.ones(2, dtype), [-(2**62), 2**62]).tolist() == [0, np.inf]
    assert lw.ldexp(np.ones(1, dtype), np.uint64([2**63])).tolist() == [np.inf]


@pytest.mark.parametrize("dtype", FLOATS)
@np.errstate(all="ignore")
def test_nextafter(dtype):
    x, towards = samples.all_combinations(values(dtype)[:120], 2)
    right = np.where(x == towards, towards, np.nextafter(x, towards))
    assert_same(lw.nextafter(x, towards), right, [x, towards])


def test_a_16_bit_operand_is_rounded_first():
    x = np.float16([1, 0.3333, 1.333])

    def steps(x):
        return np.nextafter(x * 3, 9), *np.frexp(x * 3)

    for ours, theirs in zip(lw.kernel(steps, strict=True)(x), steps(x), strict=True):
        assert_same(ours, theirs)


def test_gradients():
    x = np.array([0.3, -40.0])
    assert lw.grad(lw.ldexp)(x, [3, -1]).tolist() == [8, 0.5]
    assert lw.grad(lambda x: lw.frexp(x)[0])(x).tolist() == [2, 1 / 64]
    assert [g.tolist() for g in lw.grad(lw.nextafter, (0, 1))(x, -x)] == [[1, 1], [0, 0]]


def test_the_exponent_must_be_an_integer():
    with pytest.raises(TypeError, match=r"ldexp.*integer"):
        lw.ldexp(np.ones(2), 0.5)
