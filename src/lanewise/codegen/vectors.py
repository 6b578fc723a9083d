"""LLVM's vector types, and moving lanes among vectors."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence

from lanewise.codegen.builder import Function, Register
from lanewise.types.element import BOOL, FLOAT32, FLOAT64, ElementType


def lane_type(element: ElementType) -> str:
    """The LLVM type of one lane in a register. Floats narrower than float32 are just bits."""
    return {BOOL: "i1", FLOAT32: "float", FLOAT64: "double"}.get(element, f"i{element.bits}")


def memory_type(element: ElementType) -> str:
    return "i8" if element is BOOL else lane_type(element)


def vector(lanes: int, lane: str) -> str:
    return f"<{lanes} x {lane}>"


def lanes_of(x: Register) -> int:
    return int(x.type[1:].partition(" ")[0])


def lane_of(x: Register) -> str:
    return x.type.partition(" x ")[2][:-1]


def suffix(x: Register) -> str:
    """How an overloaded intrinsic's name spells the type of `x`."""
    lane = lane_of(x)
    return f"v{lanes_of(x)}" + {"float": "f32", "double": "f64", "half": "f16"}.get(lane, lane)


def intrinsic(name: str, *args: Register) -> Register:
    """An intrinsic that is overloaded on, and gives, its first argument's type."""
    return args[0].function.call(args[0].type, f"llvm.{name}.{suffix(args[0])}", *args)


def integers(function: Function, lane: str, numbers: Iterable[int]) -> Register:
    items = [f"{lane} {number}" for number in numbers]
    return Register(function, vector(len(items), lane), f"<{', '.join(items)}>")


def from_bits(function: Function, element: ElementType, lanes: int, bits: int) -> Register:
    """A constant in every lane. Spelled in bits, so no floating-point mode can change it."""
    kind = vector(lanes, lane_type(element))
    if element not in (FLOAT32, FLOAT64):
        return function.constant(kind, bits)
    lane = lane_type(element)
    return Register(function, kind, f"splat ({lane} bitcast (i{element.bits} {bits} to {lane}))")


def shuffle(a: Register, b: Register, picks: Iterable[int]) -> Register:
    """The lanes of `a` and then `b` that are numbered in `picks`."""
    mask = integers(a.function, "i32", picks)
    return a.function.emit(vector(lanes_of(mask), lane_of(a)), f"shufflevector {a}, {b}, {mask}")


def extract(x: Register, lane: Register | int) -> Register:
    return x.function.emit(lane_of(x), f"extractelement {x}, {x.function.operand(lane)}")


def assemble(scalars: Sequence[Register]) -> Register:
    function = scalars[0].function
    result = Register(function, vector(len(scalars), scalars[0].type), "poison")
    for lane, scalar in enumerate(scalars):
        result = function.emit(result.type, f"insertelement {result}, {scalar}, i64 {lane}")
    return result


def splat(scalar: Register, lanes: int) -> Register:
    single = assemble([scalar])
    return shuffle(single, single, [0] * lanes)


def concatenate(parts: Sequence[Register]) -> Register:
    while len(parts) > 1:
        pairs = zip(parts[::2], parts[1::2], strict=True)
        parts = [shuffle(a, b, range(2 * lanes_of(a))) for a, b in pairs]
    return parts[0]


def in_pieces(lanes: int, emit: Callable[..., Register], *args: Register) -> Register:
    """Apply an instruction that takes exactly `lanes` lanes to vectors of any length."""
    total = lanes_of(args[0])
    if total == lanes:
        return emit(*args)
    pieces = [
        emit(*(shuffle(arg, arg, [(start + i) % total for i in range(lanes)]) for arg in args))
        for start in range(0, total, lanes)
    ]
    return concatenate(pieces) if total > lanes else shuffle(pieces[0], pieces[0], range(total))
