"""One module per suite, found by name. `benchmarks.case` says what each defines."""
