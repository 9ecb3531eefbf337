PYTHON ?= python3
BIN := .venv/bin

.PHONY: run test lint install

run: install  ## Train on the sample field, map it and write its prescription.
	$(BIN)/kedro run

test: lint
	$(BIN)/pytest

lint: install
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

install: .venv/installed

# PySODMetrics is a reference for tests. It comes without its requirements, which would hold NumPy and OpenCV back.
.venv/installed: pyproject.toml constraints.txt
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet --constraint constraints.txt --editable '.[dev,viz]'
	$(BIN)/pip install --quiet --constraint constraints.txt --no-deps pysodmetrics
	touch $@
