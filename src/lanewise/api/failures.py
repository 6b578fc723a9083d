"""Raising what the elements of a function of numbers raise."""

from __future__ import annotations

import functools
import operator
from dataclasses import dataclass
from typing import Any

import numpy as np

from lanewise.graph.expr import Expr
from lanewise.ops.movement import holds
from lanewise.scalar import values
from lanewise.scalar.compile import Failure
from lanewise.trace.memory import Output
from lanewise.trace.stand_in import new_array
from lanewise.trace.state import Trace, untraced

Array = np.ndarray[Any, Any]


def checked(trace: Trace, results: Any, failures: list[Failure]) -> Any:
    """`results`, if no element fails. Lazy arrays raise when a block of them is computed."""
    library = trace.library
    numbers = [leaf for leaf in values.leaves(tuple(failures)) if type(leaf) is Expr]
    positions = iter(range(len(numbers)))
    plain = values.mapped(lambda x: _Of(next(positions)) if type(x) is Expr else x, tuple(failures))
    if library.is_lazy:

        def by_blocks(result: Expr) -> Any:
            arrays = tuple(new_array(trace, library, x.term, None) for x in (result, *numbers))
            call = functools.partial(_checked_lazily, plain)
            return trace.effects.call(call, arrays, {}, is_ours=True).expr

        return values.mapped(by_blocks, results)

    is_sound = ~functools.reduce(operator.or_, (failure.where for failure in failures))
    if any(failure.follows_a_loop for failure in failures):
        # The results are stored beside the answer, so that the loop does not run twice.
        stored = [
            new_array(trace, library, x.term, None) for x in values.leaves((results, is_sound))
        ]
        trace.memory.materialise([array.storage for array in stored])
    if not holds(is_sound):
        computed = (trace.memory.compute(library, Output(x.term)).value for x in numbers)
        untraced(_raise_first, plain, *map(library.to_numpy, computed))
    return results


@dataclass(frozen=True)
class _Of:
    """Stands for one of the arrays that go with some failures."""

    position: int


def _checked_lazily(failures: Any, result: Any, *arrays: Any) -> Any:
    check = functools.partial(_checked_block, failures)
    return result.map_blocks(check, *arrays, dtype=result.dtype, meta=result._meta)


def _checked_block(failures: Any, result: Array, *arrays: Array) -> Array:
    _raise_first(failures, *map(np.asarray, arrays), within=" of its block")
    return result


def _raise_first(failures: Any, *arrays: Array, within: str = "") -> None:
    reached = np.stack([arrays[failure.where.position] for failure in failures], axis=-1)
    if not reached.any():
        return
    *index, which = map(int, np.unravel_index(np.argmax(reached), reached.shape))

    def made(value: Any) -> Any:
        if type(value) is values.Deferred:
            return value.function(*map(made, value.args))
        if type(value) is tuple:
            return tuple(map(made, value))
        if type(value) is dict:
            return {key: made(item) for key, item in value.items()}
        return arrays[value.position].item(*index) if type(value) is _Of else value

    raised = made(failures[which].error)
    error = raised() if isinstance(raised, type) else raised
    element = f"the element at index {tuple(index)}{within}" if index else "these arguments"
    error.add_note(f"Raised for {element}, at\n{failures[which].place}")
    raise error
