"""The best solution of an overdetermined linear system in the maximum norm.

This is Remez's exchange on a grid, done as the dual simplex method. Unlike the textbook form it
needs no alternating error, so any set of powers works on any interval. All arithmetic is MPFR's,
which makes the answer the same on every machine.
"""

import numpy as np
from gmpy2 import mpfr

TOLERANCE = 1e-3  # Stop when the largest error is this close to its lower bound.


def solve_minimax(matrix, target):
    """The `c` that minimises max |target - matrix c|, for object arrays of `mpfr`."""
    points, unknowns = matrix.shape
    reference = [round(i * (points - 1) / unknowns) for i in range(unknowns + 1)]

    # The error at each reference point takes the sign of that point's weight in the one
    # combination of their rows that vanishes.
    weights = _inverse([[*matrix[i], i == reference[0]] for i in reference])[-1]
    signed = [(i, 1 if weight >= 0 else -1) for i, weight in zip(reference, weights, strict=True)]
    inverse = _inverse([[*sign * matrix[i], 1] for i, sign in signed])
    values = np.array([sign * target[i] for i, sign in signed])

    for _ in range(200 * unknowns):
        *solution, level = inverse @ values
        errors = target - matrix @ solution
        worst = np.argmax(abs(errors))
        if abs(errors[worst]) <= level * (1 + TOLERANCE) + 1e-60:
            return solution
        sign = 1 if errors[worst] > 0 else -1
        shares = np.array([*sign * matrix[worst], 1]) @ inverse
        leaving = min(np.flatnonzero(shares > 0), key=lambda i: inverse[-1, i] / shares[i])
        _replace_row(inverse, leaving, shares)
        values[leaving] = sign * target[worst]
    raise ArithmeticError("the exchange did not converge")


def _replace_row(inverse, row, shares):
    """Update a matrix's inverse for `row` becoming the combination `shares` of all its rows."""
    column = inverse[:, row] / shares[row]
    inverse -= np.outer(column, shares)
    inverse[:, row] = column


def _inverse(rows):
    inverse = np.eye(len(rows), dtype=object) * mpfr(1)
    places = []
    for row in rows:
        shares = np.array(row) @ inverse
        free = [i for i in range(len(rows)) if i not in places]
        places.append(max(free, key=lambda i: abs(shares[i])))
        _replace_row(inverse, places[-1], shares)
    return inverse[:, places]
