"""`@op` and `@builtin`, which make the library's own functions."""

from __future__ import annotations

import functools
import inspect
import re
from collections.abc import Callable, Sequence
from typing import Any, TypeVar

import numpy as np

from lanewise.approx.nudge import Nudged
from lanewise.calls.host import scalar_as_array
from lanewise.calls.kernel import Kernel
from lanewise.calls.traced import Arguments, Keywords
from lanewise.calls.tree import leaves
from lanewise.ir.value import Value, constant
from lanewise.trace.context import ACTIVE
from lanewise.trace.purity import declare_pure
from lanewise.trace.term import ELEMENTWISE, Elementwise, Rule, Signature
from lanewise.trace.tracer import Tracer, apply, as_tracer, operand_type
from lanewise.trace.varying import number_type
from lanewise.types.element import ElementType, element_type
from lanewise.types.promotion import PYTHON_TYPES, OperandType

Lowering = TypeVar("Lowering", bound=Callable[..., Value])

OPS: dict[str, Op] = {}
"""Every public element-wise operation, by its own name."""
BUILTINS: dict[str, Builtin] = {}
"""Every public function, by each of its names."""


class Builtin(Kernel):
    """One of the library's functions, written on traced arrays."""

    def __init__(self, function: Callable[..., Any], aliases: Sequence[str] = ()) -> None:
        super().__init__(function)
        declare_pure(self)
        self.aliases = tuple(aliases)
        self.is_public = not self.__name__.startswith("_")
        if self.is_public:
            BUILTINS.update(dict.fromkeys((self.__name__, *aliases), self))

    def __repr__(self) -> str:
        return f"<lanewise function {self.__name__}>"

    def __get__(self, instance: Any, owner: type | None = None) -> Builtin:
        return self

    def __reduce__(self) -> str:
        return self.__name__

    def prepare(self, args: Arguments, kwargs: Keywords) -> tuple[Arguments, Keywords]:
        return super().prepare(*stacked(args, kwargs))

    def compute(self, args: Arguments, kwargs: Keywords, dtype: ElementType | None) -> Any:
        try:
            return super().compute(args, kwargs, dtype)
        except TypeError as error:
            message = str(error)
            if type(error) is not TypeError or message.startswith(self.__name__):
                raise
            # The caller knows this function, and not a private one that it is written with.
            raise TypeError(re.sub(r"^(_\w+: )?", f"{self.__name__}: ", message)) from None


def stacked(args: Arguments, kwargs: Keywords) -> tuple[Arguments, Keywords]:
    """A list or tuple of arrays becomes one array, as it would in NumPy."""

    def convert(value: Any) -> Any:
        holds_arrays = type(value) in (list, tuple) and np.ndarray in map(type, leaves(value))
        return np.asarray(value) if holds_arrays else value

    named = {name: value if name == "out" else convert(value) for name, value in kwargs.items()}
    return tuple(map(convert, args)), named


def builtin(function: Callable[..., Any]) -> Builtin:
    """Declare a function that is written with other functions. See `operand`."""
    return Builtin(function)


def operand(value: Any) -> Tracer:
    """Within a `@builtin`, an argument that may be a list or a number, as a traced array."""
    if type(value) is Tracer:
        return value
    trace = ACTIVE.get()
    assert trace is not None
    return as_tracer(trace, value)


def type_of(x: Any) -> OperandType:
    """How an argument promotes. A Python number is weak."""
    return PYTHON_TYPES.get(number_type(x)) or operand_type(operand(x))


class Op(Builtin):
    """An element-wise operation. Called on `Value`s, it gives its lowering."""

    floats_are_arrays = True

    def __init__(
        self,
        lowering: Callable[..., Value],
        signature: Signature,
        derivative: Rule | tuple[Rule | None, ...] | None,
        ulp: float | None,
        nudged: bool,
        typical: Any,
        aliases: Sequence[str],
    ) -> None:
        super().__init__(lowering, aliases)
        self.ulp, self.nudged, self.typical = ulp, nudged, typical
        self.arity = lowering.__code__.co_argcount
        rules = (derivative,) if callable(derivative) else derivative
        self.operation = Elementwise(self.__name__, signature, lowering, rules)
        if nudged:
            self.narrow(lambda x, element: lowering(x))
        if self.is_public:
            OPS[self.__name__], ELEMENTWISE[self.__name__] = self, self.operation

    @functools.cached_property
    def __signature__(self) -> inspect.Signature:
        own = inspect.signature(self.operation.lowering).parameters.values()
        extra = [
            inspect.Parameter(name, inspect.Parameter.KEYWORD_ONLY, default=default)
            for name, default in (("out", None), ("where", True), ("dtype", None))
            if name in self.ufunc_keywords
        ]
        return inspect.Signature([*(p.replace(annotation=p.empty) for p in own), *extra])

    def narrow(self, lowering: Lowering) -> Lowering:
        """Declare `lowering(*operands, element)`, for a result that is rounded to 16 bits.

        It gets float32 operands that are exactly `element` values, and gives a float32.
        """
        self.operation.narrow_lowering = (
            Nudged(self.__name__, lowering) if self.nudged else lowering
        )
        return lowering

    def dispatch(self, /, *args: Any, **kwargs: Any) -> Any:
        if Value not in map(type, args):
            return Kernel.dispatch(self, *args, **kwargs)
        values = [arg for arg in args if type(arg) is Value]
        if len(values) < len(args):
            element = values[-1].type
            args = tuple(arg if type(arg) is Value else constant(arg, element) for arg in args)
        return self.operation.lowering(*args, **kwargs)

    def prepare(self, args: Arguments, kwargs: Keywords) -> tuple[Arguments, Keywords]:
        args, kwargs = self._with_out_by_name(args, kwargs)
        operands = [self._as_array(arg) for arg in args]
        if args and not any(isinstance(each, np.ndarray) for each in operands):
            is_typed = any(isinstance(each, np.generic) for each in operands)
            operands = [a if is_typed and type(a) is int else np.asarray(a) for a in operands]
        return tuple(operands), kwargs

    def _as_array(self, value: Any) -> Any:
        is_scalar = type(value) is float or isinstance(value, int | np.generic)
        return scalar_as_array(value) if is_scalar else np.asarray(value)

    def _with_out_by_name(self, args: Arguments, kwargs: Keywords) -> tuple[Arguments, Keywords]:
        if len(args) == self.arity + 1 and "out" not in kwargs:
            return args[:-1], {"out": args[-1], **kwargs}
        return args, kwargs

    def apply(self, /, *args: Any, **kwargs: Any) -> Any:
        args, kwargs = self._with_out_by_name(args, kwargs)
        return super().apply(*args, **kwargs)

    def compute(self, args: Arguments, kwargs: Keywords, dtype: ElementType | None) -> Tracer:
        if kwargs or len(args) != self.arity:
            try:
                bound = self.__signature__.bind(*args, **kwargs)
            except TypeError as error:
                raise TypeError(f"{self.__name__}: {error}") from None
            bound.apply_defaults()
            args = bound.args
            kwargs = {name: value for name, value in bound.kwargs.items() if name in kwargs}
        options = {**(self.operation.lowering.__kwdefaults__ or {}), **kwargs}
        if options.get("dtype") is not None:
            options["dtype"] = element_type(options["dtype"])
        if Tracer not in map(type, args):
            args = (operand(args[0]), *args[1:])
        return apply(self.operation, args, tuple(sorted(options.items())), dtype)


def op(
    signature: Signature,
    *,
    derivative: Rule | tuple[Rule | None, ...] | None = None,
    ulp: float | None = None,
    nudged: bool = False,
    typical: Any = None,
    aliases: Sequence[str] = (),
) -> Callable[[Callable[..., Value]], Op]:
    """Declare an element-wise operation by its lowering. A name with a leading `_` is private.

    The lowering's positional parameters are the operands, with 16-bit floats as float32. Its
    keyword-only parameters are options, which are compiled in.

    derivative: `rule(dy, y, *operands, **options)` on traced arrays, or a tuple with a rule for
        each operand. None in the tuple is a gradient of zero.
    ulp: the error bound in float32 and float64, if the result is not exact or correctly rounded.
    nudged: whether a 16-bit result of this unary function is finished by `approx.nudge`. With a
        bound of 1 ULP, that makes it correctly rounded.
    typical: an interval of everyday inputs, or one for each operand.
    """
    return lambda lowering: Op(lowering, signature, derivative, ulp, nudged, typical, aliases)
