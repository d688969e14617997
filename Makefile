PYTHON ?= python3
BIN := .venv/bin

.PHONY: study test setup notebooks

study: setup
	$(BIN)/bsnn run

# The notebooks are checked on an empty cache, so that every number is computed again.
test: setup
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/pytest
	rm -rf notebooks/results
	$(BIN)/pytest --nbval notebooks

setup: .venv/installed

.venv/installed: requirements.txt pyproject.toml
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet --constraint requirements.txt --editable ".[test,bench]"
	touch $@

# Store fresh quick-profile outputs in the notebooks.
notebooks: setup
	$(BIN)/jupyter nbconvert --execute --inplace --ExecutePreprocessor.record_timing=False notebooks/*.ipynb
