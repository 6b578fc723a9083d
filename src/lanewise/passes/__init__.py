"""Transformations between tracing and code generation. They know no operation by heart."""
