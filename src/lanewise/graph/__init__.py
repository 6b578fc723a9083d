"""Whole-array expressions: their terms, types and shapes. Nothing here knows an operation."""
