PYTHON ?= python3
VENV ?= .venv
# The CUDA extra that matches the driver, if there is one.
CUDA := $(shell nvidia-smi 2>/dev/null | sed -nE 's/.*CUDA Version: (1[23])\..*/cuda\1/p')
COMMA := ,
BIN := $(VENV)/bin

.PHONY: demo test lint docs

demo: $(VENV)/.demo
	$(BIN)/python jobs/demo.py

test: $(VENV)/.test
	$(BIN)/python -m pytest -q --numprocesses 2 --dist loadfile $(PYTEST_ARGS)

lint: $(VENV)/.test
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy

docs: $(VENV)/.demo
	$(BIN)/python docs/write_options.py

$(BIN)/python:
	$(PYTHON) -m venv $(VENV)

$(VENV)/.demo: pyproject.toml | $(BIN)/python
	$(BIN)/python -m pip install --quiet --editable '.$(if $(CUDA),[$(CUDA)])'
	touch $@

$(VENV)/.test: pyproject.toml | $(BIN)/python
	$(BIN)/python -m pip install --quiet --editable '.[test$(if $(CUDA),$(COMMA)$(CUDA))]'
	touch $@
