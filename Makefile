# Each command makes a virtual environment, .venv-NAME, from the extra NAME of pyproject.toml.
# ARGS goes to the program that is run: make test ARGS="-k exp"
PYTHON ?= python3

.PHONY: demo test lint bench corpus sweep test-platforms test-gpu bench-gpu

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

corpus: .venv-corpus/ready
	.venv-corpus/bin/python -m benchmarks.corpus $(ARGS)

sweep: .venv-sweep/ready
	.venv-sweep/bin/python -m tools.sweep $(ARGS)
	.venv-sweep/bin/python -m tools.accuracy.report

# Windows, AArch64, free-threaded, oldest and newest, and a mock GPU. See docs/platforms.md.
test-platforms:
	$(PYTHON) -m tools.platforms $(ARGS)

# These two use the Python at hand, since a machine with a GPU may be offline.
test-gpu:
	PYTHONPATH=src $(PYTHON) -m pytest tests/gpu $(ARGS)

bench-gpu:
	PYTHONPATH=src $(PYTHON) -m benchmarks.gpu $(ARGS)

.venv-%/ready: pyproject.toml
	$(PYTHON) -m venv $(@D)
	$(@D)/bin/pip install --quiet --editable ".[$*]"
	touch $@
