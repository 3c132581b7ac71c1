PYTHON ?= python$(shell cat .python-version)
BIN := .venv/bin

.PHONY: demo test test-all lint bench

demo: .venv/.installed
	$(BIN)/rayrag run demo --out runs/demo

test: .venv/.installed
	$(BIN)/pytest --numprocesses 2 --dist loadfile --durations 15 -m "not long"

test-all: .venv/.installed
	$(BIN)/pytest --numprocesses 2 --dist loadfile

lint: .venv/.installed
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(BIN)/mypy
	$(BIN)/lint-imports

bench: .venv/.installed
	for case in study stages overhead projection scaling dense commands; do $(BIN)/python -m benchmarks.$$case || exit; done

.venv/.installed: pyproject.toml constraints.txt
	test -x $(BIN)/python || $(PYTHON) -m venv .venv
	$(BIN)/python -m pip install --quiet -c constraints.txt -e '.[dev]'
	touch $@
