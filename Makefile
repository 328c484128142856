PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin
# torch goes first and alone: as part of a larger install, pip may choose a CUDA build of 3 GB.
TORCH := $(shell grep '^torch==' constraints.txt)

TOOLS := $(abspath $(VENV))/tools
CONDA := $(shell command -v micromamba || command -v mamba || command -v conda)

.PHONY: demo test bounds lint wheel minimums benchmarks gpu

demo: $(VENV)/.demo
	$(BIN)/feedline bench

test: $(VENV)/.servers
	$(BIN)/pytest --numprocesses=2 --dist=loadfile $(ARGS)

# The kernels' tests again, with every access that Numba can check checked.
bounds: $(VENV)/.dev
	NUMBA_BOUNDSCHECK=1 $(BIN)/pytest --numprocesses=2 --dist=loadfile tests/jit \
	    tests/formats/test_csv_parsing.py tests/formats/test_parquet_pages.py \
	    tests/formats/test_recordio.py tests/formats/test_tfrecord.py tests/formats/test_zarr.py \
	    tests/loader/test_row_shuffle.py tests/stores/test_local_kernel.py \
	    tests/vision/test_kernel.py tests/vision/test_png.py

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

# The tests that need no extra, with each core dependency at the lowest version that is declared.
minimums: $(VENV)/.servers
	set -e; folder=$$(mktemp -d); trap 'rm -rf "$$folder"' EXIT; \
	sed -n '/^dependencies/,/^]/s/.*"\(.*\)>=\(.*\)".*/\1==\2/p' pyproject.toml >"$$folder/pins"; \
	$(PYTHON) -m venv "$$folder/venv"; \
	"$$folder/venv/bin/pip" install --quiet --only-binary :all: -r "$$folder/pins" . \
	    hypothesis minio pytest pytest-timeout $(if $(CONDA),,'moto[server]'); \
	PATH="$(TOOLS)/bin:$$PATH" "$$folder/venv/bin/pytest" -q \
	    -k 'not s3dlio and not s3torchconnector and not public and not other_writers_make' \
	    tests/faults/test_object_stores.py tests/jit tests/api/test_write.py \
	    tests/formats/test_arrow.py tests/formats/test_csv_parsing.py tests/formats/test_hdf5.py \
	    tests/formats/test_parquet_pages.py tests/formats/test_zarr.py \
	    tests/loader/test_row_shuffle.py tests/vision/test_kernel.py tests/cli/test_report.py

benchmarks: $(VENV)/.servers
	$(BIN)/pip install --quiet -c constraints.txt duckdb tensorstore zarrs
	$(BIN)/python -m benchmarks $(ROWS)

# SMALL=1 is a short trial on the CPU.
gpu: $(VENV)/.dev
	$(BIN)/python -m benchmarks.gpu $(if $(SMALL),--small)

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
