PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin

.PHONY: demo test test-long lint calibrate bench clean

demo: $(VENV)/.has-pgm
	$(BIN)/pgm demo

test: $(VENV)/.has-test
	$(BIN)/python -m pytest -n 2 -m "not long" $(ARGS)

test-long: $(VENV)/.has-test
	$(BIN)/python -m pytest -n 2 -m long $(ARGS)

lint: $(VENV)/.has-lint
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy

calibrate: $(VENV)/.has-test
	$(BIN)/python -m tests.calibration --jobs 2 $(ARGS)

# The peers pin versions of their own, so they get a separate environment.
bench: $(VENV)-bench/.has-bench
	$(VENV)-bench/bin/python -m benchmarks $(ARGS)

clean:
	rm -rf .venv* .cache build dist *.egg-info pgm-demo

define install
	@$(PYTHON) -c 'import sys; sys.exit(sys.version_info < (3, 11) and "pgm needs Python 3.11 or later: make PYTHON=...")'
	test -x $(@D)/bin/python || $(PYTHON) -m venv $(@D)
	$(@D)/bin/python -m pip install --quiet --editable '.$(if $(filter pgm,$*),,[$*])'
	touch $@
endef

$(VENV)/.has-%: pyproject.toml
	$(install)

$(VENV)-bench/.has-%: pyproject.toml
	$(install)
