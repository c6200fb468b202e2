PYTHON ?= python$(shell cat .python-version)
BIN := .venv/bin

.PHONY: demo test test-all test-lowest lint bench

demo: .venv/.installed
	$(BIN)/viewfuse demo --out runs/demo --overwrite

test: .venv/.installed-dev
	$(BIN)/pytest -q -n 2 -m "not slow and not pretrained"

test-all: .venv/.installed-dev
	$(BIN)/pytest -q -n 2

test-lowest: .venv/.installed-dev
	$(BIN)/uv venv -q --allow-existing .venv-lowest
	$(BIN)/uv pip install -q -p .venv-lowest --resolution lowest-direct -e ".[test]"
	.venv-lowest/bin/pytest -q -n 2 -m "not slow and not pretrained"

lint: .venv/.installed-dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy

bench: .venv/.installed-dev
	$(BIN)/pip install -q pyrender && $(BIN)/pip install -q --no-deps "PyOpenGL>=3.1.7"
	$(BIN)/python -m benchmarks

$(BIN)/python:
	$(PYTHON) -m venv .venv

.venv/.installed: pyproject.toml | $(BIN)/python
	$(BIN)/pip install -q -e .
	touch $@

.venv/.installed-dev: pyproject.toml | $(BIN)/python
	$(BIN)/pip install -q -e ".[dev]"
	touch $@ .venv/.installed
