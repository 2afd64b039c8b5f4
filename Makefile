PYTHON ?= python3
DATA ?= ../shared/data
BIN := .venv/bin

.PHONY: run test versions lint bench

run: .venv/app-installed
	$(BIN)/ood-lens $(ARGS)

test: .venv/dev-installed
	$(BIN)/pytest $(ARGS)

versions: .venv/dev-installed
	$(BIN)/python scripts/test_versions.py -- $(ARGS)

lint: .venv/dev-installed node_modules
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports
	npx eslint assets/components

# DATA is a folder with the data sets of docs/figures.md.
bench: .venv/dev-installed
	$(BIN)/python -m benchmarks.pipeline --data $(DATA)
	$(BIN)/python -m benchmarks.precision --data $(DATA)
	$(BIN)/python -m benchmarks.export --data $(DATA)
	$(BIN)/python -m benchmarks.study --data $(DATA)
	$(BIN)/python -m benchmarks.map
	$(BIN)/python -m benchmarks.flaws --data $(DATA)
	$(BIN)/python -m benchmarks.scorers
	$(BIN)/python -m benchmarks.scale
	$(BIN)/python -m benchmarks.commands
	$(BIN)/python -m benchmarks.app
	$(BIN)/python -m benchmarks.service --data $(DATA)
	$(BIN)/python -m benchmarks.stress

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
