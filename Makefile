# Set-up and short names. `make ARGS=--dry-run` passes options on to `fairteach run`.
PYTHON ?= python3
UV := .uv/bin/uv
BIN := .venv/bin
READY := .venv/.ready

.PHONY: all quick paper publish test lint benchmarks install
.DELETE_ON_ERROR:

all: $(READY)
	$(BIN)/fairteach run $(ARGS)

quick paper: $(READY)
	$(BIN)/fairteach run --preset $@ $(ARGS)

publish: $(READY)
	$(BIN)/fairteach run
	$(BIN)/python scripts/publish.py

test: $(READY)
	$(BIN)/pytest --numprocesses 2 --dist loadgroup $(ARGS)

lint: $(READY)
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/snakefmt --check Snakefile workflow

benchmarks: $(READY)
	$(BIN)/fairteach run --preset default data/adult/0/counterfactuals.parquet
	$(BIN)/python benchmarks/engines.py

install: $(READY)

$(READY): pyproject.toml uv.lock | $(UV)
	UV_PROJECT_ENVIRONMENT=.venv $(UV) sync --locked --python "$$($(PYTHON) -c 'import sys; print(sys.executable)')"
	touch $@

$(UV):
	$(PYTHON) -m venv .uv
	.uv/bin/pip install --quiet "uv>=0.9"
