"""Making a function's *twin*: the same bytecode, with a hook for each call, read and operator.

It needs no source, and keeps the file and the lines, so tracebacks are the function's own. In
effect, `return settings.gain * np.exp(x)` becomes

    return binary(load_attribute(load_global("settings"), "gain"),
                  prepare_call((load_attribute(load_global("np"), "exp"), x))(), mul)

Python's stack holds a NULL beside a callee that is not a method, on one side or the other by
version. A twin has `operator.call` there instead, always below the callee. So every call has the
form of a method call, on real objects that can be put in a tuple.

An instruction that is not known here still runs, but the trace is not kept.
"""

from __future__ import annotations

import inspect
import operator
import sys
from collections.abc import Iterator
from functools import lru_cache
from types import CodeType
from typing import Any, NamedTuple

from bytecode import BinaryOp, Bytecode, Instr
from bytecode.instr import FreeVar

from lanewise.trace import hooks

_Code = list[tuple[Any, ...]]

_NULL_IS_FIRST = sys.version_info < (3, 13)
_LOAD_CELL = "LOAD_CLOSURE" if sys.version_info < (3, 13) else "LOAD_FAST"
_TWIN = "<lanewise twin>"

_INERT = (
    *("LOAD_FAST", "STORE_FAST", "DELETE_FAST", "LOAD_CONST", "LOAD_SMALL_INT", "LOAD_CLOSURE"),
    *("LOAD_COMMON_CONSTANT", "LOAD_ASSERTION_ERROR", "LOAD_DEREF", "STORE_DEREF", "DELETE_DEREF"),
    *("MAKE_", "COPY", "SWAP", "NOP", "NOT_TAKEN", "RESUME", "RETURN_", "SET_FUNCTION_ATTRIBUTE"),
    *("POP_", "JUMP", "FOR_ITER", "END_", "YIELD_VALUE", "SEND", "CLEANUP_THROW"),
    *("BUILD_TUPLE", "BUILD_LIST", "BUILD_SET", "BUILD_MAP", "BUILD_CONST_KEY_MAP", "BUILD_SLICE"),
    *("BUILD_STRING", "LIST_APPEND", "LIST_TO_TUPLE", "SET_ADD", "MAP_ADD", "MATCH_SEQUENCE"),
    *("MATCH_MAPPING", "RAISE_VARARGS", "RERAISE", "PUSH_EXC_INFO", "CHECK_", "WITH_EXCEPT_START"),
    *("PREP_RERAISE_STAR", "CALL_INTRINSIC"),
)
"""The beginnings of the names of instructions that read nothing from outside."""
_ITERATING = (
    "GET_ITER",
    "GET_YIELD_FROM_ITER",
    "UNPACK_SEQUENCE",
    "UNPACK_EX",
    "LIST_EXTEND",
    "SET_UPDATE",
)
_OPERATORS = {
    **{
        "ADD": "add",
        "SUBTRACT": "sub",
        "MULTIPLY": "mul",
        "TRUE_DIVIDE": "truediv",
        "POWER": "pow",
    },
    **{"FLOOR_DIVIDE": "floordiv", "REMAINDER": "mod", "MATRIX_MULTIPLY": "matmul"},
    **{"AND": "and", "OR": "or", "XOR": "xor", "LSHIFT": "lshift", "RSHIFT": "rshift"},
}
_UNARY = {
    "UNARY_NEGATIVE": operator.neg,
    "UNARY_POSITIVE": operator.pos,
    "INTRINSIC_UNARY_POSITIVE": operator.pos,
    "UNARY_INVERT": operator.invert,
    "UNARY_NOT": operator.not_,
}
_CONVERSIONS = (None, str, repr, ascii)


class Twin(NamedTuple):
    code: CodeType
    literals: dict[int, Any]
    """The numbers that are written in it, by `id`."""


def is_twin(code: CodeType) -> bool:
    return _TWIN in code.co_consts


def original_of(code: CodeType) -> CodeType:
    original: CodeType = code.co_consts[-2] if is_twin(code) else code
    return original


def twin_of(code: CodeType) -> Twin:
    return _twin_of(code, id(code))  # Equal code may come from different files.


@lru_cache(maxsize=4096)
def _twin_of(code: CodeType, identity: int) -> Twin:
    rewritten = code if is_twin(code) else _rewritten(code)
    return Twin(rewritten, {id(number): number for number in _numbers(rewritten.co_consts)})


def _numbers(constants: Any) -> Iterator[Any]:
    for value in constants:
        if isinstance(value, CodeType | tuple):
            yield from _numbers(getattr(value, "co_consts", value))
        elif isinstance(value, int | float):
            yield value


def _rewritten(code: CodeType) -> CodeType:
    if not code.co_flags & inspect.CO_OPTIMIZED:  # The body of a class.
        return code
    program = Bytecode.from_code(code)
    old = list(program)
    new: list[Any] = []
    names: tuple[str, ...] = ()
    for each, following in zip(old, [*old[1:], None], strict=True):
        if not isinstance(each, Instr):
            new.append(each)
        elif each.name == "KW_NAMES":
            names = each.arg  # type: ignore[assignment]
        else:
            replacement = _replaced(each, getattr(following, "name", None), names)
            names = () if each.name == "CALL" else names
            new += [
                item[0] if isinstance(item[0], Instr) else Instr(*item, location=each.location)
                for item in replacement
            ]
    program[:] = new
    twin = program.to_code()
    return twin.replace(co_consts=(*twin.co_consts, code, _TWIN))


def _hook(function: Any, operands: int, *constants: Any) -> _Code:
    """Replace the top `operands` items of the stack with `function(*items, *constants)`."""
    count = operands + len(constants)
    loads: _Code = [("LOAD_CONST", value) for value in (*constants, function)]
    rotation: _Code = [("SWAP", depth) for depth in range(count + 1, 1, -1)]
    precall: _Code = [("PRECALL", count - 1)] if sys.version_info < (3, 12) else []
    return [*loads, *rotation, *precall, ("CALL", count - 1)]


def _call(items: int, prepare: Any, *constants: Any) -> _Code:
    return [("BUILD_TUPLE", items), *_hook(prepare, 1, *constants), *_hook(operator.call, 1)]


_AS_CALLEE: _Code = [("LOAD_CONST", operator.call), ("SWAP", 2)]
_POP: _Code = [("POP_TOP",)]


def _replaced(instruction: Instr, following: str | None, names: tuple[str, ...]) -> _Code:
    name, same = instruction.name, [(instruction,)]
    arg: Any = instruction.arg
    match name:
        case "LOAD_CONST" if isinstance(arg, CodeType):
            return [("LOAD_CONST", _rewritten(arg))]
        case "LOAD_SMALL_INT":
            return [("LOAD_CONST", arg)]

        case "PRECALL":
            return []
        case "PUSH_NULL" if following == "CALL_FUNCTION_EX" and not _NULL_IS_FIRST:
            return [("BUILD_MAP", 0)]
        case "PUSH_NULL":
            return _AS_CALLEE[:1] if _NULL_IS_FIRST else _AS_CALLEE
        case "CALL":
            return _call(arg + 2, hooks.prepare_call, names)
        case "CALL_KW":
            return _call(arg + 3, hooks.prepare_named_call)
        case "CALL_FUNCTION_EX":
            return _call(
                3 + (arg & 1 if instruction.require_arg() else 1), hooks.prepare_starred_call
            )

        case "LOAD_GLOBAL":
            return _hook(hooks.load_global, 0, arg[1]) + _AS_CALLEE * bool(arg[0])
        case "STORE_GLOBAL":
            return _hook(hooks.store_global, 1, arg) + _POP
        case "LOAD_DEREF" if isinstance(arg, FreeVar):
            return [(_LOAD_CELL, arg), *_hook(hooks.load_cell, 1, arg.name)]
        case "STORE_DEREF":
            return [(_LOAD_CELL, arg), *_hook(hooks.store_cell, 2), *_POP]
        case "DELETE_DEREF" if isinstance(arg, FreeVar):
            return _hook(hooks.unknown_instruction, 0, name) + _POP + same
        case "IMPORT_NAME" if isinstance(arg, str):
            return _hook(hooks.import_name, 2, arg)
        case "IMPORT_NAME":
            return _hook(hooks.import_name, 2, arg[-1])
        case "IMPORT_FROM":
            return [("COPY", 1), *_hook(hooks.import_from, 1, arg)]

        case "LOAD_ATTR" | "LOAD_METHOD":
            is_callee, attribute = arg if isinstance(arg, tuple) else (name == "LOAD_METHOD", arg)
            return _hook(hooks.load_attribute, 1, attribute) + _AS_CALLEE * bool(is_callee)
        case "LOAD_SUPER_ATTR":
            return _hook(hooks.load_super_attribute, 3, arg[2]) + _AS_CALLEE * bool(arg[0])
        case "STORE_ATTR":
            return _hook(hooks.store_attribute, 2, arg) + _POP
        case "DELETE_ATTR":
            return _hook(hooks.apply, 1, arg, delattr) + _POP

        case "BINARY_SUBSCR":
            return _hook(hooks.apply, 2, operator.getitem)
        case "BINARY_SLICE":
            return [("BUILD_SLICE", 2), *_hook(hooks.apply, 2, operator.getitem)]
        case "STORE_SUBSCR":
            return _hook(hooks.store_item, 3) + _POP
        case "STORE_SLICE":
            return [("BUILD_SLICE", 2), *_hook(hooks.store_item, 3), *_POP]
        case "DELETE_SUBSCR":
            return _hook(hooks.apply, 2, operator.delitem) + _POP

        case "BINARY_OP":
            return _binary(BinaryOp(arg).name)
        case "COMPARE_OP":
            relation, _, cast = arg.name.partition("_")
            return _hook(hooks.binary, 2, getattr(operator, relation.lower())) + _hook(
                hooks.truth, 1
            ) * bool(cast)
        case "IS_OP":
            return _hook(hooks.apply, 2, operator.is_not if arg else operator.is_)
        case "CONTAINS_OP":
            return _hook(hooks.is_in, 2, bool(arg))
        case _ if unary := _UNARY.get(
            getattr(arg, "name", name) if name == "CALL_INTRINSIC_1" else name
        ):
            return _hook(hooks.apply, 1, unary)

        case "TO_BOOL":
            return _hook(hooks.truth, 1)
        case "JUMP_IF_TRUE_OR_POP" | "JUMP_IF_FALSE_OR_POP":
            return [("COPY", 1), *_hook(hooks.truth, 1), *_POP, *same]
        case _ if name.startswith("POP_JUMP") and name.endswith(("TRUE", "FALSE")):
            return _hook(hooks.truth, 1) + same
        case _ if name in _ITERATING:
            return _hook(hooks.iterable, 1) + same
        case "DICT_UPDATE" | "DICT_MERGE":
            return _hook(hooks.mapping, 1) + same

        case "FORMAT_VALUE":
            return _hook(
                hooks.formatted, 1 + bool(arg & 4), *[""] * (not arg & 4), _CONVERSIONS[arg & 3]
            )
        case "FORMAT_SIMPLE":
            return _hook(hooks.formatted, 1, "", None)
        case "FORMAT_WITH_SPEC":
            return _hook(hooks.formatted, 2, None)
        case "CONVERT_VALUE":
            return _hook(hooks.apply, 1, _CONVERSIONS[arg])

        case "BEFORE_WITH":
            return [*_hook(hooks.enter, 1), ("UNPACK_SEQUENCE", 2)]
        case "LOAD_SPECIAL":
            return _hook(hooks.special_method, 1, arg.name.lower().join(["__", "__"])) + _AS_CALLEE
        case "MATCH_CLASS":
            return _hook(hooks.match_class, 3, arg)
        case "MATCH_KEYS":
            return [("SWAP", 2), *_hook(hooks.mapping, 1), ("SWAP", 2), *same]
        case "GET_LEN":
            return [("COPY", 1), *_hook(hooks.apply, 1, len)]
    return (
        same if name.startswith(_INERT) else _hook(hooks.unknown_instruction, 0, name) + _POP + same
    )


def _binary(name: str) -> _Code:
    if name == "SUBSCR":
        return _hook(hooks.apply, 2, operator.getitem)
    plain = name.removeprefix("INPLACE_")
    return _hook(
        hooks.binary, 2, getattr(operator, f"__{'i' * (plain != name)}{_OPERATORS[plain]}__")
    )
