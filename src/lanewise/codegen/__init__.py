"""Printing stages as LLVM IR with explicit vectors. Nothing here loads LLVM."""
