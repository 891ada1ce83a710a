PYTHON ?= python3
BIN := .venv/bin
PIP := $(BIN)/pip install --quiet --disable-pip-version-check --constraint constraints.txt
KERNEL ?= tree-hash
SECONDS ?= 60

.PHONY: run test fuzz lint oldest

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

# The lower bounds in pyproject.toml, installed apart and put ahead of the usual releases.
oldest: .venv/oldest.stamp
	PYTHONPATH=$(CURDIR)/.venv/oldest NUMBA_CACHE_DIR=$(CURDIR)/.venv/oldest/numba-cache PYTEST_DISABLE_PLUGIN_AUTOLOAD=1 \
		$(BIN)/pytest --quiet -p xdist.plugin --numprocesses 2 --dist loadfile \
		tests/smoke.py tests/common/test_tables.py tests/llm/engine/test_api.py

$(BIN)/pip:
	$(PYTHON) -m venv .venv

.venv/base.stamp: pyproject.toml constraints.txt | $(BIN)/pip
	$(PIP) --editable .
	touch $@

.venv/dev.stamp: pyproject.toml constraints.txt | $(BIN)/pip
	$(PIP) torch==2.13.0
	$(PIP) --editable '.[all,dev]'
	touch $@ .venv/base.stamp

.venv/oldest.stamp: pyproject.toml | .venv/dev.stamp
	rm -rf .venv/oldest
	$(BIN)/pip install --quiet --disable-pip-version-check --no-compile --no-warn-conflicts --target .venv/oldest \
		$$($(BIN)/python scripts/oldest_requirements.py)
	touch $@
