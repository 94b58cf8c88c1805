PYTHON ?= python3
BIN := .venv/bin

.PHONY: quickstart test test-drills test-slurm check install

quickstart: install
	$(BIN)/gramsweep run quickstart

test: install
	$(BIN)/pytest -q -rs -n 2 --dist loadfile -m "not drill"

test-drills: install
	$(BIN)/pytest -q -rs -m drill

test-slurm: install
	bash .ci/with-slurm $(BIN)/pytest -q -rs tests/clusters/test_slurm.py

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
