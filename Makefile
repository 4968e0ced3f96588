PYTHON ?= python3
BIN := .venv/bin
PARITY_BIN := .venv-parity/bin
# Small models take far longer to compile than to run. The other targets keep XLA's defaults.
QUICK_XLA := --xla_cpu_use_fusion_emitters=false --xla_backend_optimization_level=0

.PHONY: install demo test test-all parity lint pins

install: .venv/installed

demo: install
	$(BIN)/factsum run --out runs/demo

test: install
	XLA_FLAGS="$(QUICK_XLA)" $(BIN)/pytest -m "not slow" -n 2 --dist loadfile

test-all: install
	$(BIN)/pytest $(TESTS)

parity: .venv-parity/installed
	$(PARITY_BIN)/pytest tests/parity

lint: install
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports --no-cache --no-logo

# Needs uv. One file holds the pins for every supported Python.
pins:
	uv pip compile --quiet pyproject.toml --extra beam --extra dev --universal --python-version 3.11 \
		--no-header --no-annotate --output-file requirements.txt

.venv-parity/installed: tests/parity/requirements.txt

# The pip that comes with Python 3.11 takes twice as long as a recent one. Any pip would compile on
# one core, and every package's tests too. A file that fails to compile is no error.
.venv/installed .venv-parity/installed: pyproject.toml requirements.txt
	$(PYTHON) -m venv $(@D)
	$(@D)/bin/python -m pip install --quiet "pip>=26"
	$(@D)/bin/python -m pip install --quiet --no-compile $(addprefix -r ,$(filter %.txt,$^)) -e .
	-$(@D)/bin/python -m compileall -qq -j 0 -x '/tests/' $(@D)/lib
	touch $@
