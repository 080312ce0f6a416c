PYTHON ?= python3
BIN := .venv/bin
INSTALL := $(BIN)/python -m pip install $(PIP_FLAGS) --constraint constraints.txt --editable
# How many processes run tests. With 0 they run in this one, as -s and a debugger need.
JOBS ?= auto
PYTEST := OMP_NUM_THREADS=1 $(BIN)/pytest --numprocesses $(JOBS) --maxprocesses 4 \
	--dist loadgroup --no-loadscope-reorder

.PHONY: serve test test-all quick lint

# Flags and a model go in ARGS: make serve ARGS="HuggingFaceTB/SmolLM2-135M-Instruct --port 9000"
serve: .venv/.worker
	$(BIN)/radixq serve $(ARGS)

test: .venv/.dev
	$(PYTEST) -m "not long" $(ARGS)

test-all: .venv/.dev
	$(PYTEST) $(ARGS)

quick: .venv/.dev
	$(PYTEST) -m "not slow" $(ARGS)

lint: .venv/.dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

$(BIN)/python:
	$(PYTHON) -m venv .venv

.venv/.worker: pyproject.toml constraints.txt | $(BIN)/python
	$(INSTALL) ".[worker]"
	touch $@

.venv/.dev: pyproject.toml constraints.txt | $(BIN)/python
	$(INSTALL) ".[worker,postgres,dev]"
	touch $@ .venv/.worker
