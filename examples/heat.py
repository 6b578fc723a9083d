"""Heat spreads through a square plate whose edges are held at 0.

The solver is plain NumPy. As a kernel, a hundred time steps are one call that makes no temporary
array for any slice or sum, and gives the same bits.
"""

import time

import numpy as np

import lanewise as lw

STEPS = 100


def advance(u, rate):
    """Explicit Euler steps, in place. `rate` is diffusivity * dt / dx^2, and at most 1/4."""
    for _ in range(STEPS):
        inside = u[1:-1, 1:-1]
        inside += rate * (u[2:, 1:-1] + u[:-2, 1:-1] + u[1:-1, 2:] + u[1:-1, :-2] - 4 * inside)


fused_advance = lw.kernel(advance, strict=True)


def lowest_mode(side):
    """A temperature that keeps its shape as it decays."""
    wave = np.sin(np.linspace(0, np.pi, side))
    return np.outer(wave, wave)


def exact_decay(side, rate, steps):
    return np.exp(-2 * np.pi**2 * rate * steps / (side - 1) ** 2)


def main(side=257, rate=0.2, calls=20):
    for name, solver in (("NumPy", advance), ("lanewise", fused_advance)):
        solver(lowest_mode(side), rate)
        u, start = lowest_mode(side), time.perf_counter()
        for _ in range(calls):
            solver(u, rate)
        print(f"{name:8} centre {u.max():.6f} in {time.perf_counter() - start:.3f} s")
    print(f"exact    centre {exact_decay(side, rate, calls * STEPS):.6f}")


if __name__ == "__main__":
    main()
