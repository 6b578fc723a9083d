"""`@op` and `@composite`, which declare the library's own functions, on `Expr`s.

`lanewise.api` makes a kernel of each public one.
"""

from __future__ import annotations

import functools
import inspect
import re
from collections.abc import Callable, Sequence
from typing import Any, TypeVar

from lanewise.approx.nudge import Nudged
from lanewise.graph.expr import OPERATIONS, Expr, apply
from lanewise.graph.operation import Elementwise, Rule, Signature
from lanewise.ir.value import Value, constant
from lanewise.types.element import BOOL, ElementType, element_type
from lanewise.types.promotion import is_same_kind_cast

Lowering = TypeVar("Lowering", bound=Callable[..., Value])

OPS: dict[str, Op] = {}
"""Every public element-wise operation, by its own name."""
FUNCTIONS: dict[str, Function] = {}
"""Every public function, by each of its names."""


class Function:
    """One of the library's functions. Its operands may also be numbers and lists."""

    __name__: str
    keywords = frozenset({"out", "where", "dtype"})
    """Those of a ufunc that its kernel takes, unless the function has such a parameter itself."""
    is_exact = True
    """Whether NumPy's function of the same name has the same bits on every machine."""

    def __init__(self, body: Callable[..., Any], aliases: Sequence[str] = ()) -> None:
        functools.update_wrapper(self, body, updated=())
        self.body, self.aliases = body, tuple(aliases)
        self.is_public = not self.__name__.startswith("_")
        if self.is_public:
            FUNCTIONS.update(dict.fromkeys((self.__name__, *aliases), self))

    def __repr__(self) -> str:
        return f"<lanewise definition of {self.__name__}>"

    def __reduce__(self) -> str:
        return self.__name__

    def __call__(self, /, *args: Any, **kwargs: Any) -> Any:
        try:
            return self.body(*args, **kwargs)
        except TypeError as error:
            message = str(error)
            if type(error) is not TypeError or message.startswith(self.__name__):
                raise
            # The caller knows this function, and not a private one that it is written with.
            raise TypeError(re.sub(r"^(_\w+: )?", f"{self.__name__}: ", message)) from None

    def in_dtype(self, dtype: ElementType, /, *args: Any, **kwargs: Any) -> Any:
        """The call with a ufunc's `dtype=`."""
        given = same_kind(self.__name__, (*args, *kwargs.values()), dtype)
        result = self(*given[: len(args)], **dict(zip(kwargs, given[len(args) :], strict=True)))
        results = same_kind(self.__name__, result if type(result) is tuple else (result,), dtype)
        return tuple(results) if type(result) is tuple else results[0]


def same_kind(name: str, values: Sequence[Any], dtype: ElementType) -> list[Any]:
    """`values` with each `Expr` converted to `dtype`. Beside other arrays, bools stay masks."""
    has_numbers = any(type(value) is Expr and value.type is not BOOL for value in values)

    def convert(x: Any) -> Any:
        if type(x) is not Expr or x.type is dtype or (x.type is BOOL and has_numbers):
            return x
        if not is_same_kind_cast(x.type, dtype):
            raise TypeError(f"{name}: cannot convert {x.type} to dtype={dtype} and keep its kind")
        return x.to(dtype)

    return list(map(convert, values))


def composite(body: Callable[..., Any]) -> Function:
    """Declare a function that is written with other functions. See `expr.operand`."""
    return Function(body)


class Op(Function):
    """An element-wise operation. Called on `Value`s, it gives its lowering."""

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
        self.ulp, self.nudged, self.typical, self.is_exact = ulp, nudged, typical, ulp is None
        self.arity = lowering.__code__.co_argcount
        rules = (derivative,) if callable(derivative) else derivative
        self.operation = Elementwise(self.__name__, signature, lowering, rules, owner=self)
        if nudged:
            self.narrow(lambda x, element: lowering(x))
        if self.is_public:
            OPS[self.__name__], OPERATIONS[self.__name__] = self, self.operation

    def narrow(self, lowering: Lowering) -> Lowering:
        """Declare `lowering(*operands, element)`, for a result that is rounded to 16 bits.

        It gets float32 operands that are exactly `element` values, and gives a float32.
        """
        self.operation.narrow_lowering = (
            Nudged(self.__name__, lowering) if self.nudged else lowering
        )
        return lowering

    def __call__(self, /, *args: Any, **kwargs: Any) -> Any:
        values = [arg for arg in args if type(arg) is Value]
        if not values:
            return self.in_dtype(None, *args, **kwargs)
        if len(values) < len(args):
            element = values[-1].type
            args = tuple(arg if type(arg) is Value else constant(arg, element) for arg in args)
        return self.operation.lowering(*args, **kwargs)

    def in_dtype(self, dtype: ElementType | None, /, *args: Any, **kwargs: Any) -> Expr:
        if kwargs or len(args) != self.arity:
            try:
                bound = inspect.signature(self.body).bind(*args, **kwargs)
            except TypeError as error:
                raise TypeError(f"{self.__name__}: {error}") from None
            bound.apply_defaults()
            args = bound.args
            kwargs = {name: value for name, value in bound.kwargs.items() if name in kwargs}
        options = {**(self.body.__kwdefaults__ or {}), **kwargs}
        if options.get("dtype") is not None:
            options["dtype"] = element_type(options["dtype"])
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

    derivative: `rule(dy, y, *operands, **options)` on `Expr`s, or a tuple with a rule for
        each operand. None in the tuple is a gradient of zero.
    ulp: the error bound in float32 and float64, if the result is not exact or correctly rounded.
    nudged: whether a 16-bit result of this unary function is finished by `approx.nudge`. With a
        bound of 1 ULP, that makes it correctly rounded.
    typical: an interval of everyday inputs, or one for each operand.
    """
    return lambda lowering: Op(lowering, signature, derivative, ulp, nudged, typical, aliases)
