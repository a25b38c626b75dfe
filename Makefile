PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin

.PHONY: run test test-slow lint lab install

# make run STUDY=study.toml runs your own study in place of the built-in example.
# The example installs only what it needs. A whole install, once there, is kept whole and up to date.
run: $(VENV)/.installed$(if $(STUDY)$(wildcard $(VENV)/.installed),,-for-example)
	$(BIN)/kbench run $(STUDY)

test: $(VENV)/.installed
	$(BIN)/pytest --nbmake -n auto --maxprocesses 4 --dist worksteal

test-slow: $(VENV)/.installed
	$(BIN)/pytest -m slow -n auto --maxprocesses 4 --dist worksteal

lint: $(VENV)/.installed
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

lab: $(VENV)/.installed
	$(BIN)/kbench lab

install: $(VENV)/.installed

$(VENV)/.installed: INSTALL = -m pip install --quiet --constraint constraints.txt --editable '.[test]'
$(VENV)/.installed-for-example: INSTALL = scripts/install_example.py
$(VENV)/.installed $(VENV)/.installed-for-example: pyproject.toml constraints.txt
	@$(PYTHON) -c 'import sys; sys.exit(sys.version_info < (3, 11) and "kbench needs Python 3.11 or later. Name one: make PYTHON=python3.12")'
	test -x $(BIN)/python || $(PYTHON) -m venv $(VENV)
	$(BIN)/python $(INSTALL)
	$(BIN)/python -m compileall -q kbench
	touch $@

include serve.mk
