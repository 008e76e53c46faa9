# Each target installs what it needs into .venv, and needs only Python 3.11 or later.
PYTHON ?= python3
VENV ?= .venv

BIN = $(VENV)/bin
INSTALL = $(BIN)/python -m pip install --quiet --disable-pip-version-check --no-compile
EXTRAS = browser,mcp,postgres,prices,sql
# One more than there are cores, since many tests wait for a server.
WORKERS ?= $(shell $(PYTHON) -c 'import os; print(os.cpu_count() + 1)')
CORE = tests/payload tests/assessment tests/scopes tests/checks tests/claims

# Without bytecode, each of the tests' many processes would compile all that it imports.
unexport PYTHONDONTWRITEBYTECODE

.PHONY: demo test test-core format lint bench

demo: $(VENV)/.package
	@$(BIN)/otel-agent-obs demo $(ARGS)

test: $(VENV)/.test
	$(BIN)/python -m pytest --numprocesses $(WORKERS) --dist loadfile $(ARGS)

# Needs no framework and no server.
test-core: $(VENV)/.core
	$(BIN)/python -m pytest --numprocesses auto --dist worksteal $(CORE) $(ARGS)

format: $(VENV)/.lint
	$(BIN)/ruff check --fix-only
	$(BIN)/ruff format

lint: $(VENV)/.lint
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(BIN)/mypy
	$(BIN)/lint-imports

bench: $(VENV)/.package
	$(BIN)/python benchmarks/run.py $(ARGS)

# The files below record a finished step, so that an interrupted one runs again.
$(VENV)/.created:
	@$(PYTHON) -c 'import sys; sys.version_info >= (3, 11) or sys.exit("Python 3.11 or later is needed: name one, as in make demo PYTHON=python3.12")'
	$(PYTHON) -m venv $(VENV)
	$(INSTALL) 'pip>=25.1'
	@touch $@

$(VENV)/.package: pyproject.toml $(VENV)/.created
	$(INSTALL) --editable .
	@touch $@

$(VENV)/.core: pyproject.toml $(VENV)/.created
	$(INSTALL) --editable . --group core
	@touch $@

# In two steps: given everything at once, pip searches for many minutes for an SDK that suits all.
$(VENV)/.test: pyproject.toml $(VENV)/.created
	$(INSTALL) --editable . --group instrumentation
	$(INSTALL) --editable '.[$(EXTRAS)]' --group test
	@touch $@

# mypy reads the types of the extras, of pytest, and of the frameworks that we integrate with.
$(VENV)/.lint: $(VENV)/.test
	$(INSTALL) --group lint
	@touch $@
