PYTHON ?= python3
BIN := .venv/bin

# Many tests wait for a kernel or a server, so three workers suit two cores. They start perfkit hundreds of times.
PYTEST := $(BIN)/python -m compileall -q perfkit && $(BIN)/pytest --numprocesses 3 --dist worksteal

.PHONY: demo test test-all lab lint

demo: .venv/installed
	$(BIN)/perfkit demo

test: .venv/installed-dev
	$(PYTEST) -m 'not slow'

test-all: .venv/installed-dev
	$(PYTEST)

# Containers often have no user but root.
lab: .venv/installed
	$(BIN)/jupyter lab --allow-root --ServerApp.root_dir=. --LabApp.default_url=/lab/tree/notebooks/regression.ipynb

lint: .venv/installed-dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy

$(BIN)/python:
	$(PYTHON) -m venv .venv

.venv/installed: pyproject.toml | $(BIN)/python
	$(BIN)/pip install --quiet --editable .
	touch $@

.venv/installed-dev: pyproject.toml | $(BIN)/python
	$(BIN)/pip install --quiet --editable '.[dev]'
	touch $@ .venv/installed
