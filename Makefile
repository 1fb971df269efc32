PYTHON ?= python3
BIN := .venv/bin
INSTALL := $(BIN)/python -m pip install --quiet --disable-pip-version-check --no-deps
TEST_WORKERS ?= 2
BENCHMARKS ?= alerts kernels formats replay startup wide_asset scrape scaling kafka latency fleet durability

.PHONY: demo test lint format bench chaos image-test deploy-check generate lock

demo: .venv/runtime
	$(BIN)/sensor-monitor demo

# The kernels are compiled first, so that the workers do not each compile them.
test: .venv/dev
	$(BIN)/python deploy/image/warm.py
	$(BIN)/python -m pytest --numprocesses=$(TEST_WORKERS) --dist=worksteal $(ARGS)

lint: .venv/dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

format: .venv/dev
	$(BIN)/ruff check --fix-only .
	$(BIN)/ruff format .

bench: .venv/bench
	for name in $(BENCHMARKS); do $(BIN)/python -m benchmarks.$$name $(ARGS) || exit; done

chaos: .venv/dev
	$(BIN)/python -m tests.chaos $(ARGS)

image-test:
	deploy/image/test.sh

deploy-check:
	deploy/validate.sh

# The files that are made from code. A test fails while one is out of date.
generate: .venv/dev
	$(BIN)/python -m deploy.grafana.generate
	$(BIN)/python -m docs.generate

# Needs uv. Each lock builds on the one before, so that they agree.
LOCK := uv pip compile --quiet --universal --python-version 3.11 --no-header --no-annotate \
	pyproject.toml --extra process
lock:
	$(LOCK) -o requirements/runtime.txt
	$(LOCK) --group dev -c requirements/runtime.txt -o requirements/dev.txt
	$(LOCK) --group dev --group bench -c requirements/dev.txt -o requirements/bench.txt

$(BIN)/python:
	$(PYTHON) -m venv .venv

.venv/%: requirements/%.txt pyproject.toml | $(BIN)/python
	$(INSTALL) --requirement $<
	$(INSTALL) --editable .
	touch $@
