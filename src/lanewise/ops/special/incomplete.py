"""The regularised incomplete gamma and beta functions: the two tails of their distributions.

Each lane computes the tail on its own side of the mean, and takes that from 1 if the other is
asked for. One of three methods gives that tail, and none runs for more than about 100 terms.

- A continued fraction (DiDonato and Morris, ACM TOMS 18, 1992), times the density. It converges at
  a rate that depends on how many standard deviations x is from the mean. Both of the gamma
  distribution's fractions are limits of the beta distribution's.
- Close to the mean of a distribution with large shapes, an expansion about the normal distribution.
- For a shape below 1, a power series. Nearly all the mass may then lie on one side of x, so this
  gives both tails.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

from lanewise.approx import coefficients
from lanewise.approx.polynomial import divided_difference, polynomial
from lanewise.ir.control import piecewise, while_loop
from lanewise.ir.primitives import fma, greater, lesser, rare, select, sqrt
from lanewise.ir.value import Operand, Value, constant
from lanewise.ops.definition import op
from lanewise.ops.elementary.logarithm import log1p
from lanewise.ops.selection import where
from lanewise.ops.signatures import FLOATS
from lanewise.ops.special.derivatives import missing
from lanewise.ops.special.entropy import deviance
from lanewise.ops.special.extended import Extended, scaled_product
from lanewise.ops.special.normal import hazard
from lanewise.ops.special.stirling import log_gamma_ratio, stirling_error
from lanewise.types.element import FLOAT64, ElementType

__all__ = ["betainc", "gammainc", "gammaincc"]

_SHAPE = (0.1, 20)
# The expansion serves within four standard deviations of the mean, from this size on.
_LARGE, _CENTRAL_DEVIANCE = 200, 8
_VANISHED_DEVIANCE = 800
_MOST_TERMS = 500
_ZERO, _ONE = constant(0, FLOAT64), constant(1, FLOAT64)


class _Kernel(NamedTuple):
    """x^a e^-x / gamma(a), or x^a (1 - x)^b / B(a, b), as scale e^-(deviance + error)."""

    scale: Value
    deviance: Extended
    error: Value

    def times(self, factor: Value) -> Value:
        return (-self.deviance - self.error).exp(self.scale * factor)


def _gamma_kernel(a: Extended, x: Extended) -> _Kernel:
    is_small = a.high < 1  # Then it is a / x times that of a + 1.
    raised = a + is_small.to(FLOAT64)
    scale = sqrt(raised.high * (1 / math.tau)) * select(is_small, a.high / x.high, 1)
    gap = (x - raised).normalised()
    error = stirling_error(raised.high, a.element)
    return _Kernel(scale, deviance(raised, gap, raised.log_over(x)), error)


def _gamma_rules(name: str, sign: int) -> tuple[Any, Any]:
    return missing(name, "a"), lambda dy, y, a, x: sign * dy * _gamma_density(a, x)


@op(FLOATS, ulp=32, derivative=_gamma_rules("gammainc", 1), typical=(_SHAPE, (0, 30)))
def gammainc(a: Value, x: Value) -> Value:
    """P(a, x): the integral of t^(a - 1) e^-t / gamma(a) from 0 to x."""
    return _gamma_tail(a, x, wants_lower=True)


@op(FLOATS, ulp=32, derivative=_gamma_rules("gammaincc", -1), typical=(_SHAPE, (0, 30)))
def gammaincc(a: Value, x: Value) -> Value:
    """1 - gammainc(a, x), accurate where that is tiny."""
    return _gamma_tail(a, x, wants_lower=False)


def _gamma_tail(shape: Value, point: Value, wants_lower: bool) -> Value:
    element, a, x = shape.type, shape.to(FLOAT64), point.to(FLOAT64)
    is_inside = (a > 0) & (a < math.inf) & (x > 0) & (x < math.inf)
    is_series, is_lower, margin = is_inside & (a < 1) & (x <= 1), x < a, a - x

    def fraction_terms(n: Value) -> tuple[Value, Value]:
        ratio = x / (a + (n + n - 1))
        lower = fma((a + n) / (a + (n + n + 1)), margin + (n + n + 1), fma(n, ratio, n))
        numerator = n * select(is_lower, (a + (n - 1)) * (ratio * ratio), a - n)
        return numerator, select(is_lower, lower, (n + n + 1) - margin)

    first = select(is_lower, (margin + 1) * (a / (a + 1)), 1 - margin)
    kernel, skew = _gamma_kernel(Extended.of(shape), Extended.of(point)), select(is_lower, _ONE, -1)
    near = _near_tail(kernel, a, skew, first, fraction_terms, is_inside & ~is_series)
    tail = select(is_lower ^ wants_lower, 1 - near, near)

    log_front = Extended.of(point).log() * a - _log_factorial(a)
    lower, upper = _power_series(log_front.exp(), log_front, a, _ZERO, x, is_series)
    result = piecewise((is_series, lower if wants_lower else upper), otherwise=tail)

    # The mass is all below x, or all above it, or the function is not defined.
    is_undefined = ~((a >= 0) & (x >= 0)) | (a == x)
    limit = select(is_undefined, math.nan, (is_lower ^ wants_lower).to(FLOAT64))
    return rare(~is_inside, limit, result).to(element)


@op(
    FLOATS,
    derivative=(
        missing("gammainc", "a"),
        lambda dy, y, a, x: dy * where(x == 0, _slope_at_end(a, 1, -1), y * (a - 1 - x) / x),
    ),
)
def _gamma_density(a: Value, x: Value) -> Value:
    wide, is_small = Extended.of(x), a < 1
    kernel = _gamma_kernel(Extended.of(a), wide)
    root = sqrt((a.to(FLOAT64) + is_small.to(FLOAT64)) * (1 / math.tau))
    log = -kernel.deviance - kernel.error - wide.log() * (1 + is_small.to(FLOAT64))
    power = log.power()
    factors = [power.unscaled() * root, select(is_small, a.to(FLOAT64), 1)]
    density = scaled_product(factors, power.n).to(x.type)
    is_inside = (a > 0) & (a < math.inf) & (x > 0) & (x < math.inf)
    limit = select((a >= 0) & (x >= 0), select(x == 0, _density_at_end(a, 1), 0), math.nan)
    return rare(~is_inside, limit, density)


def _density_at_end(shape: Value, at_one: Operand) -> Value:
    """A density at an end where it goes as x^(shape - 1)."""
    return select(shape == 1, at_one, select(shape < 1, constant(math.inf, shape.type), 0))


def _slope_at_end(shape: Any, at_two: Any, at_one: Any) -> Any:
    """The slope of that density."""
    steep = (shape - 1) * math.inf
    return where(shape == 1, at_one, where(shape == 2, at_two, where(shape < 2, steep, 0)))


@op(
    FLOATS,
    ulp=32,
    derivative=(
        missing("betainc", "a"),
        missing("betainc", "b"),
        lambda dy, y, a, b, x: dy * _beta_density(a, b, x),
    ),
    typical=(_SHAPE, _SHAPE, (0, 1)),
)
def betainc(a: Value, b: Value, x: Value) -> Value:
    """I_x(a, b): the integral of t^(a - 1) (1 - t)^(b - 1) / beta(a, b) from 0 to x."""
    is_inside = _is_inside(a, b, x)
    below = _Beta.of(a, b, x)
    raised = below._replace(p=greater(below.p, 1), q=greater(below.q, 1))
    is_lower = raised.margin().value >= 0
    side = below.where(is_lower, below.mirrored())
    p, q, z, complement = side.p, side.q, side.z.high, side.complement.high
    is_series, margin = is_inside & (p < 1), side.margin().value

    def fraction_terms(n: Value) -> tuple[Value, Value]:
        inverse = 1 / (p + (n + n - 1))
        shared = n * ((q - n) * z) * inverse
        numerator = shared * ((p + (n - 1)) * inverse) * (((p + q) + (n - 1)) * z)
        growth = fma(n, 1 + complement, margin + 1)
        return numerator, fma((p + n) / (p + (n + n + 1)), growth, n + shared)

    first, size, skew = (margin + 1) * (p / (p + 1)), p * (q / (p + q)), (q - p) / (p + q)
    kernel, lowered = side.kernel(), select(q < 1, q / ((p + q) * complement), 1)
    kernel = kernel._replace(scale=kernel.scale * lowered)
    near = _near_tail(kernel, size, skew, first, fraction_terms, is_inside & ~is_series)

    front, log_front = _series_front(p, q, side.z.to(x.type), is_series)
    lower, upper = _power_series(front, log_front, p, z, q * z, is_series)
    result = piecewise(
        (is_series, select(is_lower, lower, upper)), otherwise=select(is_lower, near, 1 - near)
    )

    # The mass is all at 0 or all at 1, or x is one of those.
    is_undefined = ~((a >= 0) & (b >= 0) & (x >= 0) & (x <= 1))
    is_undefined |= (a == b) & ((a == 0) | (a == math.inf))
    limit = select((x == 0) | (x == 1), abs(x), (a < b).to(x.type))
    return rare(~is_inside, select(is_undefined, math.nan, limit), result.to(x.type))


def _is_inside(a: Value, b: Value, x: Value) -> Value:
    return (a > 0) & (a < math.inf) & (b > 0) & (b < math.inf) & (x > 0) & (x < 1)


class _Beta(NamedTuple):
    """The point z of the beta distribution that has shapes p and q."""

    p: Value
    q: Value
    z: Extended
    complement: Extended
    """1 - z. Both of these have two words, for either type of result."""
    element: ElementType

    @classmethod
    def of(cls, a: Value, b: Value, x: Value) -> _Beta:
        p, q, z = a.to(FLOAT64), b.to(FLOAT64), Extended.of(x.to(FLOAT64))
        # Shapes whose sum overflows give a step at the mean, as a quarter of them does.
        scale = select(p + q == math.inf, 0.25, _ONE)
        return cls(p * scale, q * scale, z, 1 - z, x.type)

    def mirrored(self) -> _Beta:
        return _Beta(self.q, self.p, self.complement, self.z, self.element)

    def where(self, condition: Value, other: _Beta) -> _Beta:
        p, q = select(condition, self.p, other.p), select(condition, self.q, other.q)
        z = self.z.where(condition, other.z)
        return _Beta(p, q, z, self.complement.where(condition, other.complement), self.element)

    def margin(self) -> Extended:
        """p - (p + q) z: how far z is below the mean, in the units of p."""
        return (self.complement * self.p - self.z * self.q).normalised()

    def kernel(self) -> _Kernel:
        """The kernel for shapes that have been raised by 1 if they were below it.

        B(p + 1, q) = B(p, q) p / (p + q) leads back.
        """
        element, steps = self.element, [(shape < 1).to(FLOAT64) for shape in (self.p, self.q)]
        margin = self.margin() + self.complement * steps[0] - self.z * steps[1]
        margin = margin.normalised().to(element)
        p, q = Extended(element, self.p) + steps[0], Extended(element, self.q) + steps[1]
        s = p + q
        first = deviance(p, -margin, (p / s).log_over(self.z.to(element)))
        second = deviance(q, margin, (q / s).log_over(self.complement.to(element)))
        errors = [stirling_error(shape.high, element) for shape in (p, q, s)]
        scale = sqrt(p.high * (q.high / s.high) * (1 / math.tau))
        return _Kernel(scale, first + second, errors[0] + errors[1] - errors[2])


def _beta_curvature(dy: Any, y: Any, a: Any, b: Any, x: Any) -> Any:
    inside = y * ((a - 1) / x - (b - 1) / (1 - x))
    at_zero, at_one = (_slope_at_end(p, q * (q + 1), q * (1 - q)) for p, q in ((a, b), (b, a)))
    return dy * where(x == 0, at_zero, where(x == 1, -at_one, inside))


@op(FLOATS, derivative=(missing("betainc", "a"), missing("betainc", "b"), _beta_curvature))
def _beta_density(a: Value, b: Value, x: Value) -> Value:
    point = _Beta.of(a, b, x)
    kernel, log = point.kernel(), Extended.of(x).like(0)
    for shape, z in ((a, point.z), (b, point.complement)):
        log += z.to(x.type).log() * (1 + (shape < 1).to(FLOAT64))
    power = (-kernel.deviance - kernel.error - log).power()
    p, q, s = point.p, point.q, point.p + point.q
    height = kernel.scale * select(p == a.to(FLOAT64), _ONE, 2)  # If the shapes were quartered.
    factors = [power.unscaled() * height, select(p < 1, p, 1), select(q < 1, q, 1)]
    divisors = [select(p < 1, s, 1), select(q < 1, select(p < 1, s + 1, s), 1)]
    density = scaled_product(factors, power.n, divisors).to(x.type)
    limit = select(x == 0, _density_at_end(a, b), select(x == 1, _density_at_end(b, a), 0))
    is_defined = (a >= 0) & (b >= 0) & (x >= 0) & (x <= 1)
    return rare(~_is_inside(a, b, x), select(is_defined, limit, math.nan), density)


def _near_tail(
    kernel: _Kernel,
    size: Value,
    skew: Value,
    first: Value,
    fraction_terms: Callable[[Value], tuple[Value, Value]],
    is_needed: Value,
) -> Value:
    """The tail on the side of the mean that x is on."""
    deviance, element = kernel.deviance.value, kernel.deviance.element
    is_central = (size >= _LARGE) & (deviance < _CENTRAL_DEVIANCE)
    is_vanished = deviance > _VANISHED_DEVIANCE
    fraction = _continued_fraction(
        first, fraction_terms, is_needed & ~is_central & ~is_vanished, element
    )
    ratio = rare(is_central, _about_normal(deviance, size, skew, element), 1 / fraction)
    return select(is_vanished, 0, kernel.times(ratio))


def _continued_fraction(
    first: Value,
    terms: Callable[[Value], tuple[Value, Value]],
    is_needed: Value,
    element: ElementType,
) -> Value:
    """first + a1 / (b1 + a2 / (b2 + ...)), where terms(n) is (an, bn).

    Steed's method sums the changes that each term makes, so roundings do not build up.
    """
    tolerance = float(element.eps) / 16

    def step(n: Value, d: Value, change: Value, total: Value) -> Sequence[Value]:
        numerator, denominator = terms(n)
        new_d = 1 / fma(numerator, d, denominator)
        change = numerator * new_d * select(n == 1, 1, -d * change)
        return n + 1, new_d, change, total + change

    def goes_on(n: Value, d: Value, change: Value, total: Value) -> Value:
        return is_needed & (abs(change) > (first + total) * tolerance) & (n < _MOST_TERMS)

    return first + while_loop(goes_on, step, [_ONE, _ZERO, first, _ZERO])[-1]


def _about_normal(deviance: Value, size: Value, skew: Value, element: ElementType) -> Value:
    """The lower tail over the kernel, for size = p q / (p + q) and skew = (q - p) / (p + q).

    In the variable t, with t^2 / 2 the deviance, the density is a Gaussian times the series of
    f_n(skew) (t / sqrt(size))^n. Term by term, its tail is a sum of the Gaussian's partial moments.
    """
    w, unit = sqrt(greater(deviance + deviance, 0)), 1 / sqrt(size)
    table = coefficients.gamma.UNIFORM_EXPANSION[element]
    moments, power = [1 / hazard(w), _ONE], _ONE
    for n in range(2, len(table)):
        power *= w
        moments.append(fma(moments[n - 2], n - 1, power))
    factors = [polynomial(skew * skew, row) * (skew if n % 2 else 1) for n, row in enumerate(table)]
    return unit * polynomial(-unit, list(map(Value.__mul__, factors, moments)))


def _power_series(
    front: Value, log_front: Extended, p: Value, z: Value, rate: Value, is_needed: Value
) -> tuple[Value, Value]:
    """Both tails, for p < 1. The lower is front (1 + p S).

    S is the sum over n >= 1 of c_n / (p + n), where c_0 = 1 and c_n = c_(n-1) (z - rate / n).
    """
    tolerance = float(log_front.element.eps) / 32

    def step(n: Value, term: Value, total: Value) -> Sequence[Value]:
        term = term * (z - rate / n)
        return n + 1, term, total + term / (p + n)

    _, _, total = while_loop(
        lambda n, term, total: is_needed & (abs(term) > tolerance) & (n < _MOST_TERMS),
        step,
        [_ONE, _ONE, _ZERO],
    )
    rest = front * (p * total)
    return lesser(1, front + rest), abs(log_front.expm1() + rest)


def _log_factorial(p: Value) -> Value:
    """ln gamma(1 + p) for p < 1, with a small relative error."""
    return fma(p, p, -p) * log_gamma_ratio(p + 1)


def _series_front(p: Value, q: Value, z: Extended, is_needed: Value) -> tuple[Value, Extended]:
    """z^p / (p B(p, q)), and its logarithm, whose error shrinks with p."""
    # gamma(q + p) / gamma(q) is that ratio at a larger w, over the product of the 1 + p / (q + k).
    w, excess = while_loop(
        lambda w, excess: is_needed & (w < 8),
        lambda w, excess: (w + 1, fma(p / w, 1 + excess, excess)),
        [q + 1, _ZERO],
    )
    t, u, ratio = 1 / w, 1 / (w + p), p / w
    relative_log = select(ratio == 0, 1, log1p(ratio) / ratio)
    series = [c for odd in coefficients.gamma.STIRLING_SERIES[FLOAT64] for c in (0, odd)]
    slope = fma(fma(t, -0.5, 1), relative_log, -1) - t * u * divided_difference(t, u, series)
    log = (z.log() + z.like(w + p).log() + slope) * p - _log_factorial(p)
    front = log.exp() * (q / (q + p)) / (1 + excess)
    return front, log - log1p(fma(p / q, 1 + excess, excess))
