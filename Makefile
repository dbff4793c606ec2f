# Needs only Python 3.11 or later. Everything is installed into .venv, at the locked versions.
PYTHON ?= python3
BIN := .venv/bin
INSTALL := $(BIN)/python -m pip install --quiet --disable-pip-version-check

.PHONY: demo test lint lock kills

demo: .venv/.product
	@$(BIN)/bethink demo

test: .venv/.development
	$(BIN)/python -m compileall -q src  # for the many processes that the tests start
	$(BIN)/pytest -n auto --maxprocesses 4

kills: .venv/.development
	$(BIN)/python -m benchmarks.kills

lint: .venv/.development
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

lock: | $(BIN)/python
	$(INSTALL) uv
	$(BIN)/uv pip compile pyproject.toml --quiet --universal --python-version 3.11 --all-extras \
		--group dev --no-annotate --custom-compile-command "make lock" -o requirements.lock

.venv/.product: pyproject.toml requirements.lock | $(BIN)/python
	$(INSTALL) --constraint requirements.lock --editable .
	@touch $@

.venv/.development: .venv/.product
	$(INSTALL) --requirement requirements.lock
	@touch $@

$(BIN)/python:
	@$(PYTHON) -c 'import sys; sys.version_info >= (3, 11) or sys.exit("bethink needs Python 3.11 or later. Try: make PYTHON=python3.12")'
	$(PYTHON) -m venv .venv
