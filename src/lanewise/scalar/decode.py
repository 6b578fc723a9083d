"""CPython's bytecode, in a small instruction set that is the same for every version.

Bytecode is read because there may be no source, as at a prompt. Most instructions are methods of
`machine.Machine`. The rest are "label", "jump", "branch", "return" and "raise".
"""

from __future__ import annotations

import dis
import inspect
import opcode
import sys
from collections.abc import Hashable, Iterator
from types import CodeType
from typing import Any, NamedTuple

from lanewise.scalar.errors import Refusal, place_of


class Instruction(NamedTuple):
    name: str
    argument: Any
    line: int


class Null:
    """The unused one of the two stack slots under a call's arguments."""


YIELDED = "the generator's result"
"""A generator is run to its end at once, and folds its items into a variable of this name."""

_IGNORED = """CACHE COPY_FREE_VARS EXTENDED_ARG MAKE_CELL NOP NOT_TAKEN PRECALL RESUME TO_BOOL"""
_ITERATOR_SLOTS = 1 + dis.stack_effect(
    dis.opmap["GET_ITER"], 0 if sys.version_info >= (3, 15) else None
)
_FUNCTION_PARTS = {
    1: "defaults",
    2: "keyword_defaults",
    4: "annotations",
    8: "cells",
    16: "annotations",
}
_CONVERSIONS = {1: str, 2: repr, 3: ascii}
_NO_HANDLERS = "catch exceptions or use `with`", "Test for the case. A domain error gives NaN."
_NO_EFFECTS = "change anything but its own variables", "Return the value instead."
_REFUSED = {
    **dict.fromkeys(("BEFORE_WITH", "LOAD_SPECIAL"), _NO_HANDLERS),
    **dict.fromkeys(("STORE_GLOBAL", "STORE_ATTR", "DELETE_GLOBAL", "DELETE_ATTR"), _NO_EFFECTS),
    "STORE_SUBSCR": ("store into a list or an array", "Keep each number in a variable."),
    "IMPORT_NAME": ("import a module", "Import it outside the function."),
}

Step = tuple[str, Any]


def decode(code: CodeType) -> list[Instruction]:
    decoded, line, start = [], code.co_firstlineno, None
    has_handler = False
    for each in dis.get_instructions(code):
        line = (each.positions and each.positions.lineno) or line
        start = each.offset if start is None else start
        if each.opname == "EXTENDED_ARG":
            continue
        # No jump leads to a handler, so it is refused here, at the first line that it has.
        has_handler |= each.opname == "PUSH_EXC_INFO"
        if has_handler and each.positions and each.positions.lineno:
            problem, advice = _NO_HANDLERS
            raise Refusal(f"a function of numbers cannot {problem}", advice, place_of(code, line))
        steps = [("label", start), *_steps(code, each)]
        decoded += [Instruction(name, argument, line) for name, argument in steps]
        start = None
    return decoded


def _steps(code: CodeType, each: dis.Instruction) -> Iterator[Step]:
    name, value, count = each.opname, each.argval, each.arg or 0
    after: Hashable = ("after", each.offset)
    if name in _IGNORED.split():
        return
    if "_IF_" in name:
        yield from _conditional_jump(name, value, after)
    elif name.startswith("JUMP_"):
        yield "jump", value
    elif name == "FOR_ITER":
        done = ("done", each.offset)
        yield from [("has_next", None), ("branch", (after, done)), ("label", done)]
        yield from [("pop", int(sys.version_info < (3, 12))), ("jump", value)]
        yield from [("label", after), ("advance", None)]
    elif "_FAST" in name or name.endswith("_DEREF"):
        yield from _variables(code, name, value)
    elif name in ("RETURN_VALUE", "RETURN_CONST"):
        if name == "RETURN_CONST":
            yield "constant", value
        if code.co_flags & inspect.CO_GENERATOR:
            yield from [("pop", 1), ("load", YIELDED)]
        yield "return", None
    else:
        yield from _plain(code, each, count)


def _conditional_jump(name: str, target: int, after: Hashable) -> Iterator[Step]:
    if name.endswith("_NONE"):
        yield from [("constant", None), ("binary", "is not" if "_NOT_" in name else "is")]
    if name.endswith("_OR_POP"):
        yield "copy", 1
    yield "branch", (after, target) if "_FALSE" in name else (target, after)
    yield "label", after
    if name.endswith("_OR_POP"):
        yield "pop", 1


def _variables(code: CodeType, name: str, value: str | tuple[str, ...]) -> Iterator[Step]:
    """Loads and stores. One instruction may do two, as STORE_FAST_LOAD_FAST does."""
    verbs = [word for word in name.split("_") if word in ("LOAD", "STORE", "DELETE")]
    for verb, variable in zip(verbs, [value] if isinstance(value, str) else value, strict=True):
        is_shared = variable in code.co_cellvars + code.co_freevars
        if name == "LOAD_FAST_AND_CLEAR":
            yield "save", variable
        elif verb == "LOAD" and is_shared:
            yield "load_shared" if name == "LOAD_DEREF" else "cell", variable
        elif variable in code.co_freevars:
            yield "refuse", _NO_EFFECTS
        else:
            yield verb.lower(), variable


def _plain(code: CodeType, each: dis.Instruction, count: int) -> list[Step]:
    value, null = each.argval, ("constant", Null)
    match each.opname, each.argrepr:
        case "LOAD_CONST" | "LOAD_SMALL_INT", _:
            return [("constant", value)]
        case "LOAD_ASSERTION_ERROR", _:
            return [("constant", AssertionError)]
        case "LOAD_COMMON_CONSTANT", _:
            # A built-in is here only to ask if `any(...)` or the like may be inlined: never.
            common = vars(opcode)["_common_constants"][count]
            return [("constant", Null if common in (all, any, list, set, tuple) else common)]
        case "LOAD_GLOBAL", _:
            return [*[null] * (count & 1), ("load_global", value)]
        case "LOAD_CLOSURE", _:
            return [("cell", value)]
        case "LOAD_ATTR" | "LOAD_METHOD", _:
            return [("attribute", value), *[null] * dis.stack_effect(each.opcode, count)]
        case "PUSH_NULL", _:
            return [null]
        case "POP_TOP", _:
            return [("pop", 1)]
        case "POP_ITER", _:
            return [("pop", _ITERATOR_SLOTS)]
        case "END_FOR", _:
            return [("pop", int(sys.version_info < (3, 13)))]
        case "COPY" | "SWAP", _:
            return [(each.opname.lower(), count)]
        case "GET_ITER", _:
            return [("iterate", _ITERATOR_SLOTS)]
        case ("BINARY_SUBSCR", _) | ("BINARY_OP", "[]"):
            return [("item", None)]
        case "BINARY_OP", symbol:
            return [("binary", symbol.removesuffix("="))]
        case "COMPARE_OP", _:
            return [("binary", value)]
        case "IS_OP", _:
            return [("binary", "is not" if count else "is")]
        case "CONTAINS_OP", _:
            return [("contains", None), *[("unary", "not")] * count]
        case "UNARY_NEGATIVE" | "UNARY_INVERT" | "UNARY_NOT", _:
            return [("unary", {"NEGATIVE": "-", "INVERT": "~", "NOT": "not"}[each.opname[6:]])]
        case ("UNARY_POSITIVE", _) | (_, "INTRINSIC_UNARY_POSITIVE"):
            return [("unary", "+")]
        case "BINARY_SLICE", _:
            return [("build_slice", 2), ("item", None)]
        case "BUILD_SLICE", _:
            return [("build_slice", count)]
        case "BUILD_TUPLE" | "BUILD_LIST" | "BUILD_SET", _:
            return [("build_tuple", count)]
        case "BUILD_MAP", _:
            return [("build_tuple", 2 * count), ("pairs_to_dict", None)]
        case "BUILD_CONST_KEY_MAP", _:
            return [("keys_to_dict", None)]
        case "LIST_APPEND", _:
            return [("build_tuple", 1), ("extend", count)]
        case "LIST_EXTEND", _:
            return [("extend", count)]
        case ("LIST_TO_TUPLE", _) | (_, "INTRINSIC_LIST_TO_TUPLE"):
            return []
        case "UNPACK_SEQUENCE", _:
            return [("unpack", count)]
        case "KW_NAMES", _:
            return [("name_arguments", code.co_consts[count])]
        case "CALL", _:
            return [("call", count)]
        case "CALL_KW", _:
            return [("name_arguments", None), ("call", count)]
        case "CALL_FUNCTION_EX", _:
            return [("call_unpacked", 1 - dis.stack_effect(each.opcode, each.arg))]
        case "DICT_MERGE", _:
            return [("merge_dict", None)]
        case "MAKE_FUNCTION", _:
            parts = [_FUNCTION_PARTS[flag] for flag in (8, 4, 2, 1) if count & flag]
            return [("make_function", None), *[("set_part", part) for part in parts]]
        case "SET_FUNCTION_ATTRIBUTE", _:
            return [("set_part", _FUNCTION_PARTS[count])]
        case "RETURN_GENERATOR", _:
            return [("constant", None)]
        case "YIELD_VALUE", _:
            return [("load", YIELDED), ("fold", None), ("store", YIELDED), ("constant", None)]
        case "FORMAT_VALUE", _:
            convert = [("swap", 2), ("text", (_CONVERSIONS.get(count & 3), 1)), ("swap", 2)]
            spec = [] if count & 4 else [("constant", "")]
            return [*spec, *(convert if count & 3 else []), ("text", (format, 2))]
        case "CONVERT_VALUE", _:
            return [("text", (_CONVERSIONS[count], 1))]
        case "FORMAT_SIMPLE" | "FORMAT_WITH_SPEC", _:
            return [("text", (format, 1 if each.opname == "FORMAT_SIMPLE" else 2))]
        case "BUILD_STRING", _:
            return [("build_tuple", count), ("text", ("".join, 1))]
        case "RAISE_VARARGS", _ if count:
            return [("pop", count - 1), ("raise", None)]
    unknown = f"use this syntax ({each.opname})", "Write it with numbers, tuples, `if` and loops."
    return [("refuse", _REFUSED.get(each.opname, unknown))]
