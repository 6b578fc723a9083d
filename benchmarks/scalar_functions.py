"""Functions of numbers of different kinds, as people write them for `numba.vectorize`."""

import math


def implied_volatility(price, strike, years):
    """Newton's method on Black's formula, for a call on a forward of 1."""
    root, moneyness = math.sqrt(years), -math.log(strike)
    sigma = math.sqrt(2 * abs(moneyness) / years) + 0.05
    for _ in range(50):
        d = moneyness / (sigma * root) + 0.5 * sigma * root
        above = math.erfc(-0.7071067811865476 * d)
        below = math.erfc(-0.7071067811865476 * (d - sigma * root))
        vega = 0.3989422804014327 * root * math.exp(-0.5 * d * d)
        step = (0.5 * (above - strike * below) - price) / vega
        sigma -= step
        if abs(step) < 1e-5:
            break
    return sigma


def kepler(mean_anomaly, eccentricity):
    """Newton's method on sines."""
    anomaly = mean_anomaly if eccentricity < 0.8 else math.pi
    for _ in range(30):
        error = anomaly - eccentricity * math.sin(anomaly) - mean_anomaly
        anomaly -= error / (1 - eccentricity * math.cos(anomaly))
        if abs(error) < 1e-5:
            return anomaly
    return math.nan


def friction_factor(reynolds, roughness):
    """A closed form for laminar flow, and a fixed point of Colebrook's equation otherwise."""
    if reynolds < 2300:
        return 64 / reynolds
    x, change = 7.0, 1.0
    while change > 1e-5:
        new = -2 * math.log10(roughness / 3.7 + 2.51 * x / reynolds)
        x, change = new, abs(new - x)
    return 1 / (x * x)


def air_pressure(height):
    """The standard atmosphere, in pieces."""
    if height < 11_000:
        return 101_325 * (1 - 2.25577e-5 * height) ** 5.25588
    if height < 20_000:
        return 22_632 * math.exp(-1.57689e-4 * (height - 11_000))
    if height < 32_000:
        return 5_474.9 * (1 + 4.61574e-6 * (height - 20_000)) ** -34.1632
    return 868.02 * (1 + 1.22458e-5 * (height - 32_000)) ** -12.2011


def income_tax(income):
    """Cheap branches and nothing else."""
    if income <= 11_000:
        return 0.1 * income
    elif income <= 44_725:
        return 1_100 + 0.12 * (income - 11_000)
    elif income <= 95_375:
        return 5_147 + 0.22 * (income - 44_725)
    return 16_290 + 0.24 * (income - 95_375)


def mandelbrot(a, b):
    """An escape time, which differs widely between neighbours here."""
    x = y = 0.0
    for count in range(200):
        if x * x + y * y > 4:
            return count
        x, y = x * x - y * y + a, 2 * x * y + b
    return 200


def lower_gamma(a, x):
    """A series that is summed until its terms no longer matter."""
    term = total = 1 / a
    n = 0
    while term > 1e-7 * total:
        n += 1
        term *= x / (a + n)
        total += term
    return total * math.exp(a * math.log(x) - x)


def cube_root_by_bisection(y):
    """A fixed number of trips, with an unpredictable branch in each."""
    low, high = 0.0, y + 1
    for _ in range(20):
        middle = 0.5 * (low + high)
        if middle * middle * middle > y:
            high = middle
        else:
            low = middle
    return low


def collatz_steps(n):
    steps = 0
    while n != 1:
        n = n // 2 if n % 2 == 0 else 3 * n + 1
        steps += 1
    return steps


def greatest_common_divisor(a, b):
    while b != 0:
        a, b = b, a % b
    return a


def digit_sum(n):
    total = 0
    while n > 0:
        total += n % 10
        n //= 10
    return total


def is_prime(n):
    """Trial division. Most elements leave at once, and a few stay for hundreds of trips."""
    if n % 2 == 0:
        return n == 2
    divisor = 3
    while divisor * divisor <= n:
        if n % divisor == 0:
            return False
        divisor += 2
    return n > 1


FLOATS, INTEGERS = ("float32", "float64"), ("int32", "int64")
FUNCTIONS = [
    (implied_volatility, FLOATS, [(0.12, 0.3), (0.9, 1.2), (0.5, 2)]),
    (kepler, FLOATS, [(0, 2 * math.pi), (0, 0.95)]),
    (friction_factor, FLOATS, [(500, 20_000), (1e-5, 0.02)]),
    (air_pressure, FLOATS, [(0, 47_000)]),
    (income_tax, FLOATS, [(0, 150_000)]),
    (mandelbrot, FLOATS, [(-2, 1), (-1.5, 1.5)]),
    (lower_gamma, FLOATS, [(0.5, 10), (0.1, 10)]),
    (cube_root_by_bisection, FLOATS, [(0, 100)]),
    (collatz_steps, ("int64",), [(1, 1e6)]),
    (greatest_common_divisor, INTEGERS, [(1, 1e9), (1, 1e9)]),
    (digit_sum, INTEGERS, [(0, 1e9)]),
    (is_prime, INTEGERS, [(0, 1e6)]),
]
"""Each with its types, and an interval for each argument."""
