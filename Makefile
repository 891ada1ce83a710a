PYTHON ?= python3
BIN := .venv/bin
PIP := $(BIN)/pip install --quiet --disable-pip-version-check --constraint constraints.txt
KERNEL ?= tree-hash
SECONDS ?= 60

.PHONY: run test fuzz lint

run: .venv/base.stamp
	$(BIN)/tickpack vliw run $(KERNEL)

test: .venv/dev.stamp
	$(BIN)/pytest --quiet --numprocesses 2

fuzz: .venv/base.stamp
	$(BIN)/python tests/fuzz.py --time $(SECONDS)

lint: .venv/dev.stamp
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

$(BIN)/pip:
	$(PYTHON) -m venv .venv

.venv/base.stamp: pyproject.toml constraints.txt | $(BIN)/pip
	$(PIP) --editable .
	touch $@

.venv/dev.stamp: pyproject.toml constraints.txt | $(BIN)/pip
	$(PIP) torch==2.13.0
	$(PIP) --editable '.[all,dev]'
	touch $@ .venv/base.stamp
