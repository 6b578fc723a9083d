"""What a random program runs on: its arguments and captured state, which change between calls."""

import contextlib
import dataclasses
import functools
import importlib
import random
import types
from typing import Any

import numpy as np

import lanewise as lw

KINDS = ("numpy", "masked", "series", "frame", "xarray", "dask", "torch")
_SHAPES = [(6,), (9,), (37,), (1,), (4, 4), (3, 5), (5, 18), (1, 4), (2, 3, 4), (2,), (0,)]
_LAYOUTS = ("dense", "dense", "dense", "transposed", "strided", "reversed")
_ALIASES = (None, None, None, None, None, "same", "view", "shifted", "captured", "inside")


@dataclasses.dataclass
class State:
    gain: float
    count: int
    flag: bool
    array: Any
    table: dict
    history: list

    @property
    def twice(self):
        return self.gain * 2

    def scaled(self, x):
        return x * self.gain


@lw.kernel
def _shifted(x, by):
    return x + by


def _halve(x):
    x //= 2


class World:
    """Two worlds with one seed go through the same changes."""

    def __init__(self, seed: int, kind: str, has_kernels: bool = False) -> None:
        self.kind, self._random = kind, random.Random(seed)
        pick = self._random.choice
        ranks = {"series": (1,), "frame": (2,)}.get(kind, (1, 2, 3))
        self._shape = pick([shape for shape in _SHAPES if len(shape) in ranks])
        self._has_nans = self._random.random() < 0.15
        floats = ["float64", "float64", "float32"]
        choices = floats if self._has_nans else [*floats, *floats, "int64", "int32"]
        self._dtypes = [pick(choices)] * 2 + [pick(choices)]
        self._layouts = [pick(_LAYOUTS) for _ in range(3)]
        self._alias = pick(_ALIASES)
        package = {"torch": "torch"}.get(kind, "numpy")
        self.names = {"np": np, "lw": lw, "xp": importlib.import_module(package)}
        self.state = State(2.0, 1, True, self._array(2), {"shift": 1.0}, [1.0, 2.0])
        self.names |= {"state": self.state, "G": self._array(0), "RATE": 0.5}
        self.names |= {"rng": np.random.default_rng(seed), "suppress": contextlib.suppress}
        self.names |= {"cached": functools.cache(lambda n: n + 1.0), "halve": _halve}
        self.names["shifted"] = _shifted if has_kernels else _shifted.__wrapped__
        self._new_arguments()

    @property
    def outside(self) -> dict[str, Any]:
        """All that a call may change."""
        return {
            **dict(zip("abc", self.args, strict=False)),
            "G": self.names["G"],
            **{f"state.{name}": value for name, value in vars(self.state).items()},
        }

    def change(self) -> None:
        pick, state = self._random.choice, self.state
        match self._random.randrange(14):
            case 0:
                state.gain, self.names["RATE"] = pick([-1.0, 0.0, 3.0, 2]), pick([0.5, 2.0, -0.25])
            case 1:
                state.count, state.flag = pick([0, 1, 2]), not state.flag
            case 2:
                state.table["shift"] = pick([-2.0, 0.5, 3])
                state.history.append(pick([1.0, -3.0]))
            case 3:
                state.array = self._array(2)
            case 4:
                self.names["G"] += 1
            case 5:
                self._alias = pick(_ALIASES[-6:])
            case 6:
                self._layouts[pick([0, 1, 2])] = pick(_LAYOUTS)
            case 7:
                self._shape = (self._shape[0] + pick([1, 2]), *self._shape[1:])
                state.array, self.names["G"] = self._array(2), self._array(0)
            case 8 | 9:
                return  # The same arguments again.
        self._new_arguments()

    def _new_arguments(self) -> None:
        a, b, c = map(self._array, range(3))
        match self._alias:
            case "same":
                b = a
            case "captured":
                a = self.names["G"]
            case "inside" if self.kind == "numpy":
                b = a[::-1]
                c.flags.writeable = False
            case "inside" if self.kind in ("masked", "series", "frame", "xarray"):
                c = self._array(2, is_bare=True)  # The very memory of a.
                a = self._contained(c, np.random.default_rng(0))
            case "view" | "shifted" if self.kind in ("numpy", "torch", "masked", "xarray"):
                whole = self._array(0, (self._shape[0] + 1, *self._shape[1:]))
                a, b = whole[1:], whole[1:] if self._alias == "view" else whole[:-1]
        self.args = a, b, c, self._random.choice([2.0, 2.0, 2.0, -1.0, 0.5, 0.0, 3])

    def _array(
        self, number: int, shape: tuple[int, ...] | None = None, is_bare: bool = False
    ) -> Any:
        """Its elements are small whole numbers, on which sums and products are exact."""
        shape, layout = shape or self._shape, self._layouts[number]
        rng = np.random.default_rng(self._random.getrandbits(32))
        low = self._random.choice([-4, -4, -4, 1])  # So that branches go both ways.
        whole = {"transposed": shape[::-1], "strided": (*shape[:-1], 2 * shape[-1])}
        x = rng.integers(low, 5, whole.get(layout, shape)).astype(self._dtypes[number])
        if self._has_nans:
            x[rng.random(x.shape) < 0.15] = np.nan
        if layout == "transposed":
            x = x.T
        elif layout == "strided":
            x = x[..., ::2]
        elif layout == "reversed" and self.kind != "torch":
            x = x[::-1]
        is_bare |= number == 2 and low > 0 and self.kind != "torch"
        return x if is_bare else self._contained(x, rng)

    def _contained(self, x: np.ndarray, rng: np.random.Generator) -> Any:
        pick = self._random.choice
        attrs = pick([{}, {}, {"unit": "m"}, {"unit": "s", "by": [1]}])
        labels = np.arange(len(x)) + (self._random.random() < 0.08)
        if self.kind == "masked":
            mask = pick([rng.random(x.shape) < 0.3] * 4 + [np.ma.nomask, False, True])
            return np.ma.array(x, mask=mask, fill_value=pick([None, None, -99]))
        if self.kind in ("series", "frame"):
            pd = importlib.import_module("pandas")
            if self.kind == "series":
                made = pd.Series(x, labels, name=pick([None, "s", "t"]), copy=False)
            else:
                made = pd.DataFrame(x, labels, [f"c{i}" for i in range(x.shape[1])], copy=False)
                if self._random.random() < 0.15:
                    made["c0"] = made["c0"].astype("float32" if x.dtype != "float32" else float)
            made.attrs = attrs
            return made
        if self.kind == "xarray":
            coords = {"x": labels, "run": pick([1, 1, 2]), "height": ("x", labels * 2.0)}
            return importlib.import_module("xarray").DataArray(
                x, coords, tuple("xyz"[: x.ndim]), pick([None, "s", "t"]), attrs
            )
        if self.kind == "dask":
            chunks = tuple(max(1, n // pick([1, 2, 3])) for n in x.shape)
            return importlib.import_module("dask.array").from_array(x, chunks)
        return self.names["xp"].from_numpy(x) if self.kind == "torch" else x


def is_array(value: Any) -> bool:
    return hasattr(value, "__array__") and not isinstance(value, types.ModuleType | np.generic)
