import pickle

import numpy as np
import pytest

import lanewise as lw

X, Q = np.float32([-1, 0, 3]), np.int32([-100, 0, 300])


@pytest.mark.parametrize(
    "call, message",
    [
        (lambda: lw.rounding_shift_right(X, 1), "rounding_shift_right: x is float32"),
        (lambda: lw.rounding_shift_right(Q, 1.0), "k is float64"),
        (lambda: lw.rounding_shift_right(Q > 0, 1), "x is bool"),
        (lambda: lw.round_mulh_saturate(Q, X), "round_mulh_saturate: got int32, float32"),
        (lambda: lw.round_mulh_saturate(np.int64([1]), 1), "8, 16 or 32 bits"),
        (lambda: lw.add_saturate(X, X), "takes integers"),
        (lambda: lw.subtract_saturate(Q, 0.5), "takes integers"),
        (lambda: lw.requantize(Q, 1, 0), "rounding"),
        (lambda: lw.requantize(X, 1, 0, rounding="single"), "x is float32"),
        (lambda: lw.requantize(np.int64([1]), 1, 0, rounding="single"), "x is int64"),
        (lambda: lw.requantize(Q, 0.5, 0, rounding="single"), "m is float64"),
        (lambda: lw.quantize(X, 1.0, 0.5), "zero_point is float64"),
        (lambda: lw.quantize(X, 1.0, dtype="float16"), "dtype is float16"),
        (lambda: lw.quantize(X, 1.0, np.int64(0)), "defaults to the zero point's, is int64"),
        (lambda: lw.quantize(X, "1"), "quantize: scale"),
        (lambda: lw.dequantize(X, 1.0), "q is float32"),
        (lambda: lw.dequantize(Q, 1.0, dtype="int8"), "dtype is int8"),
        (lambda: lw.fake_quantize(Q, 1.0, qmin=0, qmax=1), "x is int32"),
        (lambda: lw.fake_quantize(X, 1.0, qmin=0, qmax=1.5), "qmax is float64"),
    ],
)
def test_wrong_types(call, message):
    with pytest.raises(TypeError, match=message):
        call()


@pytest.mark.parametrize(
    "call, message",
    [
        (lambda: lw.rounding_shift_right(Q, -1), "k is -1, but must be 0 or more"),
        (lambda: lw.rounding_shift_right(Q, Q), r"k is -100 at index \(0,\)"),
        (lambda: lw.rounding_shift_right(Q, [1, -2, 3]), r"k is -2 at index \(1,\)"),
        (lambda: lw.rounding_shift_right(Q, np.int8(-1)), "k is -1"),
        (lambda: lw.rounding_shift_right(Q, 1, ties="odd"), "ties is 'odd'"),
        (lambda: lw.quantize_multiplier(np.inf), "r is inf"),
        (lambda: lw.requantize(Q, 1, 31, rounding="single"), "s is 31, but must be from -31 to 30"),
        (lambda: lw.requantize(Q, 1, [0, 0, -32], rounding="double"), "s is -32"),
        (lambda: lw.requantize(Q, 2**31, 0, rounding="single"), "m is 2147483648"),
        (lambda: lw.requantize([2**31], 1, 0, rounding="single"), "x is 2147483648"),
        (lambda: lw.requantize(Q, 1, 0, 128, rounding="single"), "zero_point is 128"),
        (lambda: lw.requantize(Q, 1, 0, rounding="half"), "rounding is 'half'"),
        (lambda: lw.quantize(X, 0.0), "quantize: scale is 0.0, but must be positive and finite"),
        (lambda: lw.quantize(X, X[:2]), r"^quantize: shapes \(3,\) and \(2,\)"),
        (lambda: lw.quantize(X, 0), "scale is 0"),
        (lambda: lw.quantize(X, scale=np.nan), "scale is nan"),
        (lambda: lw.quantize(X, 1e-60), "finite in float32"),
        (lambda: lw.quantize(X, 1.0, -1, dtype="uint8"), "zero_point is -1"),
        (lambda: lw.quantize(X, 1.0, qmin=3, qmax=2), "qmin is 3, but must be at most qmax"),
        (lambda: lw.quantize(X, 1.0, qmin=np.int8(3), qmax=2), "at most qmax"),
        (lambda: lw.quantize(X, 1.0, qmax=255), "qmax is 255"),
        (lambda: lw.dequantize(Q, np.inf), "scale is inf"),
        (lambda: lw.dequantize(np.uint8([1]), 1.0, Q[:1]), "zero_point is -100"),
        (lambda: lw.fake_quantize(X, -X, qmin=0, qmax=1), "scale is -0.0"),
        (lambda: lw.fake_quantize(X, 1.0, 2, qmin=0, qmax=1), "zero_point is 2"),
        (lambda: lw.fake_quantize(X, 1.0, qmin=1, qmax=0), "qmin is 1"),
    ],
)
def test_wrong_values(call, message):
    for _ in range(2):
        with pytest.raises(ValueError, match=message):
            call()


def test_a_warm_call_is_still_checked_before_anything_is_written():
    scale, k, out = np.ones(3, "float32"), np.ones(3, "int32"), np.zeros(3, "int8")
    for _ in range(3):
        lw.quantize(X, scale, out=out)
        lw.quantize(X, 1.0)
        lw.rounding_shift_right(Q, k)
    scale[1] = k[1] = -1
    out[:] = 9
    with pytest.raises(ValueError, match="scale is -1"):
        lw.quantize(X, scale, out=out)
    with pytest.raises(ValueError, match="scale is -1"):
        lw.quantize(X, -1.0)
    with pytest.raises(ValueError, match="k is -1"):
        lw.rounding_shift_right(Q, k)
    assert (out == 9).all()


def test_a_call_of_a_new_size_is_still_checked():
    for size in (20, 21, 22):
        lw.quantize(np.ones(size), np.float32(size))
        lw.quantize(np.ones(size), np.ones(size))
    with pytest.raises(ValueError, match="scale is 0"):
        lw.quantize(np.ones(99), np.float32(0))
    with pytest.raises(ValueError, match=r"scale is 0.0 at index \(98,\)"):
        lw.quantize(np.ones(99), np.arange(99.0)[::-1].copy())


@pytest.mark.parametrize(
    "module, name", [("numpy.ma", "array"), ("pandas", "Series"), ("xarray", "DataArray")]
)
def test_containers_are_checked(module, name):
    container = getattr(pytest.importorskip(module), name)
    for _ in range(2):
        assert np.asarray(lw.quantize(container(X), 0.5)).tolist() == [-2, 0, 6]
        with pytest.raises(ValueError, match=r"^quantize: scale is -0\.5"):
            lw.quantize(container(X), -0.5)
        with pytest.raises(ValueError, match="k is -100"):
            lw.rounding_shift_right(container(Q), container(Q))


def test_kernels_clamp_what_direct_calls_refuse():
    shift = lw.kernel(lambda x, k: lw.rounding_shift_right(x, k))
    assert shift(Q, -5).tolist() == shift(Q, np.full(3, -5)).tolist() == Q.tolist()

    @lw.kernel
    def rescale(x, s, rounding):
        return lw.requantize(x, 2**20, s, rounding=rounding, dtype="int32")

    for rounding in ("single", "double"):
        expected = lw.requantize(Q, 2**20, [-31, 0, 30], rounding=rounding, dtype="int32")
        assert rescale(Q, np.array([-(2**40), 0, 2**32]), rounding).tolist() == expected.tolist()

    bad = np.float32([0, -1, np.inf])
    assert np.isnan(lw.kernel(lambda q, s: lw.dequantize(q, s))(Q, bad)).all()
    assert np.isnan(lw.kernel(lambda x, s: lw.fake_quantize(x, s, qmin=0, qmax=9))(X, bad)).all()
    assert np.isnan(lw.kernel(lambda x: lw.fake_quantize(x, 1, np.nan, qmin=0, qmax=9))(X)).all()
    assert lw.kernel(lambda x: lw.quantize(x, 1.0, 500))(X).tolist() == [126, 127, 127]
    assert not np.any(lw.kernel(lambda r: lw.quantize_multiplier(r))(np.array([np.inf, np.nan])))


def test_checked_functions_pickle():
    assert pickle.loads(pickle.dumps(lw.quantize)) is lw.quantize
