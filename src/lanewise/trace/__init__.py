"""Tracing: running a Python function on stand-ins for arrays, to record what it computes."""
