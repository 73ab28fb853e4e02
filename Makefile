PYTHON ?= python3
VENV ?= .venv
BIN = $(VENV)/bin

.PHONY: demo test test-all lint bench

demo: $(VENV)/.export
	$(BIN)/python examples/demo.py

test: $(VENV)/.test
	$(BIN)/pytest -q -n auto

# With the heavy tests, which need the programs that .ci/run installs.
test-all: $(VENV)/.heavy
	$(BIN)/pytest -q -n auto --dist loadgroup --heavy

lint: $(VENV)/.test $(VENV)/.lint
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

bench: $(VENV)/.bench
	$(BIN)/python -m benchmarks --write $(if $(DATA),--data "$(DATA)")

$(BIN)/python:
	$(PYTHON) -m venv $(VENV)

# Installs the package with the extra of that name.
$(VENV)/.%: pyproject.toml | $(BIN)/python
	$(BIN)/python -m pip install --quiet --editable ".[$*]"
	@touch $@
