PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin
# torch goes first and alone: as part of a larger install, pip may choose a CUDA build of 3 GB.
TORCH := $(shell grep '^torch==' constraints.txt)

TOOLS := $(abspath $(VENV))/tools
CONDA := $(shell command -v micromamba || command -v mamba || command -v conda)

.PHONY: demo test lint wheel benchmarks

demo: $(VENV)/.demo
	$(BIN)/feedline bench

test: $(VENV)/.servers
	$(BIN)/pytest --numprocesses=2 --dist=loadfile $(ARGS)

lint: $(VENV)/.dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

# As a user would: outside the checkout, in a clean environment, with no extra.
wheel:
	set -e; folder=$$(mktemp -d); trap 'rm -rf "$$folder"' EXIT; \
	$(PYTHON) -m venv "$$folder/venv"; \
	"$$folder/venv/bin/pip" wheel --quiet --no-deps --wheel-dir "$$folder" .; \
	"$$folder/venv/bin/pip" install --quiet "$$folder"/*.whl; \
	cd "$$folder"; test -f venv/lib/*/site-packages/feedline/py.typed; \
	FEEDLINE_CACHE="$$folder/cache" venv/bin/feedline bench --budget 25 --out results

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
