import pytest

from lanewise.trace.tracer import Tracer


@pytest.fixture
def traces(monkeypatch):
    """A list that gets an item each time that a function is traced."""
    made, run = [], Tracer.run
    monkeypatch.setattr(Tracer, "run", lambda *a: made.append(1) or run(*a))
    return made
