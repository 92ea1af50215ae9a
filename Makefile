PYTHON ?= python3
BIN := .venv/bin

.PHONY: install demo test lint model

install: .venv/installed

.venv/installed: pyproject.toml
	$(PYTHON) -m venv .venv
	$(BIN)/python -m pip install --quiet --editable '.[dev]'
	touch $@

demo: install
	$(BIN)/trajlake demo --lake demo

test: install
	$(BIN)/pytest

lint: install
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

# Rebuilds the link model that ships in the package, from simulated networks alone.
model: install
	$(BIN)/trajlake train-links --out lib/trajlake/topology/builtin
