"""Entry points that Python calls as it would a C extension's, in LLVM IR."""
