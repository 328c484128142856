PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin
# torch goes first and alone: as part of a larger install, pip may choose a CUDA build of 3 GB.
TORCH := $(shell grep '^torch==' constraints.txt)

TOOLS := $(abspath $(VENV))/tools
CONDA := $(shell command -v micromamba || command -v mamba || command -v conda)

.PHONY: demo test lint benchmarks

demo: $(VENV)/.demo
	$(BIN)/feedline bench

test: $(VENV)/.servers
	$(BIN)/pytest $(ARGS)

lint: $(VENV)/.dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

benchmarks: $(VENV)/.servers
	$(BIN)/python -m benchmarks $(ROWS)

$(VENV)/.demo: pyproject.toml constraints.txt
	$(PYTHON) -m venv $(VENV)
	$(BIN)/pip install --quiet $(TORCH)
	$(BIN)/pip install --quiet -c constraints.txt -e .
	touch $@

$(VENV)/.dev: $(VENV)/.demo
	$(BIN)/pip install --quiet -c constraints.txt -e '.[dev]'
	touch $@

# The tests start these on loopback.
$(VENV)/.servers: $(VENV)/.dev
	rm -rf $(TOOLS)
ifneq ($(CONDA),)
	$(CONDA) create --yes --quiet --prefix $(TOOLS) --override-channels -c conda-forge minio-server
else
	@echo "There is no micromamba, mamba or conda to install MinIO, so moto stands in for S3."
	$(BIN)/pip install --quiet -c constraints.txt 'moto[server]'
endif
	if command -v npm >/dev/null; then npm install --silent --prefix $(TOOLS) azurite@3.35.0; fi
	touch $@
