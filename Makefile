PYTHON ?= python3
BIN := .venv/bin

.PHONY: run test lint

run: .venv/app-installed
	$(BIN)/ood-lens $(ARGS)

test: .venv/dev-installed
	$(BIN)/pytest $(ARGS)

lint: .venv/dev-installed node_modules
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports
	npx eslint assets/components

$(BIN)/python:
	$(PYTHON) -m venv .venv

.venv/app-installed: pyproject.toml requirements.txt | $(BIN)/python
	$(BIN)/pip install -e .
	touch $@

.venv/dev-installed: pyproject.toml requirements.txt | $(BIN)/python
	$(BIN)/pip install -e ".[dev]"
	touch $@ .venv/app-installed

node_modules: package.json
	npm install --no-package-lock --no-audit --no-fund
	touch $@
