# Each command makes a virtual environment, .venv-NAME, from the extra NAME of pyproject.toml.
# ARGS goes to the program that is run: make test ARGS="-k exp"
PYTHON ?= python3
OLDEST_PYTHON ?= python3.11
NEWEST_PYTHON ?= python3.14
CORE_TESTS = tests/calls tests/digests tests/kernels tests/ops

.PHONY: demo test lint bench sweep test-versions test-gpu bench-gpu

demo: .venv-demo/ready
	.venv-demo/bin/python examples/demo.py

test: .venv-test/ready
	.venv-test/bin/pytest --numprocesses auto --dist worksteal $(ARGS)

lint: .venv-test/ready
	.venv-test/bin/ruff check
	.venv-test/bin/ruff format --check
	.venv-test/bin/mypy
	.venv-test/bin/lint-imports

bench: .venv-bench/ready
	.venv-bench/bin/python -m benchmarks $(ARGS)

sweep: .venv-sweep/ready
	.venv-sweep/bin/python -m tools.sweep $(ARGS)
	.venv-sweep/bin/python -m tools.accuracy.report

# The tests that need no large library, on the oldest and on the newest versions that we declare.
test-versions: .venv-oldest/ready .venv-newest/ready
	.venv-oldest/bin/pytest $(CORE_TESTS) $(ARGS)
	.venv-newest/bin/pytest $(CORE_TESTS) $(ARGS)

.venv-oldest/ready: PYTHON = $(OLDEST_PYTHON)
.venv-oldest/ready: PINS = $(shell sed -n '/^dependencies/{s/.*\[//; s/[],]//g; s/>=/==/g; p;}' pyproject.toml)
.venv-newest/ready: PYTHON = $(NEWEST_PYTHON)
.venv-oldest/ready .venv-newest/ready: EXTRA = test-core

# These two use the Python at hand, since a machine with a GPU may be offline.
test-gpu:
	PYTHONPATH=src $(PYTHON) -m pytest tests/gpu $(ARGS)

bench-gpu:
	PYTHONPATH=src $(PYTHON) -m benchmarks.gpu $(ARGS)

.venv-%/ready: pyproject.toml
	$(PYTHON) -m venv $(@D)
	$(@D)/bin/pip install --quiet --editable ".[$(or $(EXTRA),$*)]" $(PINS)
	touch $@
