PYTHON ?= python$(shell cat .python-version)
BIN := .venv/bin
PIP := $(BIN)/python -m pip install --quiet --constraint constraints.txt

.PHONY: demo test docs wheel benchmark

demo: .venv/.installed
	$(BIN)/pdembed demo

test: .venv/.installed-test
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports
	OMP_NUM_THREADS=1 OPENBLAS_NUM_THREADS=1 $(BIN)/pytest -n auto --maxprocesses 4 --dist worksteal

docs: .venv/.installed-test
	$(BIN)/mkdocs build --strict

wheel: .venv/.installed-test
	rm -rf dist
	$(BIN)/python -m build --outdir dist
	$(BIN)/twine check --strict dist/*

benchmark: .venv/.installed-benchmark
	$(BIN)/python -m benchmarks

.venv/.installed: setup.cfg constraints.txt
	$(PYTHON) -m venv .venv
	$(PIP) --editable .
	touch $@

.venv/.installed-test: .venv/.installed
	$(PIP) --editable '.[test]'
	touch $@

.venv/.installed-benchmark: .venv/.installed-test
	$(PIP) --editable '.[benchmark]'
	touch $@
