PYTHON ?= python3
BIN := .venv/bin
CLIENTS := .venv/clients
INSTALL := $(BIN)/python -m pip install $(PIP_FLAGS) --constraint constraints.txt --editable
# How many processes run tests. With 0 they run in this one, as -s and a debugger need.
JOBS ?= auto
PYTEST := $(BIN)/pytest --numprocesses $(JOBS) --maxprocesses 4 \
	--dist loadgroup --no-loadscope-reorder

.PHONY: serve test test-all test-clients quick lint

# Flags and a model go in ARGS: make serve ARGS="HuggingFaceTB/SmolLM2-135M-Instruct --port 9000"
serve: .venv/.worker
	$(BIN)/radixq serve $(ARGS)

test: .venv/.dev
	$(PYTEST) -m "not long" $(ARGS)

test-all: .venv/.dev
	$(PYTEST) $(ARGS)

# Other people's clients are installed apart from the server, as their users have them.
test-clients: .venv/.worker .venv/.clients
	PATH="$(abspath $(BIN)):$$PATH" $(CLIENTS)/bin/pytest --confcutdir tests/clients tests/clients $(ARGS)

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
	$(INSTALL) ".[worker,parquet]"
	touch $@

.venv/.dev: pyproject.toml constraints.txt | $(BIN)/python
	$(INSTALL) ".[worker,parquet,postgres,dev]"
	touch $@ .venv/.worker

.venv/.clients: tests/clients/requirements.txt | $(BIN)/python
	$(PYTHON) -m venv $(CLIENTS)
	$(CLIENTS)/bin/python -m pip install $(PIP_FLAGS) --requirement $<
	touch $@
