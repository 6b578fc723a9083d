"""The ways in which operands lie in memory."""

import numpy as np

from benchmarks.data import random_array

OTHER_TYPE = {"float32": "float64", "float64": "float32", "int8": "int16", "int32": "int64"}

# Those in the second list put something else in the second operand's place.
FOR_ANY_FUNCTION = ["dense", "transposed", "every other element", "inner axis of 3", "in place"]
FOR_TWO_OR_MORE = ["broadcast row", "broadcast column", "scalar operand", "mixed types"]


def arrange(layout, intervals, size, dtype, rng):
    """One operand for each interval, which broadcast to about `size` elements."""
    rows = 2 ** (size.bit_length() // 2)
    columns = size // rows

    def operand(position, interval):
        def array(*shape, dtype=dtype):
            return random_array(rng, interval, shape, dtype)

        match layout, position:
            case "transposed", 0:
                return array(columns, rows).T
            case "every other element", _:
                return array(2 * size)[::2]
            case "inner axis of 3", 0 if len(intervals) == 1:
                return array(size // 3, 4)[:, :3]
            case "inner axis of 3", _:
                return array(3) if position == 1 else array(size // 3, 3)
            case "broadcast row", 1:
                return array(columns)
            case "broadcast column", 1:
                return array(rows, 1)
            case "scalar operand", 1:
                return array(1).item()
            case "mixed types", 1:
                return array(rows, columns, dtype=OTHER_TYPE.get(dtype.name, np.float32))
        return array(rows, columns)

    return [operand(*each) for each in enumerate(intervals)]
