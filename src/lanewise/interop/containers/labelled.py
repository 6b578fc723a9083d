"""What pandas and xarray share: labels that must agree, and reductions that skip NaN."""

from __future__ import annotations

import inspect
import operator
from abc import abstractmethod
from collections.abc import Callable, Hashable, Sequence
from functools import partial, reduce
from typing import Any, ClassVar, NamedTuple

import numpy as np

from lanewise.graph.context import Unsupported
from lanewise.graph.indexing import Shape
from lanewise.interop.containers.container import Container, Contents, Family
from lanewise.interop.containers.trials import (
    Miniature,
    Outcome,
    checked,
    containers_in,
    direct_containers,
    is_elementwise,
    is_operand,
    on_data,
    try_out,
)
from lanewise.ops.reductions.folding import Reduction
from lanewise.trace.arrays import call_on_arrays
from lanewise.trace.proxy import ARITHMETIC, COMPARISONS, IN_PLACE, method
from lanewise.trace.stand_in import StandIn
from lanewise.trace.state import Arguments, Keywords, Trace
from lanewise.trace.tree import leaves, map_leaves
from lanewise.trace.varying import pinned

Dims = tuple[Hashable, ...]
Axes = tuple[int, ...]
Rule = Callable[..., Any]
"""A function of the library's, written for bare arrays. It has only the parameters that we fuse."""

_OPERATOR_NAMES = {*ARITHMETIC, *COMPARISONS, "neg", "pos", "abs", "invert"} - {"matmul"}
OPERATORS = {abs, *(getattr(operator, f"__{name}__") for name in _OPERATOR_NAMES)}
_FOLD_NAMES = ("all", "any", "count", "cumsum", "max", "mean", "min", "std", "sum", "var")
_METHOD_FOLDS: dict[Any, str] = {method(name): name for name in _FOLD_NAMES}
_NUMPY_FOLDS = {getattr(np, name): name for name in _FOLD_NAMES if name != "count"}
_NUMPY_FOLDS |= {np.amax: "max", np.amin: "min"}


class Joint(NamedTuple):
    """Containers whose labels agree, broadcast together."""

    dims: Dims
    shape: Shape
    data: dict[int, StandIn]
    """By each one's `id`, its data with the axes in place."""
    miniatures: dict[int, Miniature]
    labels: Any
    """The family's own record of them."""


class Folding(NamedTuple):
    axes: Axes
    skips_nan: bool = True
    ddof: int = 0


class Labelled(Family):
    rules: ClassVar[dict[Any, Rule]]

    @abstractmethod
    def join(self, trace: Trace, given: Sequence[Container], dtype: Any = None) -> Joint:
        """With `dtype`, the miniatures have that type."""

    @abstractmethod
    def contents_of(self, joint: Joint, outcome: Outcome, data: StandIn, kept: Axes) -> Contents:
        """For a result that has the joint axes `kept`."""

    @abstractmethod
    def folding(self, name: str, dims: Dims, /, *args: Any, **kwargs: Any) -> Folding:
        """What the arguments of the method `name` ask for."""

    @abstractmethod
    def summed(self, axes: Axes, keepdims: bool, x: Any) -> Any:
        """A real container, reduced."""

    def check_call(self, function: Any, joint: Joint, args: Arguments, kwargs: Keywords) -> None:
        """Raise `Unsupported` if the library's result may not be that of the rule."""

    def fold(self, name: str, x: Any, folding: Folding) -> Any:
        axes, skips_nan, ddof = folding
        if name == "count":
            return np.sum(~np.isnan(x), axes)
        if name in ("any", "all"):
            if x.element.is_float:
                raise Unsupported
            return getattr(np, name)(x, axes)
        function = getattr(np, f"nan{name}" if skips_nan and x.element.is_float else name)
        if name == "cumsum":
            (axis,) = axes
            return function(x, axis)
        return function(x, axes, ddof=ddof) if name in ("std", "var") else function(x, axes)

    def fuse(self, trace: Trace, function: Any, args: Arguments, kwargs: Keywords) -> Any:
        if function in _METHOD_FOLDS or function in _NUMPY_FOLDS:
            return self._fuse_fold(trace, function, args, kwargs)
        plain = IN_PLACE.get(function, function)
        is_update = plain is not function or function is operator.setitem
        if is_update and (type(args[0]) is not Container or args[0].real):
            raise Unsupported
        rule = self.rules.get(plain)
        is_basic = plain in OPERATORS or is_elementwise(plain, args)
        if is_basic and not kwargs and all(map(is_operand, args)):
            rule = partial(trace.call, plain)
        if not rule:
            raise Unsupported
        joint = self.join(trace, containers_in(trace, self, args, kwargs))
        self.check_call(plain, joint, args, kwargs)
        tried = _assigned if function is operator.setitem else function
        outcome = try_out(trace, self, tried, args, kwargs, joint.miniatures)
        data = checked(trace, on_data(rule, args, kwargs, joint.data), outcome.result, joint.data)
        if data.lengths != joint.shape:
            raise Unsupported
        result = self._result(trace, joint, outcome, data, tuple(range(len(joint.dims))))
        if not is_update:
            return result
        args[0].rebind(result)
        return None if function is operator.setitem else args[0]

    def _fuse_fold(self, trace: Trace, function: Any, args: Arguments, kwargs: Keywords) -> Any:
        args, kwargs = map_leaves(pinned, (args, kwargs))
        given = containers_in(trace, self, args, kwargs)
        if not args or len(given) > 1 or given[0] is not args[0]:
            raise Unsupported
        joint = self.join(trace, given)
        x = joint.data[id(args[0])]
        if not joint.shape or 0 in joint.shape or x.element.carrier is not x.element:
            raise Unsupported
        if name := _METHOD_FOLDS.get(function):
            folding = self.folding(name, joint.dims, *args[1:], **kwargs)
        else:
            name, folding = _NUMPY_FOLDS[function], _as_numpy(joint.dims, *args[1:], **kwargs)
        if folding.ddof not in (0, 1) or not folding.axes:
            raise Unsupported
        outcome = try_out(trace, self, function, args, kwargs, joint.miniatures)
        data = checked(trace, self.fold(name, x, folding), outcome.result, joint.data)
        kept = tuple(i for i in range(len(joint.dims)) if name == "cumsum" or i not in folding.axes)
        return self._result(trace, joint, outcome, data, kept)

    def _result(
        self, trace: Trace, joint: Joint, outcome: Outcome, data: StandIn, kept: Axes
    ) -> Any:
        if outcome.notes:
            data = trace.call(np.asarray, data) if data.storage.is_scalar else data
            return Container(self, self.contents_of(joint, outcome, data, kept))
        if type(outcome.result) is not data.kind:
            raise Unsupported
        return data

    def fuse_ours(self, trace: Trace, kernel: Any, args: Arguments, kwargs: Keywords) -> Any:
        given = direct_containers(args, kwargs)
        joint, is_fold = (
            self.join(trace, given, np.float64),
            isinstance(kernel.definition, Reduction),
        )
        if is_fold and "dim" in kwargs:
            kwargs = dict(kwargs)
            kwargs["axis"] = axes_named(joint.dims, trace.sources.contents(kwargs.pop("dim")))
        results = on_data(
            lambda *a, **k: call_on_arrays(trace, kernel, a, k), args, kwargs, joint.data
        )
        every = tuple(range(len(joint.dims)))

        def labelled(data: Any) -> Any:
            if type(data) is not StandIn:
                return data
            finish: Callable[[Any], Any] = operator.pos
            kept = every
            if is_fold and (data.lengths != joint.shape or not every):
                axes = axes_numbered(joint.dims, _axis_of(trace, kernel, args, kwargs))
                keepdims = len(data.lengths) == len(every)
                kept = every if keepdims else tuple(i for i in every if i not in axes)
                finish = partial(self.summed, axes, keepdims)
                shape = tuple(1 if i in axes else joint.shape[i] for i in kept)
            else:
                shape = joint.shape
            if data.lengths != shape:
                return data  # Flattened or stretched, so that no labels fit it.
            tried = partial(_added, finish)
            outcome = try_out(trace, self, tried, tuple(given), {}, joint.miniatures)
            return self._result(trace, joint, outcome, data, kept) if outcome.notes else data

        return map_leaves(labelled, results)

    def call_on(self, kernel: Any, operands: Any, old: Sequence[Any], new: Sequence[Any]) -> Any:
        """The real call on `operands = (args, kwargs)`, with other containers in place of `old`."""
        if all(map(operator.is_, old, new)):
            raise TypeError(
                f"{kernel.__name__}: cannot keep the labels of {self.noun} in this call"
            )
        replaced = {id(a): b for a, b in zip(old, new, strict=True)}
        return on_data(kernel, operands[0], operands[1], replaced)


def _assigned(x: Any, key: Any, value: Any) -> Any:
    x[key] = value
    return x


def _added(finish: Callable[[Any], Any], *containers: Any) -> Any:
    """What our own functions take their labels from."""
    return finish(reduce(operator.add, containers))


def _as_numpy(dims: Dims, axis: Any = None, *, ddof: int = 0) -> Folding:
    return Folding(axes_numbered(dims, axis), ddof=ddof)


def _axis_of(trace: Trace, kernel: Any, args: Arguments, kwargs: Keywords) -> Any:
    bound = inspect.signature(kernel.definition.body).bind(*args, **kwargs)
    bound.apply_defaults()
    return map_leaves(pinned, trace.sources.contents(bound.arguments.get("axis")))


def axes_numbered(dims: Dims, axis: Any) -> Axes:
    if axis is None:
        return tuple(range(len(dims)))
    return np.lib.array_utils.normalize_axis_tuple(axis, len(dims))


def axes_named(dims: Dims, named: Any) -> Any:
    """xarray's `dim=` as NumPy's `axis=`."""
    if named is None or named is ...:
        return None
    if isinstance(named, list | tuple) and named not in dims:
        return tuple(axes_named(dims, dim) for dim in named)
    if named not in dims:
        raise ValueError(f"dim {named!r} is not among the array's dims, {dims}")
    return dims.index(named)


def merged(pieces: Sequence[Any], merge: Callable[[Sequence[Any]], Any]) -> Any:
    """The results of one call on each piece, as one result."""
    together = zip(*map(leaves, pieces), strict=True)
    return map_leaves(lambda _: merge(next(together)), pieces[0])


def rounded(x: Any, decimals: int = 0) -> Any:
    if not x.element.is_float:
        raise Unsupported
    return np.round(x, pinned(decimals))


def converted(x: Any, dtype: Any) -> Any:
    """`astype`. pandas refuses to make an integer of NaN, or an unsigned one of a negative."""
    if np.dtype(dtype).kind in "iu" and not np.can_cast(x.element.dtype, dtype):
        raise Unsupported
    return x.astype(np.dtype(dtype))


def methods(*names: str, rule: Rule) -> dict[Any, Rule]:
    return dict.fromkeys(map(method, names), rule)
