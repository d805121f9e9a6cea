# Set-up and short names. `make ARGS=--dry-run` passes options on to `fairteach run`.
PYTHON ?= python3
UV := .uv/bin/uv
BIN := .venv/bin
READY := .venv/.ready

.PHONY: all quick paper publish confirm generated docs dag test test-fast test-long test-external lint benchmarks install
.DELETE_ON_ERROR:

all: $(READY)
	$(BIN)/fairteach run $(ARGS)

quick: $(READY)
	$(BIN)/fairteach run --preset quick $(ARGS)

paper: $(READY)
	$(BIN)/python -m fairteach.cost paper
	$(BIN)/fairteach run --preset paper $(ARGS)

publish: $(READY)
	$(BIN)/fairteach run $(TARGETS)
	$(BIN)/python scripts/publish.py $(TARGETS)

confirm: $(READY)
	$(BIN)/fairteach run frontier --preset confirm
	$(BIN)/python scripts/publish.py confirm

generated: $(READY)
	$(BIN)/python scripts/generate.py

docs: $(READY)
	$(BIN)/mkdocs build --strict

dag: $(READY)
	dot -Tsvg docs/method.dot > docs/method.svg
	$(BIN)/fairteach run adult --rulegraph | dot -Tsvg > docs/dag-tables.svg
	$(BIN)/fairteach run celeba --rulegraph | dot -Tsvg > docs/dag-images.svg

test test-fast test-long test-external: export OMP_NUM_THREADS = 1
test: $(READY)
	$(BIN)/pytest --numprocesses 3 --dist loadgroup -m "not external and not long" $(ARGS)

test-long: $(READY)
	$(BIN)/pytest --numprocesses 3 --dist loadgroup -m long $(ARGS)

test-external: $(READY)
	$(BIN)/pytest --numprocesses 3 -m external $(ARGS)

test-fast: $(READY)
	$(BIN)/pytest --numprocesses 2 -m "not slow" $(ARGS)

lint: $(READY)
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports --no-cache
	$(BIN)/snakefmt --check Snakefile workflow

benchmarks: $(READY)
	$(BIN)/fairteach run --preset default data/adult/0/counterfactuals/known.parquet private/egt/adult/parts/0/train.parquet
	$(BIN)/python benchmarks/engines.py
	$(BIN)/python benchmarks/fitting.py
	$(BIN)/python benchmarks/small_groups.py
	$(BIN)/python benchmarks/verdicts.py
	$(BIN)/python benchmarks/latency.py
	$(BIN)/python benchmarks/flips.py
	$(BIN)/python benchmarks/images.py
	$(BIN)/python benchmarks/audits.py
	$(BIN)/python benchmarks/selection.py
	$(BIN)/python benchmarks/labels.py

install: $(READY)

$(READY): pyproject.toml uv.lock | $(UV)
	UV_PROJECT_ENVIRONMENT=.venv $(UV) sync --locked --all-extras --python "$$($(PYTHON) -c 'import sys; print(sys.executable)')"
	$(BIN)/python -m compileall -q src # or each job would, where Python may not write bytecode
	touch $@

$(UV):
	$(PYTHON) -m venv .uv
	.uv/bin/pip install --quiet "uv>=0.9"
