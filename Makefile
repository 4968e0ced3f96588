PYTHON ?= python3
IMAGE_PYTHON ?= python3.12
VENV ?= .venv
BIN := $(VENV)/bin
PARITY_BIN := .venv-parity/bin
TWO_WORKERS := -n 2 --dist loadfile

.PHONY: install demo test test-all test-wheel test-gpu-compiler rehearsal parity lint pins

install: $(VENV)/installed

demo: install
	$(BIN)/factsum run --out runs/demo

test: install
	FACTSUM_QUICK_XLA=1 $(BIN)/pytest -m "not slow" $(TWO_WORKERS)

test-all: install $(VENV)/axe/installed
	FACTSUM_QUICK_XLA=1 $(BIN)/pytest $(TWO_WORKERS) $(TESTS)

# As a user installs it: from a wheel, with whatever versions pip picks today.
test-wheel:
	PYTHON="$(PYTHON)" bash tests/wheel.sh

# The GPU's plugin lies apart, so that the other tests see a machine without it.
test-gpu-compiler: $(VENV)/gpu-compiler/installed
	JAX_PLATFORMS=cpu PYTHONPATH=$(<D) $(BIN)/pytest -n 2 tests/gpu_compiler $(TESTS)

# A GPU's whole path on the CPU, with nothing but a GPU image's packages and a bundle.
rehearsal: install .venv-image/installed
	$(BIN)/pytest tests/rehearsal $(TESTS)

# With a thread for each core, PyTorch in one worker spins while it waits for the other's core.
parity: .venv-parity/installed
	OMP_NUM_THREADS=1 $(PARITY_BIN)/pytest $(TWO_WORKERS) tests/parity

lint: install
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports --no-cache --no-logo

# Needs uv. One file holds the pins for every supported Python.
pins:
	uv pip compile --quiet pyproject.toml --extra beam --extra wandb --extra dev --universal \
		--python-version 3.11 --no-header --no-annotate --output-file requirements.txt

$(VENV)/gpu-compiler/installed: $(VENV)/installed tests/gpu_compiler/requirements.txt
	version=$$($(BIN)/python -c "import jaxlib; print(jaxlib.__version__)") && \
		$(BIN)/python -m pip install --quiet --no-deps --upgrade --target $(@D) -r $(lastword $^) \
		jax-cuda13-plugin==$$version jax-cuda13-pjrt==$$version
	touch $@

# The pages' tests check them with axe-core, and look for it here. This needs npm.
$(VENV)/axe/installed: $(VENV)/installed
	npm install --silent --no-audit --no-fund --no-update-notifier --ignore-scripts \
		--prefix $(@D) axe-core@4.14.1
	touch $@

.venv-image/installed: tests/rehearsal/requirements.txt
	$(IMAGE_PYTHON) -m venv --clear $(@D)
	$(@D)/bin/python -m pip install --quiet "pip>=26"
	$(@D)/bin/python -m pip install --quiet --no-compile --no-deps -r $<
	touch $@

.venv-parity/installed: tests/parity/requirements.txt

# The pip that comes with Python 3.11 takes twice as long as a recent one. Any pip would compile on
# one core, and every package's tests too. A file that fails to compile is no error.
$(VENV)/installed .venv-parity/installed: pyproject.toml requirements.txt
	$(PYTHON) -m venv $(@D)
	$(@D)/bin/python -m pip install --quiet "pip>=26"
	$(@D)/bin/python -m pip install --quiet --no-compile $(addprefix -r ,$(filter %.txt,$^)) -e .
	-$(@D)/bin/python -m compileall -qq -j 0 -x '/tests/' $(@D)/lib
	touch $@
