"""`Kernel`: a Python function that is traced, compiled and run as fused loops."""

from __future__ import annotations

import functools
import inspect
import sys
from collections.abc import Callable, Container, Hashable, Mapping, Sequence
from contextlib import suppress
from types import FunctionType
from typing import TYPE_CHECKING, Any

import numpy as np

from lanewise.calls.families import family_of
from lanewise.calls.foreign import handler
from lanewise.calls.host import NUMPY
from lanewise.calls.library import Library
from lanewise.calls.methods import of_attributes
from lanewise.calls.nans import CHECKING, raise_on_new_nan
from lanewise.calls.replay import Replays
from lanewise.calls.traced import Arguments, Keywords, Signature, Traced, trace_call
from lanewise.calls.tree import leaf_types, leaves
from lanewise.calls.ufunc_keywords import in_dtype, write_results
from lanewise.locking import load
from lanewise.trace.errors import TraceError
from lanewise.trace.guards import Dependencies
from lanewise.trace.tracer import Tracer
from lanewise.types.element import ElementType, element_type

_MAX_TRACES = 256
_UFUNC_KEYWORDS = ("out", "where", "dtype")
_FORMS = ("graph", "llvm", "asm", "ptx")


class Kernel:
    """A function of arrays that runs as compiled loops. It is called as a NumPy ufunc is."""

    # Each instance has its own `__call__`, so that a warm call goes straight to compiled code.
    __slots__ = ("__call__", "__dict__", "__weakref__") if not TYPE_CHECKING else ()
    __name__: str
    __qualname__: str
    traced_function: Any = None
    floats_are_arrays = False
    """Whether the function only ever uses a Python float or a NumPy number as an operand."""
    has_families = True
    """Whether one trace may serve calls with different numbers."""

    if TYPE_CHECKING:

        def __call__(self, *args: Any, **kwargs: Any) -> Any: ...

    def __init__(self, function: Callable[..., Any]) -> None:
        if not callable(function):
            raise TypeError(f"kernel: got {type(function).__name__}, but takes a function")
        self.__name__ = self.__qualname__ = type(function).__name__
        functools.update_wrapper(self, function, updated=())
        self.__qualname__ = self.__qualname__.removesuffix("._picklable")
        self.traced_function = function
        self._dependencies: Dependencies | None = None
        self._replays: Replays | None = None
        setattr(self, "__call__", self.dispatch)  # noqa: B010

    def __repr__(self) -> str:
        return f"<lanewise kernel {self.__qualname__}>"

    def __get__(self, instance: Any, owner: type | None = None) -> Any:
        return self if instance is None else BoundKernel(self, instance)

    def __reduce__(self) -> Any:
        return Kernel, (self._picklable,)

    @functools.cached_property
    def _picklable(self) -> Any:
        """The function, renamed to where `pickle` can find it if the kernel has taken its name."""
        f = self.traced_function
        if not isinstance(f, FunctionType) or _named(f) is not self:
            return f
        twin = FunctionType(f.__code__, f.__globals__, f.__name__, f.__defaults__, f.__closure__)
        twin.__kwdefaults__, twin.__doc__ = f.__kwdefaults__, f.__doc__
        twin.__qualname__ = f"{f.__qualname__}._picklable"
        return twin

    @functools.cached_property
    def ufunc_keywords(self) -> frozenset[str]:
        """Those of `out`, `where` and `dtype` that the function does not take itself."""
        own = _parameters(self.traced_function)
        if any(parameter.kind is parameter.VAR_KEYWORD for parameter in own.values()):
            return frozenset()
        return frozenset(name for name in _UFUNC_KEYWORDS if name not in own)

    def dispatch(self, /, *args: Any, **kwargs: Any) -> Any:
        """Send a call to whatever handles its kinds of array."""
        if _is_under_dynamo():
            return _hidden_from_dynamo(Kernel.dispatch)(self, *args, **kwargs)
        kinds = leaf_types((*args, *kwargs.values()) if kwargs else args)
        if Tracer in kinds:
            return self.apply(*args, **kwargs)
        if foreign := handler(kinds):
            return foreign.call(self, args, kwargs)
        dependencies = self.dependencies
        prepared = self.prepare(args, kwargs)
        traced, arrays, is_reused = self.specialise(NUMPY, *prepared)
        result = self.execute(NUMPY, traced, arrays)
        # Another thread may have changed a binding meanwhile, and new guards would not notice.
        if is_reused and dependencies is self._dependencies:
            if self._replays is None:
                self._replays = Replays(self.dispatch, self.floats_are_arrays)
                setattr(self, "__call__", self._replays.entry)  # noqa: B010
            self._replays.record(args, kwargs, prepared, traced, dependencies.guards)
        return result

    def call_method(self, instance: Any, args: Arguments, kwargs: Keywords) -> Any:
        """If it can, pass the attributes of `instance` as arguments, which keeps the trace."""
        if _is_under_dynamo():
            return _hidden_from_dynamo(Kernel.call_method)(self, instance, args, kwargs)
        dependencies, kind = self.dependencies, type(instance)
        inners: dict[type, Kernel | None] = dependencies.memo[Kernel]
        if kind not in inners:
            inners[kind] = self._of_attributes(instance) if dependencies.is_pure else None
        inner = inners[kind] if args and "dtype" not in kwargs else None
        if not inner or (values := inner.traced_function.values(instance, args[0])) is None:
            return self(instance, *args, **kwargs)
        # It may need an array's own elements, as in `self.table[0]`. If not, this raises again.
        with suppress(Exception):
            return inner(*values, *args, **kwargs)
        result = self(instance, *args, **kwargs)
        inners[kind] = None
        return result

    def _of_attributes(self, instance: Any) -> Kernel | None:
        function = of_attributes(self.traced_function, instance)
        if function is None or type(self) is not Kernel:
            return None
        inner = Kernel(function)
        inner.ufunc_keywords = self.ufunc_keywords
        return inner

    def run(self, library: Library, args: Arguments, kwargs: Keywords) -> Any:
        """Call this kernel on the arrays of `library`."""
        traced, arrays, _ = self.specialise(library, args, kwargs)
        return self.execute(library, traced, arrays)

    def prepare(self, args: Arguments, kwargs: Keywords) -> tuple[Arguments, Keywords]:
        """With no array to work on, lists and else scalars become arrays, as in a ufunc call."""
        operands = (
            args,
            [value for name, value in kwargs.items() if name not in self.ufunc_keywords],
        )
        if np.ndarray in map(type, leaves(operands)) or not self.dependencies.is_pure:
            return args, kwargs
        # Only one kind does, since the others may be settings: an axis, a count, coefficients.
        for kinds in (list, np.number, float, (tuple, range), np.bool_, int):
            if any(isinstance(arg, kinds) for arg in args):
                return tuple(np.asarray(a) if isinstance(a, kinds) else a for a in args), kwargs
        return args, kwargs

    def apply(self, /, *args: Any, **kwargs: Any) -> Any:
        """This kernel's effect on tracers."""
        out, where, dtype = (
            kwargs.pop(name, None) if name in self.ufunc_keywords else None
            for name in _UFUNC_KEYWORDS
        )
        try:
            element = None if dtype is None else element_type(dtype)
        except TypeError as error:
            raise TypeError(f"{self.__name__}: `dtype`: {error}") from None
        results = self.compute(args, kwargs, element)
        return write_results(self.__name__, results, out, where)

    def compute(self, args: Arguments, kwargs: Keywords, dtype: ElementType | None) -> Any:
        if dtype is None:
            return self.traced_function(*args, **kwargs)
        args, kwargs = in_dtype(self.__name__, (args, kwargs), dtype)
        return in_dtype(self.__name__, self.traced_function(*args, **kwargs), dtype)

    @property
    def dependencies(self) -> Dependencies:
        """What the function reads. When a binding has changed, its traces are dropped."""
        if self._dependencies is None or not self._dependencies.hold():
            self._dependencies = Dependencies(self)
        return self._dependencies

    def specialise(
        self, library: Library, args: Arguments, kwargs: Keywords
    ) -> tuple[Traced, list[Any], bool]:
        """The call's trace and arrays, and whether later calls like it may use the same trace."""
        dependencies = self.dependencies
        traces: dict[Hashable, Traced] = dependencies.memo[Traced]
        try:
            signature = Signature(library, args, kwargs)
        except TypeError as error:
            raise TypeError(f"{self.__name__}: {_culprit(library, args, kwargs)}{error}") from None
        if traced := traces.get(signature.key):
            return traced, signature.arrays, True

        arguments, family = (*args, *kwargs.values()), None
        if self.has_families and signature.key and not (library.is_lazy or CHECKING.get()):
            family = family_of(dependencies, signature, arguments)
        if family and (traced := family.trace_for(arguments)):
            return traced, signature.arrays, True

        literals: Container[int] = dependencies.literals
        if int in leaf_types(arguments):
            # Python shares small ints, so such an argument cannot be told from a literal.
            literals = {
                key for key, number in dependencies.literals.items() if type(number) is float
            }

        def trace(given: Sequence[Any]) -> tuple[Traced, list[Any]]:
            call = tuple(given[: len(args)]), dict(zip(kwargs, given[len(args) :], strict=True))
            return trace_call(self.apply, library, *call, literals, "out" in self.ufunc_keywords)

        traced, arrays = trace(arguments)
        is_reused = (
            dependencies.is_pure
            and signature.key is not None
            and len(arrays) == len(signature.arrays)
            and traced.is_reusable
        )
        if is_reused:
            if len(traces) >= _MAX_TRACES:
                traces.clear()
            traces[signature.key] = traced
            if family:
                family.learn(arguments, traced, lambda given: trace(given)[0])
        return traced, arrays, is_reused

    def execute(self, library: Library, traced: Traced, arrays: list[Any]) -> Any:
        if CHECKING.get():
            raise_on_new_nan(self.__name__, library, traced.graph, arrays)
        try:
            return traced.run(library, arrays)
        except (TraceError, ValueError) as error:
            raise type(error)(f"{self.__name__}: {error}") from None

    @functools.cached_property
    def backward(self) -> Kernel:
        """`backward(dy, *inputs, out=None)`: each input's gradient, in one fused pass."""
        return _backward(self)

    def inspect(self, /, *args: Any, form: str = "graph", **kwargs: Any) -> str:
        """What a call would run, as "graph", "llvm", "asm" or "ptx". PTX needs no GPU."""
        if form not in _FORMS:
            raise ValueError(f"inspect: form is {form!r}, but must be one of {', '.join(_FORMS)}")
        library: Library = NUMPY
        if foreign := handler(leaf_types((args, kwargs))):
            if not hasattr(foreign, "library_for"):
                raise TypeError("inspect: pass NumPy, PyTorch or CuPy arrays")
            library = foreign.library_for(args, kwargs)
        else:
            args, kwargs = self.prepare(args, kwargs)
        traced, arrays, _ = self.specialise(library, args, kwargs)
        return library.describe_code(traced.graph, arrays, traced.targets, form)


class BoundKernel(functools.partial[Any]):
    """A kernel that is a method, bound to its instance."""

    def __call__(self, /, *args: Any, **kwargs: Any) -> Any:
        call: Callable[..., Any] = self.func.call_method  # type: ignore[attr-defined]
        return call(*self.args, args, kwargs)

    def __getattr__(self, name: str) -> Any:
        attribute = getattr(self.func, name)
        return functools.partial(attribute, *self.args) if name == "inspect" else attribute

    @property
    def __signature__(self) -> inspect.Signature:
        return inspect.signature(functools.partial(self.func, *self.args))

    @property
    def backward(self) -> Kernel:
        return _backward(self)


def _is_under_dynamo() -> Any:
    return sys.modules.get("torch._dynamo") and sys.modules["torch"].compiler.is_dynamo_compiling()


def _hidden_from_dynamo(function: Callable[..., Any]) -> Any:
    """torch.compile must call a kernel as it is, and not trace what is behind it."""
    return sys.modules["torch"].compiler.disable(function)


def _backward(function: Kernel | BoundKernel) -> Kernel:
    # Differentiation is written with the operations, which are themselves kernels.
    backward: Kernel = load("lanewise.ops.gradients").Backward(function)
    return backward


def kernel(function: Callable[..., Any]) -> Kernel:
    """Fuse a function written with NumPy, PyTorch or lanewise operations into compiled loops.

    The kernel gives what the function gives, or raises `TraceError`. It also takes a ufunc's
    `out=`, `where=` and `dtype=`.
    """
    return function if isinstance(function, Kernel) else Kernel(function)


def _parameters(function: Callable[..., Any]) -> Mapping[str, inspect.Parameter]:
    try:
        return {} if isinstance(function, np.ufunc) else inspect.signature(function).parameters
    except ValueError:  # Some functions that are written in C do not say.
        return {}


def _named(function: FunctionType) -> Any:
    """What now goes by the name that `function` was defined with."""
    first, *rest = function.__qualname__.split(".")
    return functools.reduce(
        lambda o, name: getattr(o, name, None), rest, function.__globals__.get(first)
    )


def _culprit(library: Library, args: Arguments, kwargs: Keywords) -> str:
    """Names the argument that holds an array of no element type."""
    for name, value in (*enumerate(args, 1), *kwargs.items()):
        try:
            Signature(library, (value,), {})
        except TypeError:
            return f"argument {name}: "
    return ""
