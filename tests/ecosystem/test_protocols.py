"""Arrays that we know only through NumPy's protocols and DLPack."""

import pickle
import tracemalloc

import numpy as np
import pyarrow as pa
import pytest

import lanewise as lw

X = np.linspace(-2, 2, 2**20, dtype="float32")
affine = lw.kernel(lambda x: 2 * x + 1)


class OnlyDLPack:
    def __init__(self, array, device=(1, 0)):
        self.array, self.device = array, device

    def __dlpack__(self, **options):
        return self.array.__dlpack__(**options)

    def __dlpack_device__(self):
        return self.device


def memory_map(path):
    np.save(path / "x.npy", X)
    return np.load(path / "x.npy", mmap_mode="r")


def jax_array(path):
    import jax

    return jax.device_put(X, jax.devices("cpu")[0])


@pytest.mark.parametrize(
    "make", [memory_map, jax_array, lambda _: pa.array(X), lambda _: OnlyDLPack(X)]
)
def test_arrays_come_in_without_a_copy(make, tmp_path):
    x, out = make(tmp_path), np.empty_like(X)
    result = affine(x)
    assert type(result) is np.ndarray
    np.testing.assert_array_equal(result, 2 * X + 1, strict=True)
    affine(x, out=out)
    tracemalloc.start()
    affine(x, out=out)
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert peak < X.nbytes / 10


def test_a_memory_map_as_out(tmp_path):
    with pytest.raises(ValueError, match="read-only"):
        affine(X, out=memory_map(tmp_path))
    out = np.memmap(tmp_path / "y", "float32", "w+", shape=X.shape)
    assert affine(X, out=out) is out
    np.testing.assert_array_equal(out, 2 * X + 1)


def test_what_cannot_be_read_is_refused():
    with pytest.raises(ValueError, match="nulls"):
        affine(pa.array([1, None]))
    with pytest.raises(TypeError, match="host memory"):
        affine(OnlyDLPack(X, device=(2, 0)))


def test_an_update_never_goes_to_a_copy():
    class Copies:
        def __array__(self, dtype=None, copy=None):
            return np.ones(3)

    def step(p):
        p += 1

    with pytest.raises(ValueError, match="read-only"):
        lw.kernel(step)(Copies())


class Tagged(np.ndarray):
    def __array_finalize__(self, source):
        self.tag = getattr(source, "tag", None)


def test_a_subclass_is_kept():
    x = np.ones(3).view(Tagged)
    x.tag = "kept"
    for y in (affine(x), lw.add(np.ones(3), x)):
        assert (type(y), y.tag) == (Tagged, "kept")


@pytest.mark.filterwarnings("ignore::PendingDeprecationWarning")
def test_a_subclass_with_operators_of_its_own_keeps_them():
    matrix = np.matrix([[1.0, 2.0], [3.0, 4.0]])
    np.testing.assert_array_equal(lw.square(matrix), np.square(matrix), strict=True)
    np.testing.assert_array_equal(lw.kernel(lambda a: a * a)(matrix), matrix @ matrix, strict=True)


class Boxed:
    def __init__(self, array):
        self.array = array

    def __array_ufunc__(self, ufunc, method, *inputs, **kwargs):
        assert not hasattr(np, ufunc.__name__)
        ufunc = pickle.loads(pickle.dumps(ufunc))
        return type(self)(getattr(ufunc, method)(*(getattr(x, "array", x) for x in inputs)))


def test_array_ufunc_gets_our_function_and_not_numpys():
    class Special(Boxed):
        pass

    result = lw.pow(Boxed(np.array([2, 1])), Special(-1))
    assert (type(result), result.array.tolist()) == (Special, [0, 1])


@pytest.mark.parametrize("override", [None, lambda *args, **kwargs: NotImplemented])
def test_an_override_may_decline(override):
    with pytest.raises(TypeError, match=r"declined|not an array"):
        lw.add(X, type("Declines", (), {"__array_ufunc__": override})())
