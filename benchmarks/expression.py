"""Print a NumPy function as one expression, the form that numexpr and Numba take."""

import numpy as np
from numpy.lib.mixins import NDArrayOperatorsMixin

OPERATORS = {
    "add": "({} + {})",
    "subtract": "({} - {})",
    "multiply": "({} * {})",
    "divide": "({} / {})",
    "power": "({} ** {})",
    "negative": "(-{})",
    "absolute": "abs({})",
    "less": "({} < {})",
    "less_equal": "({} <= {})",
    "greater": "({} > {})",
    "greater_equal": "({} >= {})",
}


class Expression(NDArrayOperatorsMixin):
    """Stands in for an array and spells out what is done to it.

    Numbers go to `constants` by name, so that they can be given the arrays' type: both libraries
    would take a literal for a float64 and do all the arithmetic around it in that.
    """

    def __init__(self, text, constants):
        self.text = text
        self.constants = constants

    def __array_ufunc__(self, ufunc, method, *operands):
        if ufunc is np.power and isinstance(operands[1], int):
            return Expression(f"({self.text} ** {operands[1]})", self.constants)
        return self._apply(ufunc.__name__, operands)

    def __array_function__(self, function, types, operands, keywords):
        return self._apply(function.__name__, operands)

    def _apply(self, name, operands):
        texts = [self._spell(operand) for operand in operands]
        text = (
            OPERATORS[name].format(*texts) if name in OPERATORS else f"{name}({', '.join(texts)})"
        )
        return Expression(text, self.constants)

    def _spell(self, operand):
        if isinstance(operand, Expression):
            return operand.text
        name = f"c{len(self.constants)}"
        self.constants[name] = operand
        return name


def spell(function, inputs):
    """The text of `function(*inputs)`, its arrays by name and its constants by name."""
    arrays = {f"x{i}": x for i, x in enumerate(inputs) if isinstance(x, np.ndarray)}
    constants = {}
    symbols = [
        Expression(f"x{i}", constants) if f"x{i}" in arrays else x for i, x in enumerate(inputs)
    ]
    text = function(*symbols).text
    number = np.result_type(*arrays.values()).type
    return text, arrays, {name: number(value) for name, value in constants.items()}
