PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin
# torch goes first and alone: as part of a larger install, pip may choose a CUDA build of 3 GB.
TORCH := $(shell grep '^torch==' constraints.txt)

.PHONY: demo test lint benchmarks

demo: $(VENV)/.demo
	$(BIN)/feedline bench

test: $(VENV)/.dev
	$(BIN)/pytest $(ARGS)

lint: $(VENV)/.dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

benchmarks: $(VENV)/.dev
	$(BIN)/python -m benchmarks $(ROWS)

$(VENV)/.demo: pyproject.toml constraints.txt
	$(PYTHON) -m venv $(VENV)
	$(BIN)/pip install --quiet $(TORCH)
	$(BIN)/pip install --quiet -c constraints.txt -e .
	touch $@

$(VENV)/.dev: $(VENV)/.demo
	$(BIN)/pip install --quiet -c constraints.txt -e '.[dev]'
	touch $@
