BIN := .venv/bin
INSTALL := $(BIN)/python -m pip install -qq --disable-pip-version-check --constraint constraints.txt

# Prints its own path if the interpreter has the version in .python-version.
PYTHON_VERSION := $(shell cat .python-version)
PRINT_IF_SUPPORTED := -c 'import sys; "%d.%d" % sys.version_info[:2] == "$(PYTHON_VERSION)" and print(sys.executable)'
PYTHON_CANDIDATES = $(PYTHON) $(addsuffix /python$(PYTHON_VERSION),$(subst :, ,$(PATH))) python3 \
	$(wildcard $(or $(PYENV_ROOT),$(HOME)/.pyenv)/versions/$(PYTHON_VERSION)*/bin/python) \
	$(shell uv python find --system $(PYTHON_VERSION) 2> /dev/null)
SUPPORTED_PYTHON = $(shell for python in $(PYTHON_CANDIDATES); do $$python $(PRINT_IF_SUPPORTED) 2> /dev/null | grep . && break; done)
MISSING_PYTHON := Install Python $(PYTHON_VERSION), for example with `uv python install $(PYTHON_VERSION)`, or set PYTHON to its path

# A .venv that is missing or belongs to another Python is created anew.
ifeq ($(shell $(BIN)/python $(PRINT_IF_SUPPORTED) 2> /dev/null),)
PARALLEL := --numprocesses auto --maxprocesses 4 --dist loadfile

.PHONY: .venv/pyvenv.cfg
endif

PARALLEL := --numprocesses auto --maxprocesses 4 --dist loadfile

.PHONY: setup demo test test-slow test-bounds lint docs bench clean

setup: .venv/ready

.venv/pyvenv.cfg:
	@"$(or $(SUPPORTED_PYTHON),$(error $(MISSING_PYTHON)))" -m venv --clear .venv

.venv/ready: .venv/pyvenv.cfg pyproject.toml constraints.txt
	@echo "Setting up .venv. This takes a few minutes, once." >&2
	@$(INSTALL) --editable '.[geo,test]'
	@touch $@

.venv/ready-for-development: .venv/ready
	@$(INSTALL) --editable '.[dev,cluster]'
	@touch $@

demo: setup
	@$(BIN)/mapfold airflow dags test positional_index --conf '{"input": "samples/positional_index.txt"}' >&2
	@$(BIN)/mapfold export positional_index --format hadoop

test: setup
	$(BIN)/pytest $(PARALLEL)

# Needs the programs that .ci/run installs.
test-slow: .venv/ready-for-development
	$(BIN)/pytest tests/slow

# The kernels index raw memory. This compiles them again, checking every index.
test-bounds: setup
	NUMBA_BOUNDSCHECK=1 NUMBA_CACHE_DIR=$(CURDIR)/.venv/checked-kernels $(BIN)/pytest $(PARALLEL)

lint: .venv/ready-for-development
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy

docs: .venv/ready-for-development
	$(BIN)/python docs/write_parameters.py > docs/parameters.md
	$(BIN)/python docs/write_stub.py > tasks/mapfold/typed_run.pyi
	$(BIN)/ruff format --quiet tasks/mapfold/typed_run.pyi

bench: setup
	$(BIN)/python benchmarks/compare.py $(ARGS)

clean:
	find tasks -name __pycache__ -prune -exec rm -r {} +
	rm -rf .venv/checked-kernels
