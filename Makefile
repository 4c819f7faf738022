PYTHON ?= python3
BIN := .venv/bin

# Each test keeps a core busy, so set JOBS no higher than the number of cores.
JOBS ?= 2
PYTEST := $(BIN)/pytest --numprocesses $(JOBS) --dist worksteal --durations 10

# The tests start torch dozens of times, and without bytecode each start takes several times as long.
unexport PYTHONDONTWRITEBYTECODE

.PHONY: demo test test-slow test-all lab lint

demo: .venv/installed
	$(BIN)/perfkit demo

test: .venv/installed-dev
	$(PYTEST) -m 'not slow'

test-slow: .venv/installed-dev
	$(PYTEST) -m slow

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
