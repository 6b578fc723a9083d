import pytest

from lanewise.calls import kernel as kernel_module


@pytest.fixture
def traces(monkeypatch):
    """A list that gets an item each time that a function is traced."""
    made, trace_call = [], kernel_module.trace_call
    monkeypatch.setattr(kernel_module, "trace_call", lambda *a: made.append(1) or trace_call(*a))
    return made
