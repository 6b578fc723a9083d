"""Stand-ins for containers: arrays that carry a mask or labels, and have rules of their own.

A kernel that is called on containers is traced on stand-ins, each a tracer with a *label*.
"""

from __future__ import annotations

import operator
from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any, ClassVar, Self

import numpy as np

from lanewise.calls.kernel import Kernel
from lanewise.calls.traced import Arguments, Keywords
from lanewise.calls.tree import leaves, map_leaves
from lanewise.ir.node import postorder
from lanewise.trace.errors import TraceError, missing_attribute, refusal
from lanewise.trace.term import INDEX, REDUCE, REINDEX, SCAN
from lanewise.trace.tracer import Tracer

Methods = dict[str, Callable[..., Any]]

# NumPy hands these to the container's method of that name.
_METHOD_NAMES = "all any argmax argmin cumsum max mean min std sum var"
_DELEGATED = {getattr(np, name): name for name in _METHOD_NAMES.split()}
_DELEGATED |= {np.amax: "max", np.amin: "min"}
_BINARY = "add sub mul truediv floordiv mod pow and or xor lshift rshift"
_OTHER_OPERATORS = "lt le gt ge eq ne neg pos abs invert"
_REFUSED = "bool float int index complex round array iter contains matmul rmatmul"


class StandIn(ABC):
    """`label` is None for a plain array. Any other is a tree of tracers and immutable values."""

    __array_priority__ = __pandas_priority__ = 20_000

    noun: ClassVar[str]
    holds: ClassVar[set[str | None]] = {None, "protocols"}
    """The handlers of the bare arrays that a call may have."""
    elementwise_methods: ClassVar[Methods] = {
        "astype": lambda x, dtype, copy=True: x.astype(dtype),
        "copy": lambda x, deep=True: x.copy(),
        "round": lambda x, decimals=0: x.round(decimals),
    }

    def __init__(self, tracer: Tracer, label: Any, is_argument: bool = False) -> None:
        self.tracer, self.label, self.is_argument = tracer, label, is_argument
        # A write to the bare array would pass the label by.
        tracer.is_shared |= label is not None

    @property
    @abstractmethod
    def container(self) -> type: ...

    @classmethod
    @abstractmethod
    def elementwise(cls, spelling: Any, compute: Callable[..., Any], operands: Any) -> Any:
        """`compute(*args, **kwargs)` for `operands = (args, kwargs)`, which hold stand-ins."""

    @classmethod
    @abstractmethod
    def fold(cls, function: Kernel, args: Arguments, kwargs: Keywords) -> Any:
        """A call of one of our own reductions or scans."""

    @abstractmethod
    def reduce_as_numpy(self, name: str, args: Arguments, kwargs: Keywords) -> Any:
        """`np.sum(self, ...)` and its kin."""

    @staticmethod
    def bundle(labels: tuple[Any, ...]) -> Any:
        """Labels as a kernel's argument or result."""
        return labels

    @staticmethod
    def unbundle(labels: Any) -> Any:
        return labels

    def final_label(self) -> Any:
        """The label of a kernel's result."""
        return self.label

    @classmethod
    def apply(cls, spelling: Any, compute: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Any:
        if any(x.label is not None for x in stand_ins((args, kwargs))):
            return cls.elementwise(spelling, compute, (args, kwargs))
        return cls.wrap(on_tracers(compute, (args, kwargs)), None)

    @classmethod
    def wrap(cls, results: Any, label: Any) -> Any:
        return map_leaves(lambda leaf: cls(leaf, label) if type(leaf) is Tracer else leaf, results)

    @classmethod
    def refusal(cls, what: str, advice: str = "") -> TraceError:
        return refusal(
            f"on {cls.noun}, a kernel cannot {what}",
            advice or "Do that outside the kernel, or pass plain arrays.",
        )

    @property  # type: ignore[misc]
    def __class__(self) -> Any:
        return np.ndarray if self.label is None else self.container

    def __repr__(self) -> str:
        return f"<traced {self.__class__.__name__}>"

    def __len__(self) -> int:
        return int(self.shape[0]) if self.ndim else len(self.tracer)

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_"):
            raise AttributeError(name)
        if name in ("dtype", "ndim", "shape", "size"):
            return getattr(self.tracer, name)
        if self.label is None:
            if not callable(attribute := getattr(self.tracer, name)):
                return self.wrap(attribute, None)
            return partial(self.apply, name, partial(_call_method, name), self)
        if name in self.elementwise_methods:
            return partial(self.apply, name, self.elementwise_methods[name], self)
        raise missing_attribute(self.container, name)

    def __getitem__(self, index: Any) -> Any:
        if any(x.label is not None for x in stand_ins((self, index))):
            raise self.refusal("index", "Use `np.where`, or index outside the kernel.")
        return self.apply("getitem", operator.getitem, self, index)

    def __setitem__(self, index: Any, value: Any) -> None:
        if all(x.label is None for x in stand_ins((self, index, value))):
            self.apply("setitem", operator.setitem, self, index, value)
        elif (
            self.label is not None
            and stand_ins(index)
            and index.dtype == bool
            and not np.ndim(value)
        ):
            self.update(self.apply("setitem", _assigned, self, index, value))
        else:
            raise self.refusal("assign anything but a number under a mask", "Use `np.where`.")

    def update(self, result: Self) -> Self:
        if self.is_argument or self.label is None:
            raise self.refusal("update an array in place", "Return a new one: `x = x + y`.")
        self.tracer, self.label = self.as_update(result), result.label
        self.tracer.is_shared = True
        return self

    def as_update(self, result: Self) -> Tracer:
        """What this array holds after an in-place operator."""
        return self.tracer.to(self.tracer.type).assign(result.tracer)

    def __array_ufunc__(self, ufunc: np.ufunc, method: str, *args: Any, **kwargs: Any) -> Any:
        return self.apply(ufunc, getattr(ufunc, method), *args, **kwargs)

    def __array_function__(self, function: Any, types: Any, args: Any, kwargs: Any) -> Any:
        first = args[0] if args else kwargs.get("a")
        if function in _DELEGATED and isinstance(first, StandIn) and first.label is not None:
            kwargs = {name: value for name, value in kwargs.items() if name != "a"}
            return first.reduce_as_numpy(_DELEGATED[function], args[1:], kwargs)
        return self.apply(function, function, *args, **kwargs)

    def __divmod__(self, other: Any) -> Any:
        return self // other, self % other


def _call_method(name: str, x: Tracer, /, *args: Any, **kwargs: Any) -> Any:
    return getattr(x, name)(*args, **kwargs)


def _assigned(x: Tracer, mask: Tracer, value: Any) -> Tracer:
    y = x.to(x.type)
    y[mask] = value
    return y


def _define_operators() -> None:
    def define(name: str, function: Callable[..., Any]) -> None:
        setattr(StandIn, f"__{name}__", function)

    def forward(f: Any) -> Any:
        return lambda self, *other: self.apply(f, f, self, *other)

    def reflected(f: Any) -> Any:
        return lambda self, other: self.apply(f, f, other, self)

    def in_place(f: Any, on_plain: Any) -> Any:
        def method(self: StandIn, other: Any) -> Any:
            if all(x.label is None for x in stand_ins((self, other))):
                return self.apply(f, on_plain, self, other)
            return self.update(self.apply(f, f, self, other))

        return method

    for name in (*_BINARY.split(), *_OTHER_OPERATORS.split()):
        define(name, forward(getattr(operator, f"__{name}__")))
    for name in _BINARY.split():
        define(f"r{name}", reflected(getattr(operator, f"__{name}__")))
        define(f"i{name}", in_place(*(getattr(operator, f"__{i}{name}__") for i in ("", "i"))))
    for name in _REFUSED.split():
        define(name, getattr(Tracer, f"__{name}__"))


_define_operators()


def stand_ins(tree: Any) -> list[Any]:
    return [leaf for leaf in leaves(tree) if isinstance(leaf, StandIn)]


def on_tracers(
    compute: Callable[..., Any],
    operands: Any,
    unwrap: Callable[[Any], Tracer] = operator.attrgetter("tracer"),
) -> Any:
    args, kwargs = map_leaves(lambda x: unwrap(x) if isinstance(x, StandIn) else x, operands)
    return compute(*args, **kwargs)


def is_lanewise(results: Any, operands: Sequence[Tracer]) -> bool:
    """Whether each element of `results` comes from those of `operands` in the same place."""
    given = {x.term for x in operands}
    roots = [leaf.term for leaf in leaves(results) if type(leaf) is Tracer]
    terms = postorder(roots, lambda term: () if term in given else term.args)
    return all(t in given or t.operation not in (REDUCE, SCAN, REINDEX, INDEX) for t in terms)
