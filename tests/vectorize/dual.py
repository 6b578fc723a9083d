"""Dual numbers, which take a derivative in plain Python."""

import math
import operator

import numpy as np


def _operator(function, slope):
    def apply(a, b):
        a, b = (x if isinstance(x, Dual) else Dual(x, 0) for x in (a, b))
        return Dual(function(a.value, b.value), slope(a, b))

    return apply, lambda b, a: apply(a, b)


def _comparison(function):
    return lambda a, b: function(a.value, getattr(b, "value", b))


class Dual:
    def __init__(self, value, slope):
        self.value, self.slope = np.float64(value), np.float64(slope)

    __add__, __radd__ = _operator(operator.add, lambda a, b: a.slope + b.slope)
    __sub__, __rsub__ = _operator(operator.sub, lambda a, b: a.slope - b.slope)
    __mul__, __rmul__ = _operator(operator.mul, lambda a, b: a.slope * b.value + a.value * b.slope)
    __truediv__, __rtruediv__ = _operator(
        operator.truediv, lambda a, b: (a.slope - a.value / b.value * b.slope) / b.value
    )
    __lt__, __le__, __gt__, __ge__, __ne__ = map(
        _comparison, (operator.lt, operator.le, operator.gt, operator.ge, operator.ne)
    )

    def __neg__(self):
        return self * -1

    def __abs__(self):
        return Dual(abs(self.value), np.sign(self.value) * self.slope)

    def __bool__(self):
        return bool(self.value)

    def __floor__(self):
        return math.floor(self.value)

    def sqrt(self):
        return Dual(np.sqrt(self.value), self.slope / (2 * np.sqrt(self.value)))
