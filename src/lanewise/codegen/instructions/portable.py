"""The primitives in LLVM's portable instructions. A target overrides what it does better."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable, Sequence
from functools import reduce
from typing import ClassVar

from lanewise.codegen.builder import Function, Register
from lanewise.codegen.instructions import high_products, philox
from lanewise.codegen.vectors import (
    assemble,
    extract,
    integers,
    intrinsic,
    lane_type,
    lanes_of,
    memory_type,
    splat,
    suffix,
    vector,
)
from lanewise.ir.node import Node
from lanewise.types.element import BOOL, FLOAT16, ElementType

# Each primitive's spelling for floats, signed integers and unsigned integers.
_OPCODES = {
    "add": ("fadd", "add", "add"),
    "subtract": ("fsub", "sub", "sub"),
    "multiply": ("fmul", "mul", "mul"),
    "divide": ("fdiv", "", ""),
    "and": ("", "and", "and"),
    "or": ("", "or", "or"),
    "xor": ("", "xor", "xor"),
}
_PREDICATES = {
    "less": ("fcmp olt", "icmp slt", "icmp ult"),
    "less_equal": ("fcmp ole", "icmp sle", "icmp ule"),
    "equal": ("fcmp oeq", "icmp eq", "icmp eq"),
    "not_equal": ("fcmp une", "icmp ne", "icmp ne"),
}
_INTRINSICS = {
    **{
        name: (name, "", "")
        for name in ("fma", "sqrt", "floor", "ceil", "trunc", "copysign", "minimum", "maximum")
    },
    "rint": ("roundeven", "", ""),
    "add_saturate": ("", "sadd.sat", "uadd.sat"),
    "subtract_saturate": ("", "ssub.sat", "usub.sat"),
}
_COLUMN = {"float": 0, "int": 1, "uint": 2, "bool": 2}


# A core cannot look far enough ahead to overlap chains this long, so the loop interleaves more.
_LONG_CHAIN = 27
_QUICK_TO_COMPILE = 300
_STEPS = {"view": 0, "quad_round": 2}


def _longest_chain(nodes: Sequence[Node]) -> int:
    """The most instructions that must run one after another, for `nodes` in postorder."""
    lengths: dict[Node, int] = {}
    for node in nodes:
        before = max((lengths.get(arg, 0) for arg in node.args), default=0)
        lengths[node] = before + _STEPS.get(node.primitive, 1)
    return max(lengths.values())


class Target:
    """An instruction set. Primitive `p` is emitted by the method `emit_p`, or from the tables."""

    name: ClassVar[str]
    triple: ClassVar[str] = ""
    """Empty for the host's."""
    cpu: ClassVar[str] = "generic"
    register_bytes: ClassVar[int] = 16
    copies: ClassVar[int] = 2
    """How many independent vectors a loop interleaves, to hide the latency of each."""
    expanded: ClassVar[frozenset[str]] = frozenset(
        {"ldexp", "exponent", "significand", "log_significand"}
    )
    converts: ClassVar[frozenset[ElementType]] = frozenset({FLOAT16})
    """The narrow floats that the hardware converts to and from float32."""
    keeps_nan_bits: ClassVar[bool] = False
    """Whether a NaN result has the payload of an operand, or none."""
    has_mask_registers: ClassVar[bool] = False
    is_interruptible: ClassVar[bool] = True
    attributes: ClassVar[str] = ""
    table_space: ClassVar[str] = ""

    def lacks(self, node: Node) -> bool:
        """Whether `node` must be expanded into simpler primitives."""
        if node.primitive == "convert":
            sides = (node.type, node.args[0].type)
            return any(side.carrier is not side and side not in self.converts for side in sides)
        return node.primitive in self.expanded or node.primitive in ("shortcut", "gather")

    def masks_memory(self, element: ElementType) -> bool:
        """Whether one instruction loads or stores only some lanes."""
        return False

    def tile(self, nodes: Sequence[Node]) -> tuple[int, int]:
        """The lanes in a vector, and the vectors in an iteration, for a loop of `nodes`."""
        sizes = Counter(n.type.itemsize for n in nodes if n.type is not BOOL and n.args)
        sizes = sizes or Counter(node.type.itemsize for node in nodes)
        # A register is filled by the narrowest type that does a fair share of the work.
        size = min(size for size, count in sizes.items() if 3 * count > max(sizes.values()))
        widest = max((n.type.itemsize for n in nodes if n.primitive != "scalar"), default=8)
        size = max(size, widest // 4)
        registers_each = round(sum(max(s // size, 1) * n for s, n in sizes.items()) / sizes.total())
        copies = self.copies // registers_each // (1 + len(nodes) // 800)
        if len(nodes) < _QUICK_TO_COMPILE and _longest_chain(nodes) >= _LONG_CHAIN:
            copies *= 2
        return self.register_bytes // size, 1 << max(copies.bit_length() - 1, 0)

    def emit(self, node: Node, args: Sequence[Register]) -> Register:
        name, column = node.primitive, _COLUMN[node.args[0].type.kind]
        if method := getattr(self, f"emit_{name}", None):
            result: Register = method(node, *args)
            return result
        if name in _OPCODES:
            return args[0].binary(_OPCODES[name][column], args[1])
        if name in _PREDICATES:
            return args[0].compare(_PREDICATES[name][column], args[1])
        return intrinsic(_INTRINSICS[name][column], *args)

    def any_lane(self, mask: Register) -> Register:
        return mask.function.call("i1", f"llvm.vector.reduce.or.{suffix(mask)}", mask)

    def either(self, groups: Iterable[Sequence[Register]]) -> Register:
        """The lanes that are set in any mask of any group."""
        return reduce(Register.__or__, (reduce(Register.__or__, masks) for masks in groups))

    def opaque(self, x: Register) -> Register:
        """`x`, hidden so that LLVM does not merge work on it with the same work done before."""
        return x

    def emit_select(self, node: Node, condition: Register, a: Register, b: Register) -> Register:
        return condition.select(a, b)

    def emit_negate(self, node: Node, x: Register) -> Register:
        if node.type.is_float:
            return x.function.emit(x.type, f"fneg {x}")
        return x.function.constant(x.type, 0) - x

    def emit_abs(self, node: Node, x: Register) -> Register:
        if node.type.is_float:
            return intrinsic("fabs", x)
        return intrinsic("abs", x, x.function.constant("i1", 0))

    def emit_leading_zeros(self, node: Node, x: Register) -> Register:
        return intrinsic("ctlz", x, x.function.constant("i1", 0))

    def emit_lesser(self, node: Node, a: Register, b: Register) -> Register:
        return a.compare(_PREDICATES["less"][_COLUMN[node.type.kind]], b).select(a, b)

    def emit_greater(self, node: Node, a: Register, b: Register) -> Register:
        return b.compare(_PREDICATES["less"][_COLUMN[node.type.kind]], a).select(a, b)

    def emit_shift_left(self, node: Node, x: Register, count: Register) -> Register:
        return self.guarded_shift("shl", x, count, node.type.bits)

    def emit_shift_right(self, node: Node, x: Register, count: Register) -> Register:
        if node.type.kind == "int":
            last = x.function.constant(x.type, node.type.bits - 1)
            return x.binary("ashr", intrinsic("umin", count, last))
        return self.guarded_shift("lshr", x, count, node.type.bits)

    def guarded_shift(self, opcode: str, x: Register, count: Register, bits: int) -> Register:
        """0 where the count is `bits` or more."""
        return count.compare("icmp ult", bits).select(x.binary(opcode, count), 0)

    def emit_multiply_high(self, node: Node, a: Register, b: Register) -> Register:
        return high_products.multiply_high(node.type, a, b)

    def emit_multiply_fractions(self, node: Node, a: Register, b: Register) -> Register:
        return high_products.multiply_fractions(node.type, a, b)

    def emit_is_out_of_quad(self, node: Node, position: Register) -> Register:
        return philox.is_out_of_quad(position)

    def emit_quad_counters(self, node: Node, position: Register) -> Register:
        return philox.counters(position)

    def emit_quad_products(self, node: Node, state: Register) -> Register:
        return philox.products(state, node.attribute)

    def emit_quad_round(self, node: Node, new: Register, old: Register, key: Register) -> Register:
        return philox.one_round(new, old, key, node.attribute)

    def emit_quad_words(self, node: Node, state: Register, products: Register) -> Register:
        return philox.words(state, products)

    def emit_quotient(self, node: Node, a: Register, b: Register) -> Register:
        nonzero = b.differs(0)
        if node.type.kind == "uint":
            return nonzero.select(a.binary("udiv", nonzero.select(b, 1)), 0)
        # Dividing by 0 or -1 may trap, and gives the same as multiplying.
        safe = nonzero & b.differs(-1)
        return safe.select(a.binary("sdiv", safe.select(b, 1)), a * b)

    def emit_view(self, node: Node, x: Register) -> Register:
        return x.cast("bitcast", vector(lanes_of(x), lane_type(node.type)))

    def emit_convert(self, node: Node, x: Register) -> Register:
        source, target = node.args[0].type, node.type
        kind, half = (vector(lanes_of(x), lane) for lane in (lane_type(target), "half"))
        if source is FLOAT16:
            return x.cast("bitcast", half).cast("fpext", kind)
        if target is FLOAT16:
            return x.cast("fptrunc", half).cast("bitcast", kind)
        if source.is_float and target.is_float:
            return x.cast("fpext" if target.bits > source.bits else "fptrunc", kind)
        if source.is_float:
            whole = x.cast("fptosi" if target.kind == "int" else "fptoui", kind)
            return x.function.emit(kind, f"freeze {whole}")
        if target.is_float:
            return x.cast("sitofp" if source.kind == "int" else "uitofp", kind)
        if target.bits < source.bits:
            return x.cast("trunc", kind)
        return x.cast("sext" if source.kind == "int" else "zext", kind)

    def emit_shorten(self, node: Node, x: Register) -> Register:
        bits = x.cast("bitcast", vector(lanes_of(x), "i32"))
        rounded = bits + 0x7FFF
        if not self.keeps_nan_bits:
            rounded = x.compare("fcmp uno", x).select(bits, rounded)
        return self.upper_halves(rounded)

    def upper_halves(self, x: Register) -> Register:
        return x.binary("lshr", 16).cast("trunc", vector(lanes_of(x), "i16"))

    def emit_lookup(self, node: Node, index: Register) -> Register:
        table = self.table(index.function, node)
        offsets = (index & (len(node.attribute) - 1)) * node.type.itemsize
        addresses = (table + extract(offsets, lane) for lane in range(lanes_of(index)))
        return assemble([address.load(lane_type(node.type)) for address in addresses])

    def emit_fetch(self, node: Node, addresses: Register) -> Register:
        function, lanes, kind = addresses.function, lanes_of(addresses), memory_type(node.type)

        def pointer(lane: int) -> Register:
            return extract(addresses, lane).cast("inttoptr", f"ptr {self.table_space}".strip())

        def one_by_one() -> Register:
            return assemble([pointer(lane).load(kind) for lane in range(lanes)])

        if node.attribute and not self.table_space:
            steps = integers(
                function, "i64", range(0, lanes * node.type.itemsize, node.type.itemsize)
            )
            are_apart = (splat(extract(addresses, 0), lanes) + steps).differs(addresses)
            found = function.variable(Register(function, vector(lanes, kind), "poison"))
            for apart in function.either(self.any_lane(are_apart)):
                found.value = (
                    one_by_one() if apart else pointer(0).load(vector(lanes, kind), ", align 1")
                )
            x = found.value
        else:
            x = one_by_one()
        return x.differs(0) if node.type is BOOL else x

    def table(self, function: Function, lookup: Node) -> Register:
        lane = f"i{lookup.type.bits}"
        entries = ", ".join(f"{lane} {bits}" for bits in lookup.attribute)
        array = f"[{len(lookup.attribute)} x {lane}] [{entries}]"
        name = function.module.define_global(
            f"private {self.table_space} constant {array}, align 64"
        )
        return function.symbol(name, f"ptr {self.table_space}".strip())

    def use_default_float_mode(self, function: Function) -> Register:
        """Round to nearest and keep subnormals. Gives the mode that was in force, as an i64."""
        raise NotImplementedError

    def set_float_mode(self, mode: Register) -> None:
        raise NotImplementedError

    def pause(self, function: Function) -> None:
        """Tell the core that it is in a spin loop."""
        raise NotImplementedError

    def order_streamed_stores(self, function: Function) -> None:
        """Make non-temporal stores visible to other cores."""
