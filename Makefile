PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin
NOTEBOOKS = $(wildcard notebooks/*.ipynb notebooks/*/*.ipynb)

.PHONY: lab test lint notebooks

lab: $(VENV)/.installed
	$(BIN)/workbench lab notebooks $(if $(filter 0,$(shell id -u)),--allow-root) $(ARGS)

test: $(VENV)/.installed-test
	$(BIN)/pytest --nbval --nbval-current-env tests workbench notebooks $(ARGS)

lint: $(VENV)/.installed-test
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy --strict workbench

# Refreshes the stored outputs that `make test` compares against.
notebooks: $(VENV)/.installed
	$(BIN)/python -m workbench.course.refresh $(NOTEBOOKS)

$(BIN)/pip:
	@$(PYTHON) -c 'import sys; sys.exit(sys.version_info < (3, 11) and \
		"Python 3.11 or later is needed. Name one: make PYTHON=python3.12 $(MAKECMDGOALS)")'
	$(PYTHON) -m venv $(VENV)

$(VENV)/.installed: pyproject.toml | $(BIN)/pip
	$(BIN)/pip install --editable .
	@touch $@

$(VENV)/.installed-test: pyproject.toml | $(BIN)/pip
	$(BIN)/pip install --editable '.[test]'
	@touch $@ $(VENV)/.installed
