"""The cost of a call.

Warm calls on 64 elements of float64, in nanoseconds a call, by where the body finds its settings.
A new shape is the mean over 200 lengths that the kernel has not seen.
"""

import dataclasses
import time
from functools import partial

import numpy as np

import lanewise as lw
from benchmarks.case import Case, Figure
from benchmarks.data import uniform
from benchmarks.setting import Setting

SETTINGS = [Setting()]
WEIGHTS = np.linspace(1, 2, 64)


def ripple(x, decay, gain, xp=np):
    return gain * xp.exp(-decay * x * x)


@dataclasses.dataclass
class Model:
    decay: float = 0.5
    gain: float = 2.0
    steps: int = 0

    @property
    def scale(self):
        return self.gain

    def helper(self, x):
        return ripple(x, self.decay, self.scale)

    def counted(self, x):
        self.steps += 1
        return ripple(x, self.decay, self.gain)


def checked(x):
    if np.any(x < -5):
        raise ValueError("too small")
    return ripple(x, 0.5, 2.0)


BODIES = {
    "flat arguments": (ripple, 0.5, 2.0),
    "a dict": (lambda x, s: ripple(x, s["decay"], s["gain"]), {"decay": 0.5, "gain": 2.0}),
    "a dataclass": (lambda x, s: ripple(x, s.decay, s.gain), Model()),
    "a module": (ripple, 0.5, 2.0, np),
    "a list": (lambda x, s: ripple(x, *s), [0.5, 2.0]),
    "a captured array": (lambda x: ripple(x, 0.5, WEIGHTS),),
    "methods and properties": (lambda x, model: model.helper(x), Model()),
    "a counter that it updates": (lambda x, model: model.counted(x), Model()),
    "a dict as its result": (lambda x: {"y": ripple(x, 0.5, 2.0)},),
    "a check of its input": (checked,),
}
SHAPED = {
    "element-wise": (lambda x: ripple(x, 0.5, 2.0), lambda n: (np.ones(n),)),
    "with a broadcast": (lambda x, w: ripple(x, 0.5, w), lambda n: (np.ones((n, 64)), WEIGHTS)),
    "with a reduction": (lambda x: ripple(x, 0.5, 2.0).sum(), lambda n: (np.ones(n),)),
}


def cases(setting):
    for name, (body, *rest) in BODIES.items():
        yield Case(
            "Warm calls",
            name,
            inputs=uniform([(-3, 3)], 64, np.float64),
            lanewise=partial(warmed, lw.kernel(body), rest),
            peers={"numpy": partial(warmed, body, rest)},
            elements=1,
        )
    for name, (body, make) in SHAPED.items():
        yield Figure(f"A new shape, {name}", "µs", partial(new_shape, lw.kernel(body), make))


def warmed(function, rest, x):
    call = partial(function, x, *rest)
    return (lambda: call()["y"]) if isinstance(call(), dict) else call


def new_shape(kernel, make):
    for n in (99, 99, 100):
        kernel(*make(n))
    calls = [make(n) for n in range(101, 301)]
    start = time.perf_counter()
    for arguments in calls:
        kernel(*arguments)
    return 1e6 * (time.perf_counter() - start) / len(calls)
