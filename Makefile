PYTHON ?= python3
BIN := .venv/bin

.PHONY: quickstart test check install

quickstart: install
	$(BIN)/gramsweep run quickstart

test: install
	$(BIN)/pytest -q -rs

check: install
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(BIN)/mypy
	$(BIN)/lint-imports

install: .venv/installed

.venv/installed: pyproject.toml
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet --editable '.[dev]'
	touch $@
