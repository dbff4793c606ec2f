# Needs only Python 3.11 or later. Everything is installed into .venv, at the locked versions.
PYTHON ?= python3
BIN := .venv/bin
INSTALL := $(BIN)/python -m pip install --quiet --disable-pip-version-check
# Several dependencies bring a plugin for pytest, which would then compile all their modules again.
PLUGINS := --disable-plugin-autoload -p xdist.plugin -p _hypothesis_pytestplugin
# Of the development packages only what is imported is ever compiled, and so it must be kept.
unexport PYTHONDONTWRITEBYTECODE

.PHONY: demo test lint lock kills bench

# Said at once, and not after the installation.
ifeq ($(filter bench,$(MAKECMDGOALS)):$(DATA),bench:)
$(error Run: make bench DATA=FOLDER. The folder must hold locomo*.json and beam*.json, \
	which are not in this repository. See "Data" in docs/benchmarks.md)
endif

demo: .venv/.product
	@$(BIN)/bethink demo

test: .venv/.development
	$(BIN)/pytest $(PLUGINS) -n auto --maxprocesses 4 --dist loadgroup

kills: .venv/.development
	$(BIN)/python -m benchmarks.kills

bench: .venv/.product
	$(BIN)/python -m benchmarks.peers "$(DATA)"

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
	$(INSTALL) --no-compile --requirement requirements.lock
	@touch $@

$(BIN)/python:
	@$(PYTHON) -c 'import sys; sys.version_info >= (3, 11) or sys.exit("bethink needs Python 3.11 or later. Try: make PYTHON=python3.12")'
	$(PYTHON) -m venv .venv
