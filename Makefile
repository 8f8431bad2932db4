# Each target makes the virtual environment that it needs, so a fresh clone needs only Python.
PYTHON ?= python3
DEV := .venv
DEMO := .venv-demo

.PHONY: test lint format demo bench clean

test: $(DEV)/installed
	$(DEV)/bin/python -m pytest $(ARGS)

lint: $(DEV)/installed
	$(DEV)/bin/ruff check .
	$(DEV)/bin/ruff format --check .
	$(DEV)/bin/mypy
	$(DEV)/bin/lint-imports

format: $(DEV)/installed
	$(DEV)/bin/ruff check --fix-only .
	$(DEV)/bin/ruff format .

demo: $(DEMO)/installed
	$(DEMO)/bin/sampan run examples/digits.py $(ARGS)

bench: $(DEMO)/installed
	$(DEMO)/bin/python benchmarks/run.py $(ARGS)

clean:
	rm -rf .venv .venv-* build dist

$(DEV)/installed: EXTRA := dev
$(DEMO)/installed: EXTRA := example
%/installed: pyproject.toml
	@$(PYTHON) -c 'import sys; sys.version_info >= (3, 11) or sys.exit("Sampan needs Python 3.11 or later; name one with make PYTHON=...")'
	$(PYTHON) -m venv $*
	$*/bin/python -m pip install --quiet --editable '.[$(EXTRA)]'
	touch $@
