PYTHON ?= python3
BIN := .venv/bin
PIP := $(BIN)/python -m pip --disable-pip-version-check --quiet
# The choice of Paddle build is remembered; GPU=0 goes back to the CPU build.
GPU ?= $(if $(wildcard .venv/.ready-gpu),1,0)
BUILD := $(if $(filter 1,$(GPU)),gpu,cpu)
READY := .venv/.ready-$(BUILD)

.PHONY: setup demo test lint types compile
setup: $(READY)

$(BIN)/python:
	@$(PYTHON) -c 'import sys; (3, 11) <= sys.version_info[:2] <= (3, 13) or sys.exit("Oarlock needs Python 3.11 to 3.13. Name one: make setup PYTHON=python3.12")'
	$(PYTHON) -m venv .venv

# --no-deps: parl's own pins cannot be resolved, so the requirements list every package.
# Paddle's two builds share a folder, so the other one is removed first.
$(READY): requirements.txt requirements-gpu.txt pyproject.toml setup.py | $(BIN)/python
	@echo "Installing into .venv (a minute or two, once)"
	@rm -f .venv/.ready-*
ifeq ($(BUILD),gpu)
	@$(PIP) uninstall --yes --quiet paddlepaddle
	@grep -v '^paddlepaddle==' requirements.txt | cat - requirements-gpu.txt > .venv/requirements.txt
else
	@$(PIP) uninstall --yes --quiet paddlepaddle-gpu
	@cp requirements.txt .venv/requirements.txt
endif
	@$(PIP) install --no-deps --requirement .venv/requirements.txt
	@$(PIP) install --no-deps --no-build-isolation --editable .
	@touch $@

demo: $(READY)
	@$(BIN)/oarlock train maddpg-spread

# Two processes: the cluster tests spend minutes waiting on deadlines, and the rest run meanwhile.
test: lint
	@$(MAKE) --no-print-directory --jobs 2 types compile
	$(BIN)/python -m pytest --numprocesses 2 --dist loadgroup

# Once, or each of the tests' many processes would compile the source and the kernels for itself.
compile: $(READY)
	$(BIN)/python -m compileall -q runtime agents algorithms models
	$(BIN)/oarlock doctor > /dev/null

lint: $(READY)
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .

# mypy cannot follow setup.py's mapping of folders, so it reads a tree of links laid out as installed.
types: $(READY)
	@tree=$$(mktemp -d) && mkdir $$tree/oarlock && \
	ln -s "$(CURDIR)"/runtime/* "$(CURDIR)"/agents "$(CURDIR)"/algorithms "$(CURDIR)"/configs "$(CURDIR)"/models $$tree/oarlock && \
	MYPYPATH=$$tree $(BIN)/mypy -p oarlock; status=$$?; rm -r $$tree; exit $$status
