PYTHON ?= python3
BIN := .venv/bin

.PHONY: quickstart test test-slurm check install

quickstart: install
	$(BIN)/gramsweep run quickstart

test: install
	$(BIN)/pytest -q -rs

test-slurm: install
	bash .ci/with-slurm $(BIN)/pytest -q -rs tests/test_slurm.py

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
