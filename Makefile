PYTHON ?= python3
BIN := .venv/bin
INSTALLED := .venv/installed

.PHONY: lab test bench

lab: $(INSTALLED)
	PATH="$(CURDIR)/$(BIN):$$PATH" jupyter lab notebooks/01_tour.ipynb $(LAB_ARGS)

test: $(INSTALLED)-test
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports
	$(BIN)/pytest -q -n 2 --dist loadfile tests ensemblekit
	PATH="$(CURDIR)/$(BIN):$$PATH" pytest notebooks

# Choose jobs and sizes with, say, make bench BENCH_ARGS="greedy vote --scale 0.1".
bench: .venv-bench/installed
	.venv-bench/bin/python -m benchmarks.peers $(BENCH_ARGS)

.venv-bench/installed: pyproject.toml benchmarks/peers-requirements.txt
	$(PYTHON) -m venv .venv-bench
	.venv-bench/bin/python -m pip install --quiet --editable . --requirement benchmarks/peers-requirements.txt
	touch $@

$(BIN)/python:
	@$(PYTHON) -c 'import sys; sys.exit(sys.version_info < (3, 11) and "Python 3.11 or later is needed: make PYTHON=python3.11")'
	$(PYTHON) -m venv .venv

$(INSTALLED): pyproject.toml | $(BIN)/python
	$(BIN)/python -m pip install --quiet --editable ".[boosters]"
	touch $@

$(INSTALLED)-test: pyproject.toml | $(BIN)/python
	$(BIN)/python -m pip install --quiet --editable ".[test]"
	touch $@ $(INSTALLED)
