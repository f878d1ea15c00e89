# Each target makes its own set-up in .venv. Choose the interpreter with PYTHON=python3.13.
PYTHON ?= python3
BIN := $(CURDIR)/.venv/bin
ASV := cd asv_bench && $(BIN)/asv
BENCH ?= .
BASE ?= main
HEAD ?= HEAD
# Tests of the compiled code itself; the others check the interface around it.
KERNEL_TESTS := $(filter-out tests/contract/ tests/protocol/ tests/runtime/ tests/project/ tests/dask/, \
	$(wildcard tests/*/))

.PHONY: demo test test-checked lint docs bench bench-compare bench-history performance sweep

demo: .venv/.fastml
	$(BIN)/python examples/demo.py

# scikit-learn's OpenMP threads would spin on the cores that the other test processes need.
test test-checked: export OMP_WAIT_POLICY = passive

test: .venv/.test
	$(BIN)/pytest -n auto --dist worksteal

# With bounds checks, and for Numba's "generic" CPU, which has no AVX.
test-checked: .venv/.test
	NUMBA_BOUNDSCHECK=1 NUMBA_CPU_NAME=generic $(BIN)/pytest -n auto --dist worksteal $(KERNEL_TESTS)

lint: .venv/.dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy

docs: .venv/.dev
	$(BIN)/mkdocs build --strict

bench: .venv/.bench
	$(ASV) run --python=same --show-stderr --bench '$(BENCH)'

# Fails if fastml is over 25% slower or larger at HEAD than at BASE. Peers are left out.
bench-compare: .venv/.bench
	$(ASV) continuous --factor 1.25 --split --show-stderr \
		--bench "^(?=.*($(BENCH)))(?=.*(time|peakmem)_call.*'fastml')" $(BASE) $(HEAD)

# A commit that lacks a benchmarked feature leaves a gap in its graph, which is no failure.
bench-history: .venv/.bench
	-$(ASV) run --skip-existing --steps 10 --bench "^(?=.*($(BENCH)))(?=.*'fastml')" ALL
	$(ASV) publish

performance: .venv/.bench
	$(BIN)/python -m asv_bench.performance

sweep: .venv/.test
	$(BIN)/python -m asv_bench.sweep

.venv/bin/python:
	$(PYTHON) -m venv .venv

# Each stamp stands for an install; the wider ones touch those that they include.
BUILD := pyproject.toml setup.py $(wildcard fastml/_ext/*.pyx fastml/_ext/*.pxd) | .venv/bin/python
INSTALL := $(BIN)/python -m pip install --quiet --editable

.venv/.fastml: $(BUILD)
	$(INSTALL) .
	touch $@

.venv/.test: $(BUILD)
	$(INSTALL) '.[test]'
	touch $@ .venv/.fastml

.venv/.dev: $(BUILD)
	$(INSTALL) '.[test,dev]'
	touch $@ .venv/.fastml .venv/.test

.venv/.bench: $(BUILD)
	$(INSTALL) '.[bench]'
	$(ASV) machine --yes
	touch $@ .venv/.fastml
