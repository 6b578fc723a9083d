"""Letting Ctrl-C stop a loop that may never end. The pool defines the function that is called."""

from __future__ import annotations

from lanewise.codegen.builder import Function

POLL = "lanewise_should_stop"
"""`i32 (i32 handles_signals)`. Without that, it only tells whether the call has been stopped."""

_INSTRUCTIONS_PER_POLL = 2**24
"""A few milliseconds."""


def poll(function: Function, instructions: int) -> None:
    """Emit this in each trip. All of a function's loops count down one budget together."""
    budget, has_polled = function.counter("budget"), function.counter("has polled")
    budget.value -= instructions
    with function.when(budget.value < 0, unlikely=True):
        must_stop = function.call("i32", POLL, has_polled.value.cast("trunc", "i32"))
        with function.when(must_stop.differs(0)):
            function.return_()
        budget.value, has_polled.value = _INSTRUCTIONS_PER_POLL, 1
