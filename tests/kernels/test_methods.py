"""A method that only reads attributes of `self` keeps its trace, and never goes stale."""

import itertools

import numpy as np
import pytest

import lanewise as lw

X = np.arange(1, 5, dtype="float32")


class Layer:
    power = 2

    def __init__(self):
        self.weight, self.scale, self.is_shifted = X + 1, 0.5, False
        self.counter = itertools.count()

    @lw.kernel
    def plain(self, x, offset=0.0):
        y = x**self.power * self.weight * (1 - self.scale)
        return y + offset if self.is_shifted else y

    @lw.kernel
    def indexed(self, x):
        return x * self.weight[0]

    @lw.kernel
    def with_helper(self, x):
        return self.helper(x) * self.scale

    @lw.kernel
    def with_closure(self, x):
        return sum(x * self.scale for _ in range(2))

    @lw.kernel
    def by_another_name(self, x):
        other = self
        return x * other.scale * isinstance(self, Layer)

    @lw.kernel
    def draws(self, x):
        return x * (self.next - self.next)

    def helper(self, x):
        return x + self.weight

    @property
    def next(self):
        return next(self.counter)


@pytest.mark.parametrize(
    "name",
    ["plain", "indexed", "with_helper", "with_closure", "by_another_name", "draws"],
)
def test_every_change_shows(name):
    layer = Layer()
    changes = [("scale", 0.25), ("scale", 3.0), ("power", 3), ("is_shifted", True)]
    changes += [("weight", np.arange(4)), ("weight", [1, 2, 3, 4]), ("scale", X), ("scale", 1.5)]
    for attribute, value in changes:
        setattr(layer, attribute, value)
        for _ in range(3):
            expected = getattr(Layer, name).__wrapped__(layer, X)
            np.testing.assert_array_equal(getattr(layer, name)(X), expected, strict=True)
            layer.weight[0] += 1


def test_instances_share_a_trace_and_keep_their_own_values(traces):
    class Scaled:
        def __init__(self, n):
            self.weight, self.shift = X * n, n / 4

        @lw.kernel
        def forward(self, x):
            return x * self.weight + self.shift

    for n in range(20):
        assert Scaled(n).forward(X, out=np.empty_like(X)).tolist() == (X * X * n + n / 4).tolist()
    assert len(traces) == 2


def test_errors_are_the_methods_own():
    layer = Layer()
    with pytest.raises(ValueError, match="could not be broadcast"):
        layer.plain(np.ones(3))
    del layer.scale
    with pytest.raises(AttributeError, match="'Layer' object has no attribute 'scale'"):
        layer.plain(X)


def test_a_module_is_traced_once_and_trains_its_current_parameters(traces):
    torch = pytest.importorskip("torch")

    class Gate(torch.nn.Module):
        @lw.kernel
        def forward(self, x):
            return x * self.weight if self.training else x

    gate, x = Gate(), torch.tensor(X)
    for _ in range(5):
        gate.weight = torch.nn.Parameter(torch.ones(4))
        gate(x).sum().backward()
        assert gate.weight.grad.tolist() == X.tolist()
    assert len(traces) == 1
    assert not gate.eval()(x).requires_grad
