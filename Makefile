PYTHON ?= python3
BIN := .venv/bin

# Each test keeps a core busy, so set JOBS no higher than the number of cores.
JOBS ?= 2
PYTEST := $(BIN)/pytest --numprocesses $(JOBS) --dist worksteal --durations 10

# The tests start torch dozens of times, and without bytecode each start takes several times as long.
unexport PYTHONDONTWRITEBYTECODE

.PHONY: demo test test-slow test-all lab notebooks lint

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

# Reports run the package's notebooks. After you edit those in notebooks/, this makes them the package's.
notebooks: .venv/installed
	$(BIN)/jupyter nbconvert --clear-output notebooks/*.ipynb
	cp notebooks/*.ipynb perfkit/reporting/template/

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
