"""Compiling, planning and launching programs. Nothing here knows an operation."""
