"""`Kernel`: a Python function that is traced, compiled and run as fused loops."""

from __future__ import annotations

import copy
import functools
import inspect
import sys
import weakref
from collections.abc import Callable, Sequence
from types import FunctionType
from typing import TYPE_CHECKING, Any, overload

from lanewise.locking import load
from lanewise.ops.definition import Function
from lanewise.trace.state import NATIVE, Arguments, Keywords, Trace, Traceable

if TYPE_CHECKING:
    from lanewise.api.reports import Report
    from lanewise.trace.tracer import Body


class Kernel(Traceable):
    """A function of arrays that runs as compiled loops. It is called as a NumPy ufunc is."""

    # Each instance has its own `__call__`, so that a warm call goes straight to compiled code.
    __slots__ = ("__call__", "__dict__", "__weakref__") if not TYPE_CHECKING else ()

    __call__: Callable[..., Any]
    __name__: str
    __qualname__: str
    __wrapped__: Any

    def __init__(self, function: Callable[..., Any], *, strict: bool = False) -> None:
        if not callable(function):
            raise TypeError(f"kernel: got {type(function).__name__}, but takes a function")
        self.__name__ = self.__qualname__ = type(function).__name__
        functools.update_wrapper(self, function, updated=())
        self.__qualname__ = self.__qualname__.removesuffix("._picklable")
        self._is_strict = strict
        self.__call__ = functools.partial(_first_call, weakref.ref(self))

    @property  # type: ignore[misc]
    def __class__(self) -> Any:
        """torch.compile asks before it looks at a call, and we need to know by then."""
        if (guards := sys.modules.get("torch._guards")) and guards.CompileContext.try_get():
            load("lanewise.interop.torch.dynamo").notice(self)
        return type(self)

    def __repr__(self) -> str:
        return f"<lanewise kernel {self.__qualname__}>"

    def __get__(self, instance: Any, owner: type | None = None) -> Any:
        return self if instance is None else BoundKernel(self, instance)

    def __reduce_ex__(self, protocol: Any) -> Any:
        f = self.__wrapped__
        if protocol < 4 and isinstance(f, FunctionType) and _named(f) is self:
            return self.__qualname__  # These protocols cannot name `_picklable`.
        return self.__reduce__()

    def __reduce__(self) -> Any:
        return _restored, (self._picklable, self._is_strict)

    @functools.cached_property
    def _picklable(self) -> Any:
        """The function, renamed to where `pickle` can find it if the kernel has taken its name."""
        f = self.__wrapped__
        is_renamed = getattr(f, "__qualname__", "").endswith("._picklable")
        if not isinstance(f, FunctionType) or is_renamed or _named(f) is not self:
            return f
        twin = FunctionType(f.__code__, f.__globals__, f.__name__, f.__defaults__, f.__closure__)
        twin.__kwdefaults__, twin.__doc__ = f.__kwdefaults__, f.__doc__
        twin.__qualname__ = f"{f.__qualname__}._picklable"
        return twin

    @functools.cached_property
    def body(self) -> Body:
        """The tracer is imported on first use, which keeps `import lanewise` quick."""
        body: Body = load("lanewise.api.bodies").OfFunction(
            self.__wrapped__, self.__name__, self._is_strict
        )
        return body

    def inline(self, trace: Trace, args: Arguments, kwargs: Keywords) -> Any:
        body, held = self.body, trace.sources.held(self)
        if held:
            trace.sources.register(body) if held.is_constant else trace.sources.attribute(
                held, "body"
            )
        return body.inline(trace, args, kwargs)

    @functools.cached_property
    def backward(self) -> Kernel:
        """`backward(dy, *inputs, out=None)`: each input's gradient, in one fused pass."""
        return Backward(copy.copy(self))  # With no cycle, a dropped kernel is freed at once.

    def explain(self, /, *args: Any, **kwargs: Any) -> Report:
        """A call's loops, what it leaves to libraries, and whether it is traced each time."""
        report: Report = load("lanewise.api.reports").rehearse(self.body, args, kwargs)
        return report

    def inspect(self, /, *args: Any, form: str = "graph", **kwargs: Any) -> str:
        """What a call would run, as "graph", "llvm", "asm" or "ptx". PTX needs no GPU."""
        if form not in (forms := load("lanewise.api.reports").FORMS):
            raise ValueError(f"inspect: form is {form!r}, but must be one of {', '.join(forms)}")
        return self.explain(*args, **kwargs).code(form)


def _first_call(reference: weakref.ref[Kernel], /, *args: Any, **kwargs: Any) -> Any:
    def install(entry: Callable[..., Any]) -> None:
        if kernel := reference():
            kernel.__call__ = entry

    kernel = reference()
    assert kernel is not None
    traces = load("lanewise.cache.traces").Traces(kernel.body, install)
    install(traces.trace)
    return traces.trace(*args, **kwargs)


def _restored(function: Callable[..., Any], strict: bool) -> Kernel:
    return Kernel(function, strict=strict)


def _named(function: FunctionType) -> Any:
    """What now goes by the name that `function` was defined with."""
    first, *rest = function.__qualname__.split(".")
    return functools.reduce(
        lambda o, name: getattr(o, name, None), rest, function.__globals__.get(first)
    )


class BoundKernel(functools.partial[Any]):
    """A kernel that is a method, bound to its instance."""

    def __getattr__(self, name: str) -> Any:
        attribute = getattr(self.func, name)
        return (
            functools.partial(attribute, *self.args)
            if name in ("inspect", "explain")
            else attribute
        )

    @property
    def __signature__(self) -> inspect.Signature:
        return inspect.signature(functools.partial(self.func, *self.args))

    @property
    def backward(self) -> Kernel:
        return Backward(self)


class Builtin(Kernel):
    """One of the library's functions."""

    def __init__(self, definition: Function) -> None:
        super().__init__(definition.body)
        self.definition = definition

    def __repr__(self) -> str:
        return f"<lanewise function {self.__name__}>"

    def __get__(self, instance: Any, owner: type | None = None) -> Builtin:
        return self

    def __reduce__(self) -> Any:
        return kernel, (self.definition,)

    def __getattr__(self, name: str) -> Any:
        """Its declaration: `ulp`, `typical`, `aliases` and so on."""
        if name.startswith("_") or name == "definition":
            raise AttributeError(name)
        return getattr(self.definition, name)

    @functools.cached_property
    def __signature__(self) -> inspect.Signature:
        own = inspect.signature(self.definition.body).parameters
        extra = [
            inspect.Parameter(name, inspect.Parameter.KEYWORD_ONLY, default=default)
            for name, default in (("out", None), ("where", True), ("dtype", None))
            if name in self.definition.keywords and name not in own
        ]
        return inspect.Signature([*(p.replace(annotation=p.empty) for p in own.values()), *extra])

    @functools.cached_property
    def body(self) -> Body:
        body: Body = load("lanewise.api.bodies").OfBuiltin(self)
        return body

    @functools.cached_property
    def on_foreign_arrays(self) -> Callable[..., Any]:
        return functools.update_wrapper(
            functools.partial(load("lanewise.api.foreign").call_on_foreign_arrays, self),
            self,
            updated=(),
        )

    def inline(self, trace: Trace, args: Arguments, kwargs: Keywords) -> Any:
        return self.body.inline(trace, args, kwargs)


class Backward(Kernel):
    """`backward(dy, *inputs, out=None)`: the gradient of each input, given that of the result.

    Several inputs give a tuple, with None for each that is not a float array. For several
    results `dy` is a tuple, which may hold None.
    """

    def __init__(self, function: Callable[..., Any]) -> None:
        super().__init__(function)
        self.__name__ = self.__qualname__ = f"{function.__name__}.backward"
        self.__doc__ = Backward.__doc__
        self.__signature__ = inspect.signature(lambda dy, /, *inputs, out=None, **kwargs: None)

    def __reduce__(self) -> Any:
        return Backward, (self.__wrapped__,)

    @functools.cached_property
    def body(self) -> Body:
        body: Body = load("lanewise.api.gradients").Backward(self.__wrapped__, self.__name__)
        return body


class Gradient(Kernel):
    """The gradient of the sum of a function's results."""

    def __init__(self, function: Callable[..., Any], argnums: Any, with_value: bool) -> None:
        self.body = load("lanewise.api.gradients").Gradient(function, argnums, with_value)
        super().__init__(function)
        self.__name__, self.__doc__ = self.body.name, Gradient.__doc__
        self.__qualname__ = self.__name__.replace(
            getattr(function, "__name__", "function"), getattr(function, "__qualname__", "<locals>")
        )
        self._arguments = function, argnums, with_value

    def __reduce__(self) -> Any:
        return Gradient, self._arguments


_builtin = functools.cache(Builtin)


@overload
def kernel(function: Callable[..., Any], *, strict: bool = False) -> Kernel: ...
@overload
def kernel(*, strict: bool = False) -> Callable[[Callable[..., Any]], Kernel]: ...
def kernel(function: Any = ..., *, strict: bool = False) -> Any:
    """Fuse a function written with NumPy, PyTorch or lanewise operations into compiled loops.

    The kernel gives what the function gives, or raises `TraceError`. It also takes a ufunc's
    `out=`, `where=` and `dtype=`. What lanewise lacks is called in its own library, unless
    `strict` asks for an error instead.
    """
    if function is ...:
        return functools.partial(kernel, strict=strict)
    if isinstance(function, Function):
        return _builtin(function)
    return (
        function if isinstance(function, Kernel) and not strict else Kernel(function, strict=strict)
    )


def grad(f: Callable[..., Any], argnums: int | Sequence[int] = 0) -> Kernel:
    """A kernel for the gradient of the sum of `f`'s results, with respect to some arguments.

    A sequence of `argnums` gives a tuple. An argument may be a tuple, list or dict of arrays.
    """
    return Gradient(f, argnums, with_value=False)


def value_and_grad(f: Callable[..., Any], argnums: int | Sequence[int] = 0) -> Kernel:
    """A kernel that gives `f`'s own result and its `grad`, and shares the work between them."""
    return Gradient(f, argnums, with_value=True)


NATIVE.update(
    map(id, (Kernel, BoundKernel, Backward, Kernel.__get__, kernel, grad, value_and_grad))
)
