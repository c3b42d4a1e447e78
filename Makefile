.PHONY: help setup run test lint format test-runtime
.DEFAULT_GOAL := help
# The tests share the machine's cores and ports.
.NOTPARALLEL:

PYTHON ?= python3
MODEL ?= examples/sentiment.yaml
VENV := .venv
BIN := $(VENV)/bin

help:
	@grep -h '^[a-z-]*:.*## ' $(MAKEFILE_LIST) | sed 's/:.*## /\t/' | expand -t 18

setup: $(VENV)/.installed ## Make .venv, with jitney and the development tools at their locked versions

$(VENV)/.installed: pyproject.toml requirements/dev.txt
	@$(PYTHON) -c 'import sys; sys.exit(sys.version_info < (3, 11) and "jitney needs Python 3.11 or newer: set PYTHON=python3.11")'
	test -x $(BIN)/pip || $(PYTHON) -m venv $(VENV)
	$(BIN)/pip install --quiet 'pip>=25.1'
	$(BIN)/pip install --quiet --constraint requirements/dev.txt --group dev --editable '.[all,operator]'
	touch $@

run: setup ## Serve the example, or MODEL=your.yaml; ARGS takes more flags
	$(BIN)/jitney serve $(MODEL) $(ARGS)

test: lint check-generated test-runtime test-cluster ## Run every check and test

lint: setup ## Check style, types and layers
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(BIN)/mypy
	$(BIN)/lint-imports --no-logo

format: setup ## Fix what ruff can
	$(BIN)/ruff format
	$(BIN)/ruff check --fix

test-runtime: setup ## Run the tests that need no cluster; ARGS goes to pytest
	$(BIN)/pytest tests/unit tests/serving $(ARGS)

include cluster.mk
include bench.mk
