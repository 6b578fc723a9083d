"""Tracing: running a Python function on stand-ins, and recording what it reads and computes."""
