"""What pandas and xarray share: named axes, labels that align, and reductions that skip NaN.

Arguments are aligned before the kernel runs, where the library would align them as they meet.
That is the same unless an array is looked at before it has met the others, which is refused.
"""

from __future__ import annotations

import inspect
from abc import abstractmethod
from collections.abc import Callable, Hashable, Sequence
from functools import lru_cache, partial
from typing import Any, ClassVar, NamedTuple, Self

import numpy as np

import lanewise as lw
from lanewise.calls.kernel import Kernel
from lanewise.calls.traced import Arguments, Keywords
from lanewise.calls.tree import leaves, map_leaves
from lanewise.interop.numpy_spellings.table import translate
from lanewise.interop.stand_in import Methods, StandIn, is_lanewise, on_tracers, stand_ins
from lanewise.trace.purity import Constant
from lanewise.trace.tracer import Tracer

Dims = tuple[Hashable, ...]
SKIPPING_NAN = ("cumsum", "max", "mean", "min", "std", "sum", "var")
REDUCTIONS = (*SKIPPING_NAN, "all", "any", "count")


class Label(NamedTuple):
    dims: Dims
    name: Hashable
    sources: tuple[int, ...]
    """The arguments that the array was computed from, numbered among the containers."""
    unmet: tuple[tuple[Hashable, int], ...] = ()
    """The indexes, by dim and number, that it was aligned to but that none of `sources` has."""
    is_bare: bool = False
    """Whether the library would have lost the labels by now, as it does in `np.where`."""


def is_number(x: Any) -> Any:
    return ~lw.isnan(x)


class Labelled(StandIn):
    scalars_have_names = True
    elementwise_methods: ClassVar[Methods] = {
        **StandIn.elementwise_methods,
        "fillna": lambda x, value: lw.where(lw.isnan(x), value, x) if x.type.is_float else x.copy(),
        "isnull": lw.isnan,
        "notnull": is_number,
    }

    @staticmethod
    @lru_cache(maxsize=256)
    def bundle(labels: tuple[Any, ...]) -> Any:
        """These hold no arrays. Equal ones become one object, by which a call is replayed."""
        return Constant(labels)

    @staticmethod
    def unbundle(labels: Any) -> Any:
        return labels.value

    @classmethod
    @abstractmethod
    def joint_dims(cls, dims: Sequence[Dims]) -> Dims: ...

    @abstractmethod
    def reduce(self, name: str, /, *args: Any, **kwargs: Any) -> Any:
        """The container's method `name`."""

    @classmethod
    def check_step(cls, spelling: Any, args: Arguments, results: Any, label: Label) -> None:
        """Refuse an element-wise step that means something else to the library."""

    @classmethod
    def _together(cls, compute: Callable[..., Any], operands: Any) -> tuple[Any, Label, bool]:
        """The results with the operands broadcast by name, their label, and if it is lanewise."""
        given = [x for x in stand_ins(operands) if x.label is not None]
        labels = [x.label for x in given]
        dims = cls.joint_dims([label.dims for label in labels])
        unmet = {
            pair: None
            for label in labels
            for pair in label.unmet
            if all(pair in other.unmet for other in labels if pair[0] in other.dims)
        }
        sources = {source: None for label in labels for source in label.sources}
        names = {label.name for label in labels if label.dims or cls.scalars_have_names}
        name = names.pop() if len(names) == 1 else None
        is_bare = all(label.is_bare for label in labels)
        joint = Label(dims, name, tuple(sources), tuple(unmet), is_bare)
        placed: list[Tracer] = []

        def place(x: Any) -> Tracer:
            if x.label is None or x.label.dims == dims[len(dims) - x.tracer.ndim :]:
                placed.append(x.tracer)
            else:
                own = x.label.dims
                placed.append(x.tracer.reindex([own.index(d) if d in own else None for d in dims]))
                placed[-1].is_shared = True
            return placed[-1]

        results = on_tracers(compute, operands, place)
        return results, joint, is_lanewise(results, placed)

    @classmethod
    def elementwise(cls, spelling: Any, compute: Callable[..., Any], operands: Any) -> Any:
        results, label, lanewise = cls._together(compute, operands)
        ranks = {leaf.ndim for leaf in leaves(results) if type(leaf) is Tracer}
        if not (lanewise and ranks):
            cls.check_across(label, label.dims)
        if not lanewise and ranks <= {0}:
            return cls.wrap(results, None)
        if not lanewise or ranks - {len(label.dims)} or "out" in operands[1]:
            raise cls.refusal("keep track of the labels in this call")
        cls.check_step(spelling, operands[0], results, label)
        if type(spelling) is type(np.where) and spelling not in (np.clip, np.round, np.around):
            label = label._replace(is_bare=True)
        elif isinstance(spelling, str):  # A method.
            label = label._replace(name=operands[0][0].label.name)
        return cls.wrap(results, label)

    @classmethod
    def fold(cls, function: Kernel, args: Arguments, kwargs: Keywords) -> Any:
        dims = cls.joint_dims([x.label.dims for x in stand_ins((args, kwargs)) if x.label])
        if "dim" in kwargs:
            kwargs = dict(kwargs)
            kwargs["axis"] = axes_of(dims, kwargs.pop("dim"))
        results, label, _ = cls._together(function.apply, (args, kwargs))
        bound = inspect.signature(function.traced_function).bind(*args, **kwargs)
        bound.apply_defaults()
        if "axis" not in bound.arguments and leaves(results)[0].ndim:
            raise cls.refusal(f"keep track of the labels in {function.__name__}")
        return cls._folded(results, label, bound.arguments.get("axis"))

    @classmethod
    def _folded(cls, results: Any, label: Label, axis: Any) -> Any:
        everything = range(len(label.dims))
        folded = [label.dims[i] for i in (everything if axis is None else np.atleast_1d(axis))]
        cls.check_across(label, folded)
        kept = label._replace(dims=tuple(dim for dim in label.dims if dim not in folded))

        def wrap(result: Tracer) -> Any:
            if result.ndim not in (len(label.dims), len(kept.dims)):
                raise cls.refusal("flatten an array", "Name the axis.")
            return cls(result, label if result.ndim == len(label.dims) else kept)

        return map_leaves(wrap, results)

    def reduce_axes(self, name: str, axis: Any, skipna: bool, **options: Any) -> Any:
        x = self.tracer
        if name == "count":
            result = np.sum(is_number(x), axis, **options)
        elif name in SKIPPING_NAN and skipna and x.type.is_float:
            result = getattr(np, f"nan{name}")(x, axis, **options)
        else:
            result = getattr(np, name)(x, axis, **options)
        return self._folded(result, self.label, axis)

    def reduce_bare(self, name: str, axis: Any = None, **options: Any) -> Any:
        return self.reduce_axes(name, axis, False, **options)

    def reduce_as_numpy(self, name: str, args: Arguments, kwargs: Keywords) -> Any:
        if name not in REDUCTIONS or len(args) > 1 or "out" in kwargs:
            raise self.refusal(f"call np.{name} that way", f"Use `lanewise.{name}`.")
        options: Keywords = {"ddof": 0} if name in ("std", "var") else {}
        options |= {"axis": args[0] if args else None, **kwargs}
        return getattr(self, name)(**options)

    @classmethod
    def check_across(cls, label: Label, dims: Sequence[Hashable]) -> None:
        """Refuse to work across `dims`, or to tell their lengths, if that would be wrong."""
        cls.require_met(label, dims)

    @classmethod
    def require_met(cls, label: Label, dims: Sequence[Hashable]) -> None:
        if any(dim in dims for dim, _ in label.unmet):
            raise cls.refusal(
                "use an argument on its own when another has different labels",
                "Align the arguments before the call, with `.align` or `xarray.align`.",
            )

    def update(self, result: Self) -> Self:
        name = self.label and self.label.name
        super().update(result).label = result.label._replace(name=name)
        return self

    def final_label(self) -> Any:
        if self.label is not None:
            self.require_met(self.label, self.label.dims)
        return self.label

    def __getattr__(self, name: str) -> Any:
        if name in ("shape", "size") and self.label is not None:
            self.check_across(self.label, self.label.dims)
        if name in REDUCTIONS and self.label is not None:
            reduce = self.reduce_bare if self.label.is_bare else self.reduce
            return partial(translate, f"`.{name}`", partial(reduce, name))
        return super().__getattr__(name)


def axes_of(dims: Dims, named: Any) -> Any:
    """xarray's `dim=` as NumPy's `axis=`."""
    if named is None or named is ...:
        return None
    if isinstance(named, list | tuple) and named not in dims:
        return tuple(axes_of(dims, dim) for dim in named)
    if named not in dims:
        raise ValueError(f"dim {named!r} is not among the array's dims, {dims}")
    return dims.index(named)


def unmet_labels(indexes: Sequence[dict[Any, Any]]) -> list[tuple[Any, ...]]:
    """`Label.unmet` for each container, given its indexes by dim."""
    distinct: dict[Hashable, list[Any]] = {}
    numbers = {}
    for container, own in enumerate(indexes):
        for dim, index in own.items():
            known = distinct.setdefault(dim, [index])
            for number, other in enumerate(known):  # noqa: B007
                if other is index or other.equals(index):
                    break
            else:
                number = len(known)
                known.append(index)
            numbers[container, dim] = number
    if not any(numbers.values()):
        return [()] * len(indexes)
    return [
        tuple((dim, n) for dim in own for n in range(len(distinct[dim])) if n != numbers[i, dim])
        for i, own in enumerate(indexes)
    ]
