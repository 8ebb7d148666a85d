PYTHON ?= python$(shell cat .python-version)
NEWEST_ENV ?= .venv-newest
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

# The newest releases, without constraints.txt.
# To use an existing environment, such as one from conda: make test-newest NEWEST_ENV=$CONDA_PREFIX
test-newest:
	test -x "$(NEWEST_ENV)/bin/python" || $(PYTHON) -m venv "$(NEWEST_ENV)"
	"$(NEWEST_ENV)/bin/python" -m pip install -q --upgrade --upgrade-strategy eager -e '.[test]'
	"$(NEWEST_ENV)/bin/python" -m pytest

.venv/pyvenv.cfg: .python-version
	$(PYTHON) -m venv --clear .venv

.venv/ready: .venv/pyvenv.cfg pyproject.toml constraints.txt
	$(BIN)/python -m pip install -q -c constraints.txt -e '.[dev,doc]'
	touch $@
