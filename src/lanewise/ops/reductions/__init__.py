"""Reductions, scans and log-space arithmetic."""

__all__: list[str] = []
