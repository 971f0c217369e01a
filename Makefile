PYTHON ?= python3
BIN := .venv/bin

.PHONY: run full test lint

run: .venv/installed
	$(BIN)/proofshield run $(ARGS)

full: .venv/installed
	$(BIN)/proofshield run --config preset=full $(ARGS)

# The tests start hundreds of processes, which would each compile the package where Python may write no bytecode.
test: .venv/installed
	$(BIN)/python -m compileall -q src
	$(BIN)/pytest --numprocesses auto --maxprocesses 4 $(ARGS)

lint: .venv/installed
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy

.venv/installed: pyproject.toml constraints.txt
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --constraint constraints.txt --editable '.[dev]'
	touch $@
