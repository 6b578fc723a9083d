"""The error for a function of numbers that cannot be compiled."""

from __future__ import annotations

import linecache
from types import CodeType


class Refusal(Exception):
    """What a body may not do, and what to write instead. `place` is set on the way out."""

    def __init__(self, problem: str, advice: str = "", place: str = "") -> None:
        self.problem, self.advice, self.place = problem, advice, place

    def __str__(self) -> str:
        return "\n".join(filter(None, [self.problem, self.place, self.advice]))


def place_of(code: CodeType, line: int) -> str:
    """A line as a traceback shows it."""
    text = linecache.getline(code.co_filename, line).strip()
    return f'  File "{code.co_filename}", line {line}, in {code.co_name}\n    {text}'.rstrip()
