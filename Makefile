PYTHON ?= python3
BIN := .venv/bin
INSTALLED := .venv/installed

.PHONY: lab docs test bench bench-combiner bench-auto bench-autogluon

lab: $(INSTALLED)
	PATH="$(CURDIR)/$(BIN):$$PATH" python -m ensemblekit lab . -- $(LAB_ARGS)

docs: $(INSTALLED)-docs
	$(BIN)/python -m docs._site

# tests/test_site.py builds the site, with warnings as errors. Two test processes with their own threads would wait on each other.
test: export OMP_NUM_THREADS = 1
test: export OPENBLAS_NUM_THREADS = 1
test: $(INSTALLED)-test
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports
	$(BIN)/pytest -q -n 2 --dist loadfile tests ensemblekit
	PATH="$(CURDIR)/$(BIN):$$PATH" pytest -q -n 2 --dist loadfile notebooks

# Choose jobs and sizes with, say, make bench BENCH_ARGS="greedy vote --scale 0.1".
bench: .venv-bench/installed
	.venv-bench/bin/python -m benchmarks.peers $(BENCH_ARGS)

# The default combiner's test loss beside AutoGluon's and scikit-learn's.
bench-combiner: .venv-bench/installed
	.venv-bench/bin/python -m benchmarks.default_combiner $(BENCH_ARGS)

.venv-bench/installed: pyproject.toml benchmarks/peers-requirements.txt benchmarks/tables-requirements.txt
	$(PYTHON) -m venv .venv-bench
	.venv-bench/bin/python -m pip install --quiet --editable . --requirement benchmarks/peers-requirements.txt
	touch $@

# From a raw table to predictions, beside AutoGluon's recorded figures. Try BENCH_ARGS="--no-boosters".
bench-auto: .venv-auto/installed
	.venv-auto/bin/python -m benchmarks.whole_job $(BENCH_ARGS)

# Measure those figures again. It takes about 20 minutes, and needs a core to itself.
bench-autogluon: .venv-autogluon/installed
	.venv-autogluon/bin/python -m benchmarks.whole_job --autogluon $(BENCH_ARGS)

.venv-auto/installed: pyproject.toml benchmarks/tables-requirements.txt
	$(PYTHON) -m venv .venv-auto
	.venv-auto/bin/python -m pip install --quiet --editable ".[boosters]" --requirement benchmarks/tables-requirements.txt
	touch $@

.venv-autogluon/installed: benchmarks/autogluon-requirements.txt benchmarks/tables-requirements.txt
	$(PYTHON) -m venv .venv-autogluon
	.venv-autogluon/bin/python -m pip install --quiet --requirement benchmarks/autogluon-requirements.txt
	touch $@

$(BIN)/python:
	@$(PYTHON) -c 'import sys; sys.exit(sys.version_info < (3, 11) and "Python 3.11 or later is needed: make PYTHON=python3.11")'
	$(PYTHON) -m venv .venv

$(INSTALLED): pyproject.toml | $(BIN)/python
	$(BIN)/python -m pip install --quiet --editable ".[boosters]"
	touch $@

$(INSTALLED)-docs: pyproject.toml | $(BIN)/python
	$(BIN)/python -m pip install --quiet --editable ".[docs]"
	touch $@

$(INSTALLED)-test: pyproject.toml | $(BIN)/python
	$(BIN)/python -m pip install --quiet --editable ".[test]"
	touch $@ $(INSTALLED) $(INSTALLED)-docs
