PYTHON ?= python3
NEWEST_PYTHON ?= python3.13
BIN := .venv/bin

.PHONY: demo test lint docs tutorials dist test-newest

demo: .venv/ready
	$(BIN)/python tutorials/demo.py

test: .venv/ready
	$(BIN)/python -m pytest

lint: .venv/ready
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

docs: .venv/ready
	$(BIN)/sphinx-build -W --keep-going -q docs docs/_build/html

tutorials: .venv/ready
	$(BIN)/python tutorials/run.py

dist: .venv/ready
	$(BIN)/python -m build

test-newest:
	test -x .venv-newest/bin/python || $(NEWEST_PYTHON) -m venv .venv-newest
	.venv-newest/bin/python -m pip install -q --upgrade -e '.[test]' anndata scanpy pandas
	.venv-newest/bin/python -m pytest

.venv/ready: pyproject.toml constraints.txt
	test -x $(BIN)/python || $(PYTHON) -m venv .venv
	$(BIN)/python -m pip install -q -c constraints.txt -e '.[dev,doc]'
	touch $@
