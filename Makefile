PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin
NOTEBOOKS = $(wildcard notebooks/*.ipynb notebooks/*/*.ipynb)
BROWSER = tests/builder/browser
# pytest exits with 5 where -k chooses no test.
MAY_MATCH_NONE = $(if $(findstring -k,$(ARGS)),|| test $$? = 5)
PLATFORMS = linux aarch64-unknown-linux-gnu macos x86_64-apple-darwin windows

.PHONY: lab test lint wheels notebooks

lab: $(VENV)/.installed
	$(BIN)/workbench lab notebooks $(if $(filter 0,$(shell id -u)),--allow-root) $(ARGS)

test: $(VENV)/.installed-test
	$(BIN)/pytest -n 2 --dist loadfile --nbval --nbval-current-env tests workbench notebooks \
		--ignore $(BROWSER) $(ARGS) $(MAY_MATCH_NONE)
	$(BIN)/pytest $(BROWSER) $(ARGS) $(MAY_MATCH_NONE)

lint: $(VENV)/.installed-test
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy --strict workbench
	$(BIN)/lint-imports --no-cache

# Checks that no user needs a compiler.
wheels: $(VENV)/.installed-test
	@for python in 3.11 3.12 3.13 3.14; do for platform in $(PLATFORMS); do \
		echo "Wheels for Python $$python on $$platform"; \
		$(BIN)/uv pip compile --quiet --only-binary :all: --extra delta pyproject.toml \
			--python $(BIN)/python --python-version $$python --python-platform $$platform \
			>/dev/null || exit 1; \
	done; done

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
