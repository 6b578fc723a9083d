"""Recipes for the error function and the normal distribution. Each cuts its domain in 8 pieces."""

from mpmath import erf, erfc, erfinv, findroot, ldexp, ln2, log, mpf, ncdf, nint, npdf

from lanewise.types.element import BFLOAT16, FLOAT16, FLOAT32, FLOAT64
from tools.fit.recipe import accurate_point, columns, minimax, nearest, recipe

PIECES = 8


def fit_series(f, interval, powers, element, **options):
    """`minimax`, but in float64 the last few coefficients are short, which halves their tables."""
    short = {FLOAT32: 0, FLOAT64: 5}[element]
    order = [*powers[::-1][:short], *powers[: len(powers) - short]]
    fit = minimax(f, interval, order, element, short=short, **options)
    return [fit[order.index(power)] for power in powers]


def expansion(f, centre, value, interval, terms, element, scale=None):
    """The row (centre, value, *P) with f(centre + h) = value + h P(h) on `interval`."""
    offsets, powers = [end - centre for end in interval], range(1, terms + 1)
    fit = fit_series(
        lambda h: f(centre + h), offsets, powers, element, known=lambda h: value, scale=scale
    )
    return centre, value, *fit


@recipe()
def erf_end(element):
    """A point where erf has long rounded to 1. The pieces divide the way there evenly."""
    return {FLOAT32: 3.96875, FLOAT64: 6.0}[element]


@recipe()
def erf_pieces(element):
    """erf(c + h) = erf(c) + h P(h). Tables of c, erf(c) and the coefficients of P.

    The first piece has erf(x) = x + x P(x^2) instead.
    """
    width = mpf(erf_end.make(element)) / PIECES
    terms = {FLOAT32: 6, FLOAT64: 15}[element]

    def piece(start, end):
        if start == 0:
            powers = range(1, 2 * terms, 2)
            return 0.0, 0.0, *fit_series(erf, (0, end), powers, element, known=lambda x: x)
        point = accurate_point(erf, erfinv, (start + end) / 2, element)
        return expansion(erf, *point, (start, end), terms, element, lambda h: 1)

    return columns(piece(i * width, (i + 1) * width) for i in range(PIECES))


@recipe()
def erfc_layout(element):
    """(scale, offset, end): a piece holds the x <= end with scale x + offset in one half binade."""
    return {FLOAT32: (1.0, 0.75, 10.125), FLOAT64: (1.0, 2.0, 27.25)}[element]


@recipe()
def normal_layout(element):
    """The same for the normal distribution, which is wider than erfc by sqrt(2)."""
    return {FLOAT32: (0.75, 0.75, 14.5), FLOAT64: (0.75, 2.0, 38.75)}[element]


def intervals(scale, offset, end):
    """The pieces of a layout, ordered by the three bits that tell a half binade."""
    edges = [ldexp(1 + i % 2 / 2, i // 2) for i in range(-2, 2 * PIECES)]
    first = edges.index(offset)
    for slot in range(PIECES):
        i = first + (slot + 4 - first) % PIECES
        yield (edges[i] - offset) / scale, min((edges[i + 1] - offset) / scale, end)


@recipe()
def short_ln_2(element):
    """L: ln 2 to so few bits that its product with any exponent is exact, with room to spare."""
    return nearest(ln2, element, bits={FLOAT32: 14, FLOAT64: 40}[element])


@recipe()
def wide_exp(element):
    """2^(r / L) = 1 + r P(r), for r up to L / 2 plus how far any g strays from its tangent."""
    unit = short_ln_2.make(element)
    reach, degree = {FLOAT32: (0.38, 6), FLOAT64: (0.45, 12)}[element]
    powers = range(1, degree + 1)
    return minimax(lambda r: 2 ** (r / unit), (-reach, reach), powers, element, known=lambda r: 1)


def exponent_pieces(f, rate, layout, element):
    """Tables of c, g(c) and P, with f(x) = 2^(rate (g(x) - x^2) / L) and g(c + h) = g(c) + h P(h).

    Each g(c) is short, so that a multiple of L can be taken from it exactly.
    """
    grid, terms = ldexp(1, -12), {FLOAT32: 6, FLOAT64: 15}[element]

    def g(x):
        return log(f(x), 2) * short_ln_2.make(element) / rate + x * x

    def piece(start, end):
        value = nint(g((start + end) / 2) / grid) * grid
        while True:
            centre = nearest(findroot(lambda x, y=value: g(x) - y, (start, end)), element)
            if abs(g(mpf(centre)) - value) < float(element.eps) / 32:
                return expansion(g, centre, float(value), (start, end), terms, element, lambda h: 1)
            value -= grid

    return columns(piece(*interval) for interval in intervals(*layout.make(element)))


@recipe()
def erfc_pieces(element):
    """erfc(x) = 2^((g(x) - x^2) / L), where g(c + h) = g(c) + h P(h). Tables of c, g(c) and P."""
    return exponent_pieces(erfc, 1, erfc_layout, element)


@recipe()
def normal_tail_pieces(element):
    """The same for Phi(-x) = 2^((g(x) - x^2) / (2 L))."""
    return exponent_pieces(lambda x: ncdf(-x), 0.5, normal_layout, element)


@recipe()
def gelu_slope_pieces(element):
    """gelu'(-x) = w(x) exp(-x^2 / 2). Tables of c, w(c) and P. One c is the zero of w."""
    terms = {FLOAT32: 6, FLOAT64: 16}[element]

    def w(x):
        return (ncdf(-x) / npdf(x) - x) * npdf(0)

    def piece(start, end):
        zero = findroot(w, 0.75)
        centre = nearest(zero if start <= zero < end else (start + end) / 2, element)
        return expansion(w, centre, nearest(w(mpf(centre)), element), (start, end), terms, element)

    return columns(piece(*interval) for interval in intervals(*normal_layout.make(element)))


@recipe(FLOAT16, BFLOAT16)
def rough_ends(element):
    """Points where erf has rounded to 1, erfc to 0, and gelu(-x) to 0."""
    return {FLOAT16: (2.625, 4.0, 5.875), BFLOAT16: (2.25, 9.75, 13.75)}[element]


@recipe(FLOAT16, BFLOAT16)
def rough_erf(element):
    """erf(x) = x P(x), in float32. Tables of P, for the x that round to each seventh of the end."""
    width = mpf(rough_ends.make(element)[0]) / (PIECES - 1)
    powers = range(1, {FLOAT16: 5, BFLOAT16: 4}[element] + 1)
    pieces = ((max(n - 0.5, 0) * width, (n + 0.5) * width) for n in range(PIECES))
    return columns(minimax(erf, piece, powers, FLOAT32) for piece in pieces)


def rough_logarithm(f, end, element):
    """P with f(x) = 2^P(x), in float32. The fit relaxes where x f(x) is subnormal in `element`."""

    def slack(x):
        return max(1, 2 * float(element.smallest_normal) / (f(x) * max(x, 1)))

    at_zero, powers = float(log(f(0), 2)), range(1, {FLOAT16: 7, BFLOAT16: 9}[element] + 1)
    return at_zero, *minimax(
        lambda x: log(f(x), 2), (0, end), powers, FLOAT32, known=lambda x: at_zero, scale=slack
    )


@recipe(FLOAT16, BFLOAT16)
def rough_erfc(element):
    """erfc(x) = 2^P(x), in float32."""
    return rough_logarithm(erfc, rough_ends.make(element)[1], element)


@recipe(FLOAT16, BFLOAT16)
def rough_normal_tail(element):
    """Phi(-x) = 2^P(x), in float32."""
    return rough_logarithm(lambda x: ncdf(-x), rough_ends.make(element)[2], element)
