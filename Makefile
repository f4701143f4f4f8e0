PYTHON ?= python3
VENV ?= .venv
# The CUDA extra that matches the driver, if there is one.
CUDA := $(shell nvidia-smi 2>/dev/null | sed -nE 's/.*CUDA Version: (1[23])\..*/cuda\1/p')
COMMA := ,
BIN := $(VENV)/bin
# uv installs the tests' 200 packages several times faster than pip, and is told of the same local wheels.
UV_INSTALL := $(BIN)/uv pip install --quiet $(addprefix --find-links=,$(PIP_FIND_LINKS))
# The tests start hundreds of Python processes, and uv compiles nothing.
unexport PYTHONDONTWRITEBYTECODE

.PHONY: demo test test-oldest test-processors lint docs

demo: $(VENV)/.demo
	$(BIN)/python jobs/demo.py

# conftest.py gives one worker the tests that start Ray, which often wait.
# The large packages are imported beforehand, or each worker would compile their bytecode.
test: $(VENV)/.test
	$(BIN)/python -c 'import torch, ray.data'
	$(BIN)/python -m pytest -q --numprocesses 3 --dist loadgroup --no-loadscope-reorder $(PYTEST_ARGS)

# Real jobs on the lowest release of each dependency that pyproject.toml allows.
test-oldest: $(VENV)-oldest/.test
	$(VENV)-oldest/bin/python -m pytest -q -m 'every_ray and not gpu' -p no:cacheprovider tests/job/test_job.py tests/job/test_faults.py tests/job/test_stops.py

$(VENV)-oldest/.test: pyproject.toml | $(BIN)/uv
	$(BIN)/uv venv --quiet --clear --python $(BIN)/python $(VENV)-oldest
	$(UV_INSTALL) --python $(VENV)-oldest --resolution lowest-direct -r pyproject.toml 'pytest>=8'
	touch $@

# The real processors need torchvision, which brings a PyTorch of several GB.
test-processors: $(VENV)-vision/.test
	$(VENV)-vision/bin/python -m pytest -q -s tests/test_processor.py tests/project/test_docs.py -k 'real_ or recipes.md'

$(VENV)-vision/.test: pyproject.toml
	$(PYTHON) -m venv $(VENV)-vision
	$(VENV)-vision/bin/python -m pip install --quiet --editable . torch==2.14.1 torchvision==0.29.1 torchcodec transformers num2words pytest hypothesis
	touch $@

lint: $(VENV)/.test
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports --no-cache

docs: $(VENV)/.demo
	$(BIN)/python docs/write_options.py
	$(BIN)/python docs/write_stub.py
	$(BIN)/python docs/draw_corrections.py

$(BIN)/python:
	$(PYTHON) -m venv $(VENV)

$(VENV)/.demo: pyproject.toml | $(BIN)/python
	$(BIN)/python -m pip install --quiet --editable '.$(if $(CUDA),[$(CUDA)])'
	touch $@

$(BIN)/uv: | $(BIN)/python
	$(BIN)/python -m pip install --quiet uv

$(VENV)/.test: pyproject.toml | $(BIN)/uv
	$(UV_INSTALL) --python $(VENV) --editable '.[test$(if $(CUDA),$(COMMA)$(CUDA))]'
	touch $@
