"""Random programs, each called several times as a kernel and as it is, while its world changes.

A program grows one statement at a time, and each is tried on real arrays before it is kept.
"""

import linecache
import random
import re
import warnings
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from typing import Any

import numpy as np

import lanewise as lw
from tools.fuzz import statements
from tools.fuzz.observing import assert_alike, elements, flattened
from tools.fuzz.worlds import KINDS, World, is_array

_CALLS = 6
_MOST_CHUNKS = 32
_LARGEST = 1000
"""Of any element, so that float32 holds a product of two exactly."""
_NUMBERS = ("0", "1", "2", "-1", "0.5", "3.0", "k", "k", "RATE", "state.gain", "state.twice")
_NUMBERS += ('state.table["shift"]', "state.history[-1]")
_INDEX_PAIRS = [
    *(("1:", ":-1"), (":-1", "1:"), ("1:-1", "2:"), ("0", "-1"), (":", ":"), ("...", "...")),
    *((":2", "-2:"), ("::2", "::2"), ("..., 1:", "..., :-1"), ("..., 0", "..., -1")),
    *((":, ::2", ":, ::2"), ("1:, 1:", ":-1, :-1"), ("0, 0", "-1, -1"), ("2:2", ":0")),
]


@contextmanager
def _quietly() -> Iterator[None]:
    with warnings.catch_warnings(action="ignore"), np.errstate(all="ignore"):
        # Dask computes at once what it lacks, with this warning. A kernel stays lazy.
        warnings.filterwarnings("error", ".* not implemented by Dask")
        yield


class Program:
    def __init__(self, seed: int, kinds: Sequence[str] = ("numpy",) * 4 + KINDS) -> None:
        self.seed, self._random = seed, random.Random(seed)
        self.kind = self._random.choice(kinds)
        self.lines: list[str] = []
        self.results: list[str] = []
        self.refusal: lw.TraceError | None = None
        with _quietly():
            self._grow()

    def __str__(self) -> str:
        body = [*self.lines, f"return [{', '.join(self.results)}]"]
        return "\n    ".join([f"def f(a, b, c, k):  # {self.kind}", *body]) + "\n"

    # Making one.

    def _grow(self) -> None:
        pick, chance = self._random.choice, self._random.random
        values, updates = statements.OF_KIND[self.kind]
        held = self._held_after([])
        for number in range(self._random.randint(3, 12)):
            for _ in range(20):
                update = pick(updates if chance() < 0.25 else statements.UPDATES)
                value = f"v{number} = " + pick(values if chance() < 0.3 else statements.VALUES)
                control = pick(statements.CONTROL).replace("{do}", update)
                templates = [value] * 10 + [update] * 7 + [control] * 3
                if chance() < 0.15:
                    templates.append(pick(statements.STORES))
                line = self._filled(pick(templates), held)
                if (after := self._held_after([*self.lines, line])) is not None:
                    held = after
                    self.lines.append(line)
                    break
            else:
                break
        if chance() < 0.1 and self.kind != "dask":  # It may raise, and the error must be the same.
            self.lines.append(self._filled(pick(statements.UPDATES + statements.VALUES), held))
        self.results = [name for name in held if chance() < (0.6 if name[0] == "v" else 0.1)]
        if chance() < 0.3:
            self.results.append(self._filled(pick(statements.RESULTS), held))

    def _held_after(self, lines: Sequence[str]) -> dict[str, Any] | None:
        """The variables, or None if the lines raise or their numbers grow too large."""
        world = World(self.seed, self.kind)
        try:
            source = "\n    ".join(["def f(a, b, c, k):", *lines, "return locals()"])
            held = _defined(source, world)(*world.args)
            held = {name: x for name, x in held.items() if re.fullmatch(r"[abck]|v\d+", name)}
            held |= {"G": world.names["G"], "state.array": world.state.array}
            if any(getattr(x, "npartitions", 0) > _MOST_CHUNKS for x in held.values()):
                return None
            for x in map(elements, held.values()):
                if x.size > _LARGEST or (np.abs(x.astype(float)) > _LARGEST).any():
                    return None
        except Exception:
            return None
        return held

    def _filled(self, template: str, held: dict[str, Any]) -> str:
        pick = self._random.choice
        arrays = [name for name, x in held.items() if is_array(x)]
        arrays += [name for name in arrays if name[0] == "v"][-2:] * 2
        numbers = [name for name, x in held.items() if not np.ndim(x)]
        a = pick(arrays)
        alike = [name for name in arrays if np.shape(held[name]) == np.shape(held[a])]
        masks = [name for name in alike if "bool" in str(getattr(held[name], "dtype", ""))]
        s, t = (pick([*_NUMBERS, *numbers * 2]) for _ in range(2))
        i, j = pick(_INDEX_PAIRS)
        if self.kind == "torch":  # PyTorch leaves an update from an overlapping view undefined.
            template = re.sub(r"(\[{j}\]|{b}\.T)", r"\1.clone()", template)
        return template.format(
            a=a,
            b=pick(alike),
            c=pick(alike),
            x=pick(arrays),
            s=s,
            t=t,
            m=pick([*masks, f"({pick(alike)} {pick('<>')} {pick(['0', '1', 'k'])})"]),
            i=i,
            j=j,
            op=pick("+-*"),
            ax=self._random.randrange(-1, max(np.ndim(held[a]), 1)),
        )

    # Running it.

    def check(self) -> None:
        """Raises `AssertionError` if a caller could tell the kernel from the function."""
        worlds = World(self.seed, self.kind, has_kernels=True), World(self.seed, self.kind)
        functions = lw.kernel(_defined(str(self), worlds[0])), _defined(str(self), worlds[1])
        seen: tuple[dict[str, Any], ...] = {}, {}
        with _quietly():
            for call in range(_CALLS):
                for function, world, own in zip(functions, worlds, seen, strict=True):
                    own["earlier"] = own.get("result")
                    try:
                        own["result"], own["error"] = function(*world.args), None
                    except lw.TraceError as refusal:
                        self.refusal = refusal
                        return
                    except Exception as error:
                        own["result"], own["error"] = None, error
                    own |= world.outside
                if not self._compare(call, *seen):
                    return
                for world, own in zip(worlds, seen, strict=True):
                    if self.kind != "frame":  # Whether its values are a copy is up to pandas.
                        _scribble_on(own["result"])
                    with suppress(TypeError, ValueError, RuntimeError):
                        world.change()

    def _compare(self, call: int, got: dict[str, Any], expected: dict[str, Any]) -> bool:
        """Gives whether the numbers are still small enough to be exact."""
        ours, theirs = got.pop("error"), expected.pop("error")
        if self.kind == "dask" and not ours and isinstance(theirs, TypeError | NotImplementedError):
            return False  # A kernel has parts of NumPy that Dask lacks.
        if type(ours) is not type(theirs):
            raise AssertionError(f"error: call {call} raises {ours!r}, not {theirs!r}") from ours
        try:
            for _, x in flattened("", expected):
                if is_array(x) and (np.abs(elements(x).astype(float)) > 4 * _LARGEST).any():
                    return False
        except Exception:  # A lazy result fails when it is computed.
            return False
        try:
            assert_alike(got, expected)
        except AssertionError as error:
            raise AssertionError(f"{error}\nin call {call}") from None
        return True

    def reduce(self) -> None:
        """Drop lines and results, as long as it fails in the same way."""

        def failure() -> str | None:
            try:
                self.check()
            except Exception as error:
                return re.split(r"[:\n]", str(error))[0]
            return None

        wanted = failure()
        for parts in (self.results, self.lines, self.results, self.lines):
            for i in reversed(range(len(parts))):
                dropped = parts.pop(i)
                if failure() != wanted:
                    parts.insert(i, dropped)


def _defined(source: str, world: World) -> Any:
    path = f"<program {hash(source):x}>"
    linecache.cache[path] = len(source), None, source.splitlines(keepends=True), path
    world.names["__name__"] = "program"
    exec(compile(source, path, "exec"), world.names)
    return world.names["f"]


def _scribble_on(results: Any) -> None:
    """A kernel that gave away an array of its own would then give other results."""
    for x in results if type(results) is list else ():
        if type(x) is np.ndarray and x.flags.writeable and x.size and x.dtype != object:
            x[(0,) * x.ndim] = 1
